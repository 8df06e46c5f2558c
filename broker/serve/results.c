#include "broker/serve/results.h"

#include <sys/param.h>

#include "broker/network/secrets/known_secrets.h"
#include "common/members.h"
#include "common/text/base64.h"
#include "common/text/text.h"
#include "mcp-proxy/sanitize/sanitize.h"

enum {
    MOST_REFUSALS = 5,
    MOST_REFUSAL_BYTES = 2048,
};

static const struct config *config_of(const struct rpc *rpc)
{
    const struct server *server = rpc->context;
    return server->options->config;
}

static void add_as_utf8(struct buffer *out, struct span bytes)
{
    while (bytes.size) {
        uint32_t character;
        size_t length = utf8_decode(bytes, &character);
        utf8_add(out, length && character ? character : 0xFFFD);
        bytes = span_after(bytes, length ?: 1);
    }
}

static json_t *clean_text(const struct rpc *rpc, struct span bytes)
{
    const struct config *config = config_of(rpc);
    cleanup_buffer struct buffer text = {0}, disarmed = {0};
    add_as_utf8(&text, bytes);
    scrub_readable_secrets(config, &text);
    const struct buffer *shown =
        sanitize(buffer_span(&text), config->network.link_hosts, &disarmed) ? &disarmed : &text;
    return json_stringn(buffer_string(shown), shown->size) ?: json_string("");
}

static void add_text(json_t *content, json_t *text)
{
    json_array_append_new(content, json_pack("{s:s,s:o}", "type", "text", "text", text));
}

/* Takes `text`. `note` is Weir's own, or "". */
static void answer(struct rpc *rpc, json_t *text, const char *note, bool is_error)
{
    json_t *content = json_array();
    add_text(content, text);
    if (*note)
        add_text(content, json_string(note));
    server_reply(rpc, json_pack("{s:o,s:b}", "content", content, "isError", is_error));
}

void result_say(struct rpc *rpc, const char *text)
{
    answer(rpc, clean_text(rpc, span_of(text)), "", false);
}

void result_fail(struct rpc *rpc, const char *why)
{
    answer(rpc, clean_text(rpc, span_of(arena_printf(&rpc->arena, "weir: %s", why))), "", true);
}

static void end_line(struct buffer *text)
{
    if (text->size && text->data[text->size - 1] != '\n')
        buffer_add_char(text, '\n');
}

/* Each stream has half of the room, and what the other leaves. */
static void add_output(struct buffer *text, struct errand *errand)
{
    struct excerpt *out = &errand->stdout_part, *errors = &errand->stderr_part;
    size_t room = out->room;
    size_t for_errors = MIN(errors->size, room - MIN(out->size, room / 2));
    excerpt_show(out, room - for_errors, config_of(errand->rpc), text);
    end_line(text);
    if (errors->size)
        buffer_add_string(text, "[stderr]\n");
    excerpt_show(errors, for_errors, config_of(errand->rpc), text);
    end_line(text);
}

/* Those that the output does not show, as when a script discards its errors. */
static void add_refusals(struct buffer *text, json_t *refusals)
{
    size_t added = 0, index;
    json_t *refusal;
    json_array_foreach (refusals, index, refusal) {
        struct span message = span_of(text_in(refusal, "message"));
        message = utf8_prefix(message, MOST_REFUSAL_BYTES);
        if (memmem(buffer_string(text), text->size, message.data, message.size))
            continue;
        if (added++ == MOST_REFUSALS) {
            buffer_add_string(text, "[weir: more commands were refused]\n");
            return;
        }
        buffer_add(text, message.data, message.size);
        end_line(text);
    }
}

static void add_timeout(struct buffer *text, const struct errand *errand)
{
    const struct server *server = errand->rpc->context;
    buffer_printf(text, "[weir: killed after %g seconds, with all that it started. ",
                  (double)errand->milliseconds / 1000);
    if (errand->milliseconds < 1000 * server->limits.command_seconds)
        buffer_printf(text, "Give it a \"timeout\" of up to %lld, or run",
                      (long long)server->limits.command_seconds);
    else
        buffer_add_string(text, "That is the operator's limit. Run");
    buffer_add_string(text, " it in the background: COMMAND >log 2>&1 &]");
}

void result_of_command(struct errand *errand, json_t *result, const char *failure)
{
    cleanup_buffer struct buffer text = {0};
    json_t *refusals = json_object_get(result, "refusals");
    json_int_t status = number_in(result, "status");
    add_output(&text, errand);
    add_refusals(&text, refusals);
    if (failure)
        buffer_printf(&text, "weir: %s", failure);
    else if (json_is_true(json_object_get(result, "timed_out")))
        add_timeout(&text, errand);
    else if (json_array_size(refusals))
        buffer_printf(&text,
                      "[exit status %lld. The operator's policy refused a command, as it would in "
                      "any sandbox. Do what the refusal asks, or tell the user]",
                      (long long)status);
    else
        buffer_printf(&text, "[exit status %lld]", (long long)status);
    answer(errand->rpc, clean_text(errand->rpc, buffer_span(&text)), "",
           failure || status || json_array_size(refusals));
}

void result_of_read(struct errand *errand, json_t *result, const char *failure)
{
    struct rpc *rpc = errand->rpc;
    cleanup_buffer struct buffer bytes = {0}, encoded = {0}, note = {0};
    if (failure || !wire_to_bytes(json_object_get(result, "data"), &bytes)) {
        result_fail(rpc, failure ?: "the sandbox sent a malformed reply");
        return;
    }
    scrub_readable_secrets(config_of(rpc), &bytes);
    struct span part = buffer_span(&bytes);
    size_t room = errand->stdout_part.room;
    part.size = errand->is_base64 ? MIN(part.size, room / 4 * 3) : utf8_prefix(part, room).size;
    if (errand->is_base64)
        base64_add(&encoded, part);
    json_t *text = errand->is_base64 ? json_string(buffer_string(&encoded)) : clean_text(rpc, part);
    if (!errand->is_base64 && !span_equal(part, span_of_json(text)))
        buffer_add_string(&note, "[weir: this differs from the file, which is not all text or has "
                                 "images that were disarmed. Use \"encoding\": \"base64\" for its "
                                 "very bytes]");
    if (part.size < bytes.size || json_is_true(json_object_get(result, "more")))
        buffer_printf(&note, "[weir: the file goes on. Read the rest with \"offset\": %lld]",
                      (long long)errand->offset + (long long)part.size);
    answer(rpc, text, buffer_string(&note), false);
}

void result_of_write(struct errand *errand, json_t *result, const char *failure)
{
    if (result)
        result_say(errand->rpc, "The file is written.");
    else
        result_fail(errand->rpc, failure);
}
