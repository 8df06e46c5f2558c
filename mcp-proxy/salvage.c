#include "mcp-proxy/salvage.h"

#include <sys/param.h>

#include "mcp-proxy/envelope.h"
#include "mcp-proxy/json/fold.h"

/* Takes a string, a mark or a word. A string may be cut short, or hold anything. */
static struct span take_token(struct span *rest)
{
    while (rest->size && is_json_space(rest->data[0]))
        *rest = span_after(*rest, 1);
    size_t size = 0;
    if (rest->size && rest->data[0] == '"') {
        for (size = 1; size < rest->size && rest->data[size] != '"'; size++)
            size += rest->data[size] == '\\';
        size++;
    } else {
        while (size < rest->size && !strchr("{}[],:\" \t\r\n", rest->data[size]))
            size++;
    }
    struct span token = {rest->data, MIN(MAX(size, 1), rest->size)};
    *rest = span_after(*rest, token.size);
    return token;
}

static struct span bytes_of(struct span token, struct buffer *scratch)
{
    cleanup_document struct document document = {0};
    return token.size <= MAX_NAME_BYTES ? json_bytes(document_read(&document, token), scratch)
                                        : SPAN("");
}

static void note_member(struct salvage *salvage, struct span quoted_key, struct span rest)
{
    cleanup_buffer struct buffer scratch = {0};
    struct span key = bytes_of(quoted_key, &scratch);
    salvage->has_version |= span_is(key, "jsonrpc");
    salvage->has_result |= span_is(key, "result");
    salvage->has_error |= span_is(key, "error");
    if (keys_alike(key, SPAN("method"))) {
        salvage->has_method = true;
        salvage->has_mcp_method |=
            method_named(bytes_of(take_token(&rest), &scratch)) != METHOD_UNKNOWN;
    } else if (span_is(key, "id") && !is_present(salvage->id)) {
        struct span token = take_token(&rest);
        document_free(&salvage->document);
        /* A number at the very end may have lost digits. */
        if (rest.size && is_usable_id(document_read(&salvage->document, token)))
            salvage->id = salvage->document.root;
    }
}

/* Notes the members of the outermost objects. */
static void read_forwards(struct salvage *salvage, struct span rest)
{
    size_t depth = 0;
    for (struct span previous = SPAN(""), token; rest.size; previous = token) {
        token = take_token(&rest);
        if (span_is(token, "{"))
            depth++;
        else if (span_is(token, "}") && depth)
            depth--;
        else if (span_is(token, ":") && depth == 1)
            note_member(salvage, previous, rest);
    }
}

/* The TypeScript SDK writes the id last. It is the envelope's if what follows it is an object's
 * last members and nothing more. */
static void read_backwards(struct salvage *salvage, struct span end)
{
    end = span_after(end, end.size - MIN(end.size, 2 * MAX_ID_BYTES));
    struct buffer *tail = &salvage->document.copy;
    for (const char *key;
         !is_present(salvage->id) && (key = memmem(end.data, end.size, "\"id\"", 4));
         end = span_after(end, 1)) {
        end = span_after(end, key - end.data);
        document_free(&salvage->document);
        buffer_add_char(tail, '{');
        buffer_add(tail, end.data, end.size);
        struct envelope found = envelope_of(document_read(&salvage->document, buffer_span(tail)));
        if (is_usable_id(found.id))
            salvage->id = found.id;
        salvage->has_method |= is_present(found.name);
    }
}

void salvage_read(struct salvage *salvage, struct span start, struct span end)
{
    start = json_trim(start);
    const char *brace = start.size ? memchr(start.data, '{', start.size) : NULL;
    if (!brace)
        return;
    struct span before = json_trim((struct span){start.data, brace - start.data});
    salvage->has_prefix = before.size && !span_is(before, "[");
    read_forwards(salvage, span_after(start, brace - start.data));
    if (end.size)
        read_backwards(salvage, end);
}

void salvage_free(struct salvage *salvage)
{
    document_free(&salvage->document);
}
