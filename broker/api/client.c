#include "broker/api/client.h"

#include <sys/socket.h>

void client_close(struct api_client *client)
{
    close_fd(&client->socket);
    lines_free(&client->incoming);
}

int64_t client_send(struct api_client *client, const char *method, json_t *params,
                    struct error *err)
{
    cleanup_buffer struct buffer line = {0};
    wire_add_message(&line, json_pack("{s:I,s:s,s:o*}", "id", (json_int_t)++client->last_id,
                                      "method", method, "params", params));
    for (size_t done = 0; done < line.size;) {
        ssize_t sent = send(client->socket, line.data + done, line.size - done, MSG_NOSIGNAL);
        if (sent < 0 && (errno == EPIPE || errno == ECONNRESET))
            break; /* reading shows that too, after any word of why the session hung up */
        if (sent < 0 && errno != EINTR) {
            error_set_errno(err, "cannot write to the session");
            return -1;
        }
        done += sent > 0 ? sent : 0;
    }
    return client->last_id;
}

bool client_fill(struct api_client *client, struct error *err)
{
    ssize_t got = lines_fill(&client->incoming, client->socket);
    if (got > 0 || (got < 0 && errno == EINTR))
        return true;
    if (got < 0 && errno != ECONNRESET)
        return fail_errno(err, "cannot read from the session");
    error_set(err, "the session ended before it answered");
    err->code = EPIPE;
    return false;
}

bool client_next(struct api_client *client, json_t **message, struct error *err)
{
    enum {
        MOST_REPLY_BYTES = 256 << 20 /* more than any method sends */
    };
    struct line line;
    *message = NULL;
    client->incoming.limit = MOST_REPLY_BYTES;
    return !lines_next(&client->incoming, false, &line) || (*message = wire_parse(line.text, err));
}

json_t *client_exchange(struct api_client *client, const char *method, json_t *params,
                        struct error *err)
{
    int64_t id = client_send(client, method, params, err);
    for (json_t *message; id >= 0 && client_next(client, &message, err); json_decref(message)) {
        json_t *answered = json_object_get(message, "id");
        if (json_is_null(answered) || json_integer_value(answered) == id)
            return message;
        if (!message && !client_fill(client, err))
            break;
    }
    return NULL;
}

json_t *client_result(json_t *reply, struct error *err)
{
    json_t *result = json_object_get(reply, "result");
    json_t *message = json_object_get(json_object_get(reply, "error"), "message");
    if (!result)
        error_set(err, "%s", json_string_value(message) ?: "the session sent a malformed reply");
    return json_incref(result);
}

json_t *client_call(struct api_client *client, const char *method, json_t *params,
                    struct error *err)
{
    cleanup_json json_t *reply = client_exchange(client, method, params, err);
    return reply ? client_result(reply, err) : NULL;
}
