#include "broker/session/tool.h"

#include "broker/history/encoding.h"
#include "broker/mcp/advice.h"
#include "common/path.h"
#include "mcp-proxy/record.h"

const char *tool_spell_file(const struct workspace *workspace, const char *base, const char *path,
                            struct arena *arena)
{
    return *path ? workspace_spell(workspace, path_absolute(arena, base, path), arena) : "";
}

/* Within the same limits as for MCP, and with the same marks for what is past them. */
static struct recorded record_within(struct record_form form, struct span json,
                                     const struct censor *censor)
{
    cleanup_document struct document document = {0};
    cleanup_buffer struct buffer record = {0};
    struct json root = json.size ? document_read(&document, json) : NO_JSON;
    if (json.size && !is_present(root))
        add_unreadable(&record, "something nested too deeply");
    else
        add_record(&record, root, form);
    return record_of_json(censor, buffer_span(&record));
}

/* Unless a new permit could go round an existing one. */
static const char *suggest_permit(const struct action *action, struct arena *arena)
{
    const struct decider *decider = action->holder;
    const struct policy_event partial = {
        .action = TOOL_CALL,
        .agent = action->agent ?: decider->facts.agent,
        .input = RECORD_OF(arena, FIELD("tool", value_field(action->input, SPAN("tool"))))};
    if (policy_may_allow(decider->replay.policy, &partial, arena))
        return NULL;
    return advice_tool_permit(string_field(action->input, "tool", arena), arena);
}

static struct value censored_copy(const struct censor *censor, const char *text)
{
    return *text ? censor_value(censor, arena_string(censor->arena, text)) : value_string(SPAN(""));
}

void tool_describe(struct action *action, const struct tool_call *call, struct censor censor,
                   struct lineages *lineages)
{
    struct arena *arena = &action->arena;
    struct lineage lineage = lineage_adopt(lineages, action, call->parent, "");
    struct recorded args =
        record_within((struct record_form){MAX_RECORD_BYTES}, call->args, &censor);
    action->name = TOOL_CALL;
    action->suggest_permit = suggest_permit;
    /* A tool that runs in the sandbox can get out only by further actions. */
    action->reach = call->self_reported ? REACH_INSIDE : REACH_OUTSIDE;
    action->input = RECORD_OF(arena, LINEAGE_FIELDS(lineage, call->self_reported),
                              FIELD("args", args.seen), FIELD("effect", value_string(SPAN(""))),
                              FIELD("file", censored_copy(&censor, call->file)),
                              FIELD("shell", censored_copy(&censor, call->shell)),
                              FIELD("tool", censored_copy(&censor, call->tool)));
    action->stored_input = value_with_field(arena, action->input, SPAN("args"), args.stored);
}

struct value tool_describe_result(struct action *action, bool ok, struct span result,
                                  struct censor censor, const struct policy *policy)
{
    struct arena *arena = &action->arena;
    bool is_read =
        result.size > MAX_UNREAD_RECORD_BYTES / 2 && policy_reads_output(policy, TOOL_CALL);
    struct record_form form = {is_read ? MAX_RECORD_BYTES : MAX_UNREAD_RECORD_BYTES,
                               .without_blobs = true};
    struct recorded recorded = record_within(form, result, &censor);
    struct value output =
        RECORD_OF(arena, FIELD("ok", value_bool(ok)), FIELD("result", recorded.seen));
    action->stored_output = value_with_field(arena, output, SPAN("result"), recorded.stored);
    return output;
}
