#include "mcp-proxy/tools.h"

#include <inttypes.h>

#include "mcp-proxy/calls.h"
#include "mcp-proxy/json/fold.h"
#include "mcp-proxy/mirrors.h"
#include "mcp-proxy/record.h"
#include "mcp-proxy/requests.h"
#include "mcp-proxy/send.h"

static char *cursor_key_new(struct json cursor)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer scratch = {0};
    return copy_string(digest_hex(&arena, json_bytes(cursor, &scratch), 32));
}

void tools_note_request(struct conversation *conversation, struct request *request,
                        struct json params)
{
    struct tool_list *tools = &conversation->tools;
    struct json cursor = json_member(params, "cursor");
    cleanup_free char *key = cursor_key_new(cursor);
    if (!is_given(cursor) || (tools->next_cursor && string_equal(key, tools->next_cursor)))
        request->listing = tools->changes;
    if (request->sender == SENT_BY_CLIENT)
        tools->client_may_be_told =
            !is_present(json_member(json_member(params, "_meta"), VERSION_KEY));
}

void tools_note_change(struct conversation *conversation)
{
    struct tool_list *tools = &conversation->tools;
    tools->changes++;
    tools->is_current = false;
    free(take_pointer(&tools->next_cursor));
}

/* `cursor` is absent for the first. */
static void fetch_page(struct conversation *conversation, struct json cursor)
{
    struct tool_list *tools = &conversation->tools;
    for (bool sent = false; !sent;) {
        way_id way = new_own_way(conversation);
        cleanup_document struct document document = {0};
        struct buffer *text = &document.copy;
        buffer_printf(text,
                      "{\"jsonrpc\":\"2.0\",\"id\":\"weir/list%" PRId64
                      "\",\"method\":\"tools/list\",\"params\":{%s",
                      way, buffer_string(&tools->meta));
        if (is_present(cursor))
            buffer_printf(text, "\"cursor\":%.*s", SPAN_ARG(cursor.text));
        json_close(text, '}');
        buffer_add_char(text, '}');

        struct envelope message = envelope_of(document_read(&document, buffer_span(text)));
        struct request *request = request_new(conversation, SENT_BY_WEIR, way, &message);
        request->listing = tools->changes;
        if ((sent = request_claim_id(conversation, request, message.id)))
            send_to_server(conversation, way, message.whole.text);
        else
            request_free(conversation, request);
    }
    tools->pages++;
}

static void start_fetching(struct conversation *conversation, const struct envelope *call)
{
    static const char *const for_the_call[] = {"progressToken", NULL};
    struct tool_list *tools = &conversation->tools;
    if (is_present(envelope_version(call))) {
        buffer_add_string(&tools->meta, "\"_meta\":{");
        json_add_members(&tools->meta, json_member(call->params, "_meta"), for_the_call);
        json_close(&tools->meta, '}');
        buffer_add_char(&tools->meta, ',');
    }
    tools->is_fetching = true;
    tools->pages = 0;
    fetch_page(conversation, NO_JSON);
}

bool tools_queue_call(struct conversation *conversation, struct request *request,
                      const struct envelope *message)
{
    const struct tool_list *tools = &conversation->tools;
    bool needs_list = request->method == METHOD_CALL_TOOL && !tools->is_current &&
                      (conversation->settings.has_pins || tools->ever_seen) &&
                      !conversation->settings.only_listens;
    /* Other calls are queued behind one that needs it, to keep their order. */
    if (!needs_list && !tools->is_fetching)
        return false;
    request->stage = STAGE_QUEUED;
    hold(conversation, &request->held, message->whole.text);
    if (!tools->is_fetching)
        start_fetching(conversation, message);
    return true;
}

