#include "broker/hook/event.h"

#include <sys/param.h>

#include "broker/hook/patch.h"
#include "common/path.h"
#include "common/text/digest.h"
#include "common/text/text.h"
#include "mcp-proxy/record.h"

enum {
    ENVELOPE_BYTES = 64 << 10, /* for all of a call but its record and its command line */
    MOST_NAME_BYTES = 1024,
};

static bool has_event(const struct dialect *dialect, const char *name)
{
    return string_equal(name, dialect->before) || string_is_among(name, dialect->after) ||
           string_is_among(name, dialect->others);
}

/* An event that is new to Weir passes, unless it may be the one before a tool by another name. */
static bool find_moment(enum moment *moment, const struct dialect *dialect, struct json root,
                        struct arena *arena, struct error *err)
{
    const char *name = json_text(json_member(root, "hook_event_name"), arena);
    if (!name || !*name)
        return fail(err, "the hook's input has no \"hook_event_name\"");
    *moment = string_equal(name, dialect->before)     ? BEFORE_TOOL
              : string_is_among(name, dialect->after) ? AFTER_TOOL
                                                      : NOT_ABOUT_A_TOOL;
    if (has_event(dialect, name))
        return true;
    for (const struct dialect *other = dialects; other->name; other++) {
        if (has_event(other, name))
            return fail(err,
                        "%s is no event of %s. Name the right agent in its settings, as in `weir "
                        "hook %s`",
                        name, dialect->name, other->name);
    }
    return !is_present(json_member(root, "tool_name")) ||
           fail(err, "`weir hook %s` does not know the event %.100s; take it off that event",
                dialect->name, name);
}

/* What is no object becomes the member `key` of one. */
static void add_as_record(struct buffer *out, struct json value, const char *key,
                          struct record_form form)
{
    cleanup_buffer struct buffer wrapped = {0};
    cleanup_document struct document document = {0};
    if (is_given(value) && !is_object(value)) {
        buffer_printf(&wrapped, "{\"%s\":", key);
        buffer_add(&wrapped, value.text.data, value.text.size);
        buffer_add_char(&wrapped, '}');
        value = document_read(&document, buffer_span(&wrapped));
    }
    add_record(out, value, form);
}

/* It is the same before and after. It is no `call_id`, since a model's server chooses the ids, and
 * one that repeated them would be given old verdicts. */
static const char *make_tag(struct json root, struct arena *arena)
{
    cleanup_buffer struct buffer facts = {0};
    struct json id = json_member(root, "tool_use_id");
    buffer_put_bytes(&facts, json_member(root, "session_id").text);
    buffer_put_bytes(&facts, json_member(root, "tool_name").text);
    if (is_given(id))
        buffer_put_bytes(&facts, id.text);
    else
        add_as_record(&facts, json_member(root, "tool_input"), "input",
                      (struct record_form){MAX_UNREAD_RECORD_BYTES, .canonical = true});
    return digest_hex(arena, buffer_span(&facts), 32);
}

static void add_member(struct buffer *out, const char *key, const char *text)
{
    buffer_printf(out, ",\"%s\":", key);
    add_quoted(out, span_of(text));
}

static void begin_call(struct buffer *out, const struct hook_event *event, const char *method,
                       size_t index)
{
    buffer_printf(out,
                  "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"%s\",\"params\":{\"tag\":\"%s/%zu\"",
                  method, event->tag, index);
    if (event->agent)
        add_member(out, "agent", event->agent);
}

struct span hook_event_withdraw(const struct hook_event *event, size_t index, struct arena *arena)
{
    cleanup_buffer struct buffer out = {0};
    begin_call(&out, event, "tool.result", index);
    buffer_add_string(&out, ",\"error\":\"another file of its patch was refused\"}}\n");
    return span_of(arena_span(arena, buffer_span(&out)));
}

static size_t room_for_record(const struct hook_event *event, size_t taken)
{
    return MIN(event->most_bytes - ENVELOPE_BYTES - taken, (size_t)MAX_RECORD_BYTES);
}

static void add_outcome(struct hook_event *event, struct json root, size_t index)
{
    struct buffer *out = &event->calls;
    enum tool_outcome outcome = event->dialect->outcome(root);
    struct json response = json_member(root, "tool_response");
    struct record_form form = {room_for_record(event, 0), .without_blobs = true};
    begin_call(out, event, "tool.result", index);
    if (outcome != TOOL_UNKNOWN)
        buffer_printf(out, ",\"ok\":%s", outcome == TOOL_SUCCEEDED ? "true" : "false");
    if (outcome != TOOL_UNKNOWN && !index) {
        buffer_add_string(out, ",\"result\":");
        if (is_given(response))
            add_as_record(out, response, "value", form);
        else
            add_as_record(out, json_member(root, "error"), "error", form);
    }
    buffer_add_string(out, "}}\n");
}

/* One `tool:call`. */
struct request {
    const char *tool;
    struct json args;
    const char *shell; /* or NULL */
    const char *file;  /* as the agent spelt it, or NULL */
};

