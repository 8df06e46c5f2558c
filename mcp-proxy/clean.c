#include "mcp-proxy/clean.h"

#include "mcp-proxy/sanitize/sanitize.h"

enum place {
    IN_PROTOCOL, /* the envelope, and the objects in it that hold handles */
    IN_CONTENT,
    IN_DATA, /* whose keys mean nothing to MCP */
};

enum treatment {
    AS_TEXT,
    AS_BLOB,   /* if it is base64, there is no link in it */
    AS_HANDLE, /* the client shows it to nobody, and must return it as it is */
    AS_ICONS,
};

struct cleaner {
    const struct conversation_host *host;
    const struct endpoints *link_hosts;
    const struct document *document;
    const char *own_id; /* an answer's id, which the client chose */
    const char *copied; /* `out` stands for all before this */
    struct buffer *out;
    struct buffer decoded, scrubbed, disarmed;
};

static enum place place_under(struct span key, enum place place)
{
    static const char *const holders[] = {
        "result", "params", "task", "tasks", "_meta", "io.modelcontextprotocol/related-task", NULL};
    static const char *const data[] = {"structuredContent", "inputSchema", "outputSchema",
                                       "requestedSchema", NULL};
    if (place == IN_DATA || span_is_among(key, data))
        return IN_DATA;
    return place == IN_PROTOCOL && span_is_among(key, holders) ? IN_PROTOCOL : IN_CONTENT;
}

static enum treatment treatment_under(struct span key, enum place place)
{
    static const char *const handles[] = {"id",           "requestId",  "progressToken", "taskId",
                                          "requestState", "nextCursor", "cursor",        NULL};
    if (span_is(key, "data") || span_is(key, "blob"))
        return AS_BLOB;
    if (place != IN_DATA && span_is(key, "icons"))
        return AS_ICONS;
    return place == IN_PROTOCOL && span_is_among(key, handles) ? AS_HANDLE : AS_TEXT;
}

/* What is added to `out` next takes the place of `text`. */
static void cut_out(struct cleaner *cleaner, struct span text)
{
    if (!cleaner->out->data)
        buffer_reserve(cleaner->out, cleaner->document->root.text.size);
    buffer_add(cleaner->out, cleaner->copied, text.data - cleaner->copied);
    cleaner->copied = text.data + text.size;
}

/* Returns what it stood for, which lasts until the next one. */
static struct span clean_string(struct cleaner *cleaner, struct span quoted,
                                enum treatment treatment)
{
    struct span original = unquote(quoted, &cleaner->decoded), text = original;
    buffer_resize(&cleaner->scrubbed, 0);
    buffer_resize(&cleaner->disarmed, 0);
    if (cleaner->host->scrub(cleaner->host->context, text, &cleaner->scrubbed))
        text = buffer_span(&cleaner->scrubbed);
    bool exempt = treatment == AS_HANDLE || (treatment == AS_BLOB && span_is_base64(text));
    if (cleaner->link_hosts && !exempt && sanitize(text, *cleaner->link_hosts, &cleaner->disarmed))
        text = buffer_span(&cleaner->disarmed);
    if (text.data != original.data) {
        cut_out(cleaner, quoted);
        add_quoted(cleaner->out, text);
    }
    return original;
}

static const char *skip_space(const char *at)
{
    while (is_json_space(*at))
        at++;
    return at;
}

static const char *clean_value(struct cleaner *cleaner, const char *at, enum place place,
                               enum treatment treatment);

static bool is_refused_icon(struct cleaner *cleaner, struct json icon)
{
    struct json source = json_member(icon, "src");
    return is_string(source) &&
           !sanitize_allows(json_bytes(source, &cleaner->decoded), *cleaner->link_hosts);
}

static void clean_icons(struct cleaner *cleaner, struct json icons)
{
    const char *previous_end = icons.text.data + 1;
    bool any_kept = false;
    EACH_ELEMENT (icon, icons) {
        const char *start = icon.value.text.data, *end = start + icon.value.text.size;
        if (is_refused_icon(cleaner, icon.value)) {
            cut_out(cleaner, (struct span){previous_end, end - previous_end});
        } else {
            if (!any_kept && previous_end != icons.text.data + 1)
                cut_out(cleaner, (struct span){previous_end, start - previous_end});
            any_kept = true;
            clean_value(cleaner, start, IN_CONTENT, AS_TEXT);
        }
        previous_end = end;
    }
}

static const char *clean_member(struct cleaner *cleaner, const char *at, enum place place)
{
    struct span quoted = json_at(cleaner->document, at).text;
    struct span key = clean_string(cleaner, quoted, AS_TEXT);
    at = skip_space(skip_space(quoted.data + quoted.size) + 1);
    bool nests = *at == '{' || *at == '[';
    return clean_value(cleaner, at, nests ? place_under(key, place) : place,
                       treatment_under(key, place));
}

/* Returns its end. It reads on from `at`, where json_next would read each level again. */
static const char *clean_value(struct cleaner *cleaner, const char *at, enum place place,
                               enum treatment treatment)
{
    char first = *at;
    bool icons = first == '[' && treatment == AS_ICONS && cleaner->link_hosts;
    if (icons || (first != '[' && first != '{')) {
        struct json value = json_at(cleaner->document, at);
        if (icons)
            clean_icons(cleaner, value);
        else if (first == '"' && at != cleaner->own_id)
            clean_string(cleaner, value.text, treatment);
        return at + value.text.size;
    }
    for (at = skip_space(at + 1); *at != ']' && *at != '}';) {
        at = skip_space(first == '{' ? clean_member(cleaner, at, place)
                                     : clean_value(cleaner, at, place, AS_TEXT));
        at = skip_space(at + (*at == ','));
    }
    return at + 1;
}

struct json clean_message(struct json message, const struct conversation_host *host,
                          const struct endpoints *link_hosts, struct document *cleaned)
{
    struct cleaner cleaner = {host, link_hosts, message.document, .copied = message.text.data,
                              .out = &cleaned->copy};
    if (!is_present(json_member(message, "method")))
        cleaner.own_id = json_member(message, "id").text.data;
    const char *end = clean_value(&cleaner, message.text.data, IN_PROTOCOL, AS_TEXT);
    buffer_free(&cleaner.decoded);
    buffer_free(&cleaner.scrubbed);
    buffer_free(&cleaner.disarmed);
    if (cleaner.copied == message.text.data)
        return message;
    cut_out(&cleaner, (struct span){end, 0});
    struct json root = document_read(cleaned, buffer_span(&cleaned->copy));
    return cleaned->flaw ? NO_JSON : root;
}