void tools_stop_fetching(struct conversation *conversation)
{
    conversation->tools.is_fetching = false;
    buffer_free(&conversation->tools.meta);
    EACH_LINKED (request, &conversation->requests) {
        if (request->stage != STAGE_QUEUED)
            continue;
        cleanup_document struct document document = {0};
        struct envelope message =
            envelope_of(document_read(&document, buffer_span(&request->held)));
        call_ask(conversation, request, &message, NULL);
    }
}

struct listed {
    const char *name; /* NULL if it has none that is its alone */
    struct json definition;
};

struct page {
    struct listed *tools;
    size_t count;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(struct listed *const *)a)->name, (*(struct listed *const *)b)->name);
}

static struct page read_page(struct json tools, struct arena *arena)
{
    static const char *const name_key[] = {"name", NULL};
    size_t count = json_count(tools), named_count = 0;
    struct page page = {arena_new(arena, struct listed, count + 1)};
    struct listed **named = arena_new(arena, struct listed *, count + 1);
    EACH_ELEMENT (element, tools) {
        struct listed *tool = &page.tools[page.count++];
        tool->definition = element.value;
        if (!has_key_posing_as(element.value, name_key) &&
            (tool->name = name_of(json_member(element.value, "name"), arena)))
            named[named_count++] = tool;
    }
    qsort(named, named_count, sizeof *named, compare_names);
    for (size_t first = 0, end; first < named_count; first = end) {
        for (end = first + 1; end < named_count && compare_names(named + first, named + end) == 0;)
            end++;
        for (size_t i = first; i < end && end - first > 1; i++)
            named[i]->name = NULL;
    }
    return page;
}

static struct span canonical_definition(struct json definition, struct arena *arena)
{
    static const char *const volatile_keys[] = {"_meta", NULL};
    cleanup_document struct document document = {0};
    buffer_add_char(&document.copy, '{');
    json_add_members(&document.copy, definition, volatile_keys);
    json_close(&document.copy, '}');
    cleanup_buffer struct buffer record = {0};
    add_record(&record, document_read(&document, buffer_span(&document.copy)),
               (struct record_form){MAX_RECORD_BYTES, .canonical = true});
    return (struct span){arena_span(arena, buffer_span(&record)), record.size};
}

const char *tools_take_page(struct conversation *conversation, struct request *request,
                            struct json answer)
{
    /* Links are disarmed only afterwards, so that a pin does not depend on the settings. */
    cleanup_document struct document scrubbed = {0};
    answer = scrubbed_for_client(conversation, answer, &scrubbed);
    struct json tools = json_member(json_member(answer, "result"), "tools");
    if (!is_array(tools))
        return "it has no array of tools";
    if (json_count(tools) > MAX_TOOLS_ON_PAGE)
        return "it has more than 10000 tools";

    cleanup_arena struct arena arena = {0};
    struct page page = read_page(tools, &arena);
    struct mcp_tools asked = {.server = conversation->settings.server,
                              .items = arena_new(&arena, struct mcp_tool, page.count + 1),
                              .parent = conversation->parent};
    size_t bytes = 0;
    for (const struct listed *tool = page.tools; tool < page.tools + page.count; tool++) {
        if (!tool->name)
            continue;
        struct span definition = canonical_definition(tool->definition, &arena);
        asked.items[asked.count++] = (struct mcp_tool){tool->name, definition};
        if ((bytes += strlen(tool->name) + definition.size) > MAX_PAGE_BYTES)
            return "its definitions take more than 6 MiB";
    }
    if (asked.count < page.count)
        send_remarkf(conversation,
                     "weir: %zu tools are hidden, since they have no name of their own",
                     page.count - asked.count);
    request->stage = STAGE_REVIEWED;
    hold(conversation, &request->held, answer.text);
    conversation->host.ask_tools(conversation->host.context, &asked);
    question_new(
        conversation,
        (struct question){.topic = ABOUT_TOOLS, .ticket = asked.ticket, .request = request});
    return NULL;
}