/* Only this process sees the files as the agent does. */
static const char *resolve(const char *file, struct json root, struct arena *arena)
{
    const char *cwd = json_text(json_member(root, "cwd"), arena), *home = getenv("HOME");
    if (home && (string_equal(file, "~") || starts_with(file, "~/")))
        file = arena_printf(arena, "%s%s", home, file + 1);
    if (*file != '/' && cwd)
        file = arena_printf(arena, "%s/%s", cwd, file);
    struct path_walk walk = {0};
    struct error ignored;
    if (*file != '/' || !path_resolve(&walk, "/", file, &ignored))
        return file;
    return arena_string(arena, walk.resolved);
}

static bool add_request(struct hook_event *event, struct json root, const struct request *request,
                        size_t index, struct arena *arena, struct error *err)
{
    struct buffer *out = &event->calls;
    size_t start = out->size;
    begin_call(out, event, "tool.call", index);
    add_member(out, "tool", request->tool);
    if (request->shell)
        add_member(out, "shell", request->shell);
    if (request->file && *request->file)
        add_member(out, "file", text_from_bytes(arena, resolve(request->file, root, arena)));
    if (out->size - start > event->most_bytes / 2)
        return fail(err, "the command or path for %s is longer than the limit of %zu bytes",
                    request->tool, event->most_bytes / 2);
    buffer_add_string(out, ",\"args\":");
    add_as_record(out, request->args, "input",
                  (struct record_form){room_for_record(event, out->size - start)});
    buffer_add_string(out, "}}\n");
    return true;
}

/* Each file is judged with its own part of the patch, so that the history grows only by the
 * patch's size. */
static bool add_patch(struct hook_event *event, struct json root, struct request whole,
                      const char *patch, struct arena *arena, struct error *err)
{
    cleanup_vec patch_parts parts = patch_split(span_of(patch), arena);
    if (parts.count > MOST_PATCH_PARTS)
        return fail(err, "the patch has more than the limit of %d files; split it",
                    MOST_PATCH_PARTS);
    for (size_t i = 0; i < parts.count; i++) {
        struct request request = {whole.tool, whole.args, .file = parts.items[i].file};
        cleanup_buffer struct buffer args = {0};
        cleanup_document struct document document = {0};
        if (event->moment == AFTER_TOOL) {
            add_outcome(event, root, i);
            continue;
        }
        if (parts.count > 1) {
            buffer_add_string(&args, "{\"command\":");
            add_quoted(&args, parts.items[i].text);
            buffer_add_char(&args, '}');
            request.args = document_read(&document, buffer_span(&args));
        }
        if (!add_request(event, root, &request, i, arena, err))
            return false;
    }
    return true;
}

/* With U+FFFD for a lone surrogate, as the agents write one to a file or a program. NULL if it is
 * no string, or has a NUL. */
static const char *mended_text(struct json string, struct arena *arena)
{
    cleanup_buffer struct buffer scratch = {0};
    cleanup_buffer struct buffer mended = {0};
    struct span bytes = json_bytes(string, &scratch);
    if (!is_string(string) || (bytes.size && memchr(bytes.data, 0, bytes.size)))
        return NULL;
    return arena_span(arena, span_is_utf8(bytes) ? bytes : mend_text(bytes, &mended));
}

static bool add_calls(struct hook_event *event, struct json root, struct arena *arena,
                      struct error *err)
{
    struct request request = {json_text(json_member(root, "tool_name"), arena),
                              json_member(root, "tool_input")};
    bool before = event->moment == BEFORE_TOOL;
    if (!request.tool || !*request.tool || strlen(request.tool) > MOST_NAME_BYTES)
        return fail(err, "the hook's input has no \"tool_name\" of 1 to %d bytes of text",
                    MOST_NAME_BYTES);
    if (before && !is_present(request.args))
        return fail(err, "the hook's input has no \"tool_input\"");
    event->tag = make_tag(root, arena);

    const struct known_tool *known = event->dialect->tools;
    while (known->name && !string_equal(known->name, request.tool))
        known++;
    struct json subject = known->name ? json_member(request.args, known->key) : NO_JSON;
    const char *text = mended_text(subject, arena);
    if (text && known->holds == HOLDS_PATCH)
        return add_patch(event, root, request, text, arena, err);
    if (!before) {
        add_outcome(event, root, 0);
        return true;
    }
    /* Rules about `shell` and `file` would pass it over. */
    if (known->name && (is_given(subject) ? !text : !is_object(request.args)))
        return fail(err, "the input of %s must be an object whose \"%s\" is text without a NUL",
                    request.tool, known->key);
    *(known->holds == HOLDS_SHELL ? &request.shell : &request.file) = text;
    return add_request(event, root, &request, 0, arena, err);
}

bool hook_event_read(struct hook_event *event, struct span input, struct arena *arena,
                     struct error *err)
{
    cleanup_document struct document document = {0};
    struct json root = document_read(&document, input);
    if (!json_trim(input).size)
        return fail(err, "the hook's input is empty; the agent must send its event on stdin");
    if (!is_object(root))
        return fail(err, "the hook's input is not one JSON object, nested at most %d deep",
                    MAX_JSON_DEPTH);
    if (document.flaw)
        return fail(err, "the hook's input is ambiguous: %s", document.flaw);
    if (!find_moment(&event->moment, event->dialect, root, arena, err))
        return false;
    /* For a patch that a command applies, Codex's `cwd` follows the command. */
    event->folder = json_text(json_member(root, "workspace_cwd"), arena)
                        ?: json_text(json_member(root, "cwd"), arena);
    return event->moment == NOT_ABOUT_A_TOOL || add_calls(event, root, arena, err);
}
