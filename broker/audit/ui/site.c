#include "broker/audit/ui/site.h"

#include "broker/authoring/hindsight/hindsight.h"
#include "net-gateway/http/syntax.h"

enum {
    MOST_BODY_BYTES = 16 << 10
};

#define NO_CONTENT_ALLOWED "default-src 'none'; frame-ancestors 'none'"

/* The caller adds any further headers, and then calls add_body. */
static void start_response(struct visit *visit, int status, const char *type, const char *policy)
{
    buffer_resize(&visit->output, 0);
    buffer_printf(&visit->output,
                  "HTTP/1.1 %d %s\r\n"
                  "Content-Type: %s; charset=utf-8\r\n"
                  "Content-Security-Policy: %s\r\n"
                  "Cache-Control: no-store\r\n"
                  "Referrer-Policy: no-referrer\r\n"
                  "X-Content-Type-Options: nosniff\r\n"
                  "Cross-Origin-Opener-Policy: same-origin\r\n"
                  "Cross-Origin-Resource-Policy: same-origin\r\n"
                  "Connection: close\r\n",
                  status, http_status_phrase(status), type, policy);
}

static void add_body(struct visit *visit, struct span start, struct span end)
{
    buffer_printf(&visit->output, "Content-Length: %zu\r\n\r\n", start.size + end.size);
    if (visit->request.method && string_equal(visit->request.method, "HEAD"))
        return;
    buffer_add(&visit->output, start.data, start.size);
    buffer_add(&visit->output, end.data, end.size);
}

static void respond_with_json(struct visit *visit, int status, json_t *json)
{
    cleanup_free char *text = json_dumps(json, JSON_COMPACT);
    start_response(visit, text ? status : 500, "application/json", NO_CONTENT_ALLOWED);
    if (status == 401)
        header_put(&visit->output, "WWW-Authenticate", "Bearer");
    add_body(visit, span_of(text ?: "{\"error\":\"out of memory\"}"), SPAN("\n"));
}

void visit_refuse(struct visit *visit, int status, const char *message)
{
    json_auto_t *json = json_pack("{so}", "error", json_of_text(message));
    respond_with_json(visit, status, json);
}

/* What needs no token: the page, which holds no data, and a ticket's exchange. */
static bool serve_openly(struct site *site, struct visit *visit, int connection, struct error *err)
{
    const struct request *request = &visit->request;
    struct span rest = span_of(request->target), path;
    if (string_equal(request->method, "GET") && span_skip(&rest, "/open/")) {
        if (!door_take_ticket(&site->door, rest.data, connection, err))
            return false;
        start_response(visit, 303, "text/plain", NO_CONTENT_ALLOWED);
        buffer_printf(&visit->output, "Location: /#token=%s\r\n", site->door.token);
        add_body(visit, SPAN(""), SPAN(""));
        return true;
    }
    span_cut(&rest, '?', &path);
    if (!span_is(path, "/") ||
        !string_is_among(request->method, (const char *[]){"GET", "HEAD", NULL}))
        return fail_http(err, 404, "there is no such page");
    start_response(visit, 200, "text/html", site->page.policy.data);
    add_body(visit, buffer_span(&site->page.start), buffer_span(&site->page.end));
    return true;
}

static bool check_body(const struct request *request, struct error *err)
{
    if (request->framing == FRAMING_CHUNKED)
        return fail_http(err, 411, "give the body's Content-Length");
    return request->length <= MOST_BODY_BYTES ||
           fail_http(err, 413, "a body may take only %d bytes", MOST_BODY_BYTES);
}

static bool take_head(struct site *site, struct visit *visit, int connection, struct error *err)
{
    struct request *request = &visit->request;
    struct span head = {visit->input.data, visit->head_size};
    if (!http1_parse_request(head, request, &visit->arena, err) ||
        !door_check_site(&site->door, request, err))
        return false;
    if (!starts_with(request->target, "/api/"))
        return serve_openly(site, visit, connection, err);
    return door_check_token(&site->door, request, err) && check_body(request, err);
}

enum visit_need site_receive(struct site *site, struct visit *visit, int connection)
{
    if (!visit->head_size) {
        visit->head_size = http1_head_size(buffer_span(&visit->input), &visit->searched);
        if (!visit->head_size && visit->input.size > MAX_HEAD_BYTES)
            visit->head_size = visit->input.size; /* which the parser refuses */
        if (!visit->head_size)
            return NEEDS_INPUT;
        struct error err;
        if (!take_head(site, visit, connection, &err))
            visit_refuse(visit, err.code >= 400 ? err.code : 400, err.message);
    }
    if (visit->output.size)
        return NEEDS_NOTHING;
    return (int64_t)(visit->input.size - visit->head_size) < visit->request.length ? NEEDS_INPUT
                                                                                   : NEEDS_HISTORY;
}

void site_work(const struct site *site, struct visit *visit)
{
    struct span body = {visit->input.data + visit->head_size, visit->request.length};
    struct error err;
    json_auto_t *answer = routes_answer(site->history, &visit->request, body, &err);
    if (answer)
        respond_with_json(visit, 200, answer);
    else
        visit_refuse(visit, err.code, err.message);
}

void visit_free(struct visit *visit)
{
    buffer_free(&visit->input);
    buffer_free(&visit->output);
    free(visit->request.headers.items);
    arena_free(&visit->arena);
    *visit = (struct visit){0};
}