/* A client on stdio may ignore `x-mcp-header`, so it falls to Weir to reject a bad one. Only the
 * stateless era, whose clients cannot be told of changes, has those headers. */
static bool can_mirror(struct conversation *conversation, const struct listed *tool)
{
    const char *fault =
        conversation->settings.sends_headers && !conversation->tools.client_may_be_told
            ? mirrors_check(tool->definition)
            : NULL;
    if (fault)
        send_remarkf(conversation,
                     "weir: the tool %.200s is hidden, since an x-mcp-header of its %s", tool->name,
                     fault);
    return !fault;
}

static void send_page(struct conversation *conversation, struct request *request,
                      struct json answer, struct page page, struct span shown)
{
    static const char *const replaced[] = {"tools", "cacheScope", NULL};
    struct json result = json_member(answer, "result");
    cleanup_buffer struct buffer filtered = {0};
    buffer_add_string(&filtered, "{\"tools\":[");
    size_t index = 0;
    for (const struct listed *tool = page.tools; tool < page.tools + page.count; tool++) {
        if (tool->name && index < shown.size && shown.data[index] == 1 &&
            can_mirror(conversation, tool))
            buffer_printf(&filtered, "%.*s,", SPAN_ARG(tool->definition.text));
        index += tool->name != NULL;
    }
    json_close(&filtered, ']');
    buffer_add_char(&filtered, ',');
    json_add_members(&filtered, result, replaced);
    /* What is shown depends on who asks. */
    if (is_present(json_member(result, "cacheScope")))
        buffer_add_string(&filtered, "\"cacheScope\":\"private\"");
    json_close(&filtered, '}');

    cleanup_document struct document document = {0}, cleaned = {0};
    json_add_replacing(&document.copy, answer, result, buffer_span(&filtered));
    answer = cleaned_for_client(conversation, document_read(&document, buffer_span(&document.copy)),
                                &cleaned);
    if (is_present(answer))
        send_answer(conversation, request, answer.text);
    else
        send_error(conversation, request, CODE_FAILED, "weir: the answer cannot be cleaned");
}

static void note_page(struct tool_list *tools, const struct request *request, struct page page,
                      struct json cursor)
{
    tools->ever_seen = true;
    for (const struct listed *tool = page.tools; tool < page.tools + page.count; tool++)
        if (tool->name)
            mirrors_learn(tools, tool->name, tool->definition);
    if (request->listing != tools->changes)
        return;
    free(tools->next_cursor);
    tools->next_cursor = is_present(cursor) ? cursor_key_new(cursor) : NULL;
    tools->is_current |= !is_present(cursor);
}

void tools_take_verdict(struct conversation *conversation, struct request *request,
                        const struct net_verdict *verdict)
{
    struct tool_list *tools = &conversation->tools;
    cleanup_arena struct arena arena = {0};
    cleanup_document struct document document = {0};
    struct json answer = document_read(&document, buffer_span(&request->held));
    struct json result = json_member(answer, "result"), cursor = json_member(result, "nextCursor");
    if (!is_string(cursor) || json_is(cursor, ""))
        cursor = NO_JSON;
    struct page page = read_page(json_member(result, "tools"), &arena);
    bool allowed = verdict->answer == NET_ALLOWED;
    if (allowed)
        note_page(tools, request, page, cursor);

    if (request->sender == SENT_BY_CLIENT && allowed)
        send_page(conversation, request, answer, page, verdict->shown);
    else if (request->sender == SENT_BY_CLIENT)
        send_refusal(conversation, request, verdict);
    else if (allowed && !tools->is_current && tools->pages < MAX_LIST_PAGES)
        fetch_page(conversation, request->listing == tools->changes ? cursor : NO_JSON);
    else
        tools_stop_fetching(conversation);
    request_free(conversation, request);
}

void tools_free(struct tool_list *tools)
{
    mirrors_free(tools);
    free(tools->next_cursor);
    buffer_free(&tools->meta);
}
