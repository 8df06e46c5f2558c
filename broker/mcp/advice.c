#include "broker/mcp/advice.h"

#include <ctype.h>

#include "broker/authoring/rule_text.h"
#include "broker/network/permits.h"
#include "broker/session/decision/decider.h"
#include "common/text/text.h"

enum {
    LONGEST_NAME = 256
};

static bool is_plain(const char *name)
{
    size_t size = 0;
    while (isalnum((unsigned char)name[size]) || (name[size] && strchr("_-./:", name[size])))
        size++;
    return !name[size] && size <= LONGEST_NAME;
}

/* `second_field` may be NULL. */
static const char *permit_of(const char *action, const char *field, const char *value,
                             const char *second_field, const char *second_value,
                             struct arena *arena)
{
    if (!is_plain(value) || (second_field && !is_plain(second_value)))
        return NULL;
    cleanup_buffer struct buffer rule = {0};
    rule_add_permit(&rule, action);
    buffer_add_string(&rule, " when { ");
    rule_add_test(&rule, field, value);
    if (second_field) {
        buffer_add_string(&rule, " && ");
        rule_add_test(&rule, second_field, second_value);
    }
    return arena_printf(arena, "%s };", rule.data);
}

const char *advice_permit(const char *server, const char *field, const char *value,
                          struct arena *arena)
{
    return permit_of(MCP_CALL, "server", server, field, value, arena);
}

const char *advice_tool_permit(const char *tool, struct arena *arena)
{
    return permit_of(TOOL_CALL, "tool", tool, NULL, NULL, arena);
}

static void note(struct remarks *remarks, const char *remark, struct arena *arena)
{
    VEC_EACH (known, remarks) {
        if (string_equal(*known, remark))
            return;
    }
    if (remarks->count == MOST_ADVICE)
        remarks->more = true;
    else
        remarks->items[remarks->count++] = arena_string(arena, remark);
}

void advice_note_unpermitted(struct advice *advice, const char *server)
{
    if (is_plain(server))
        note(&advice->unpermitted, server, &advice->arena);
}

void advice_note_changed(struct advice *advice, const char *server, const char *tool)
{
    cleanup_buffer struct buffer remark = {0};
    text_add_printable(&remark, (struct span){tool, strnlen(tool, LONGEST_NAME)}, ESCAPE_NEWLINES);
    buffer_add_string(&remark, " of ");
    text_add_printable(&remark, span_of(server), ESCAPE_NEWLINES);
    note(&advice->changed, remark.data, &advice->arena);
}

static void add_list(struct buffer *out, const struct remarks *remarks)
{
    for (size_t i = 0; i < remarks->count; i++)
        buffer_printf(out, "%s%s", i ? ", " : "", remarks->items[i]);
    if (remarks->more)
        buffer_add_string(out, " and more");
}

static void give_permits(struct advice *advice, const struct config *config)
{
    const struct remarks *servers = &advice->unpermitted;
    cleanup_buffer struct buffer text = {0};
    buffer_printf(&text, "no rule permits calls to the MCP server%s ",
                  servers->count > 1 ? "s" : "");
    add_list(&text, servers);
    permits_say_where(config, &text);
    VEC_EACH (server, servers)
        buffer_printf(&text, "\n  %s", advice_permit(*server, NULL, NULL, &advice->arena));
    report("%s", text.data);
}

void advice_give(struct advice *advice, const struct config *config,
                 const struct workspace *workspace)
{
    if (advice->unpermitted.count)
        give_permits(advice, config);
    cleanup_buffer struct buffer tools = {0};
    add_list(&tools, &advice->changed);
    if (tools.size)
        report("these MCP tools were withheld, since their definitions have changed: %s.\n"
               "Run %s to see the difference and accept it",
               tools.data, workspace_trust_command(workspace, &advice->arena));
    arena_free(&advice->arena);
}
