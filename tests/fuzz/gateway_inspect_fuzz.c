/* The input is three lines, for a target, an Authorization and another header, and then a body. */
#include <jansson.h>

#include "net-gateway/inspect/detect.h"
#include "net-gateway/secrets/swap.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    ALL = DETECTED_PRIVATE_KEY | DETECTED_TOKEN | DETECTED_EMAIL | DETECTED_CARD
};

static struct endpoint host = {"api.test", 443};
static struct secret_rule rules[] = {
    {"PLAIN", "P1", {&host, 1}, "", "k"},
    {"AWS", "P2", {&host, 1}, "", "", .aws = true},
};
static const struct network_settings network = {.secrets = {rules, COUNT_OF(rules)}};

static bool is_json(struct span text)
{
    json_t *value = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    bool valid = value;
    json_decref(value);
    return valid;
}

static void check_body(struct span text, const char *type)
{
    struct header header = {"Content-Type", type};
    struct headers headers = {&header, 1};
    cleanup_buffer struct buffer body = {0};
    buffer_add(&body, text.data, text.size);
    unsigned found = detect_in_body(&body, &headers, &network, 0);
    require(span_equal(buffer_span(&body), text));
    require(detect_in_body(&body, &headers, &network, ALL) == 0);
    require(body.size == text.size && span_equal(buffer_span(&body), text) == !found);
    require(!found || !is_json(text) || is_json(buffer_span(&body)));
}

static void check_head(struct request request, struct arena *arena)
{
    size_t target = strlen(request.target), value = strlen(request.headers.items[0].value);
    require(detect_in_head(&request, &network, ALL, arena) == 0);
    require(strlen(request.target) == target && strlen(request.headers.items[0].value) == value);
}

static void check_swap(struct request *request, struct span body, struct arena *arena)
{
    struct secret_needs needs;
    struct error err;
    if (!swap_find(request, host, &network, &needs, arena, &err)) {
        require(err.code == 400 || err.code == 501);
        return;
    }
    /* Neither can be in the input's lines. */
    struct secret_value items[] = {{0, true, "plain\n", "", ""}, {1, true, "aws\n", "id", "more"}};
    struct secret_values values = {items, COUNT_OF(items)};
    struct scrubber *scrubber = scrubber_new(values);
    require(swap_apply(request, &network, needs, values, body, 0, scrubber, arena, &err));
    scrubber_free(scrubber);
    VEC_EACH (header, &request->headers) {
        require(!strstr(header->value, "aws\n"));
        require(!strchr(header->value, '\n') ||
                (needs.secrets & 1 && header_is(header, "Authorization")));
    }
}

static const char *next_line(struct span *rest, struct arena *arena)
{
    struct span line;
    span_cut(rest, '\n', &line);
    return arena_span(arena, line);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    struct span rest = {(const char *)data, size};
    struct request request = {"PUT", next_line(&rest, &arena), "api.test",
                              .framing = FRAMING_CHUNKED};
    headers_set(&request.headers, "Authorization", next_line(&rest, &arena));
    headers_set(&request.headers, "X-Amz-Meta", next_line(&rest, &arena));
    check_body(rest, "application/json");
    check_body(rest, "application/x-www-form-urlencoded");
    check_head(request, &arena);
    check_swap(&request, rest, &arena);
    free(request.headers.items);
    return 0;
}
