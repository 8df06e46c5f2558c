/* The bodies in which pushes and uploads are recognised. The first byte chooses the request, and
 * the second how much of the body has come. */
#include <zlib.h>

#include "net-gateway/http/coding.h"
#include "net-gateway/inspect/effect.h"
#include "tests/fuzz/require.h"

#define ID "1234567890123456789012345678901234567890"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool same_effect(const struct effect *a, const struct effect *b)
{
    bool same = string_equal(a->name, b->name) && a->refs_unknown == b->refs_unknown &&
                a->refs.count == b->refs.count;
    for (size_t i = 0; same && i < a->refs.count; i++)
        same = string_equal(a->refs.items[i], b->refs.items[i]);
    return same;
}

static void check_limit(const struct headers *headers, struct span body, size_t limit)
{
    cleanup_buffer struct buffer part = {0};
    cleanup_buffer struct buffer all = {0};
    enum decoded decoded = coding_undo(headers, body, limit, &part);
    require(part.size <= limit);
    if (coding_undo(headers, body, 1 << 16, &all) == DECODED_NOTHING)
        require(decoded != DECODED_WHOLE);
    else
        require(span_equal(buffer_span(&part), (struct span){all.data, part.size}) &&
                (decoded != DECODED_WHOLE || part.size == all.size));
}

/* Random bytes are seldom packets, so this makes one of each run up to a 0xff. A run's first byte
 * chooses what it starts with. */
static void add_packets(struct buffer *out, struct span input)
{
    static const char *const starts[] = {
        "",
        (ID " " ID " refs/"),
        ("shallow " ID),
        "push-cert",
        "certificate version ",
        "-----BEGIN ",
        "push-cert-end\n",
    };
    for (struct span run; span_cut(&input, '\xff', &run) && run.size;) {
        const char *start = starts[(uint8_t)run.data[0] % COUNT_OF(starts)];
        buffer_printf(out, "%04zx%s", 4 + strlen(start) + run.size - 1, start);
        buffer_add(out, run.data + 1, run.size - 1);
    }
    buffer_add_string(out, "0000");
}

static void check_body(uint8_t choice, uint8_t share, struct span body, struct arena *arena)
{
    static const char *const types[] = {"application/x-git-receive-pack-request",
                                        "application/json", "multipart/form-data"};
    static const char *const codings[] = {"identity", "gzip", "deflate"};
    struct header headers[] = {{"Content-Type", types[choice % 3]},
                               {"Content-Encoding", codings[choice / 3 % 3]}};
    struct request request = {choice % 3 == 1 ? "PUT" : "POST", .headers = {headers, 2}};
    struct target target = {"/", ""};
    check_limit(&request.headers, body, share);

    struct effect whole;
    struct effect early;
    struct span start = {body.data, body.size * share / UINT8_MAX};
    require(effect_find(&request, "a", &target, body, BODY_WHOLE, &whole, arena));
    require(effect_find(&request, "a", &target, start, BODY_CUT, &early, arena));
    for (size_t i = 0; i < whole.refs.count; i++)
        require(starts_with(whole.refs.items[i], "refs/") && !strpbrk(whole.refs.items[i], " \n"));

    /* An early answer is the final one, unless the coding turns out to be damaged. */
    cleanup_buffer struct buffer decoded = {0};
    if (coding_undo(&request.headers, body, 16 << 20, &decoded) == DECODED_NOTHING)
        return;
    if (effect_find(&request, "a", &target, start, BODY_GROWING, &early, arena))
        require(same_effect(&early, &whole));

    /* Compressing a body hides nothing. */
    if (choice / 3 % 3 != 0 || span_is(body, "0000"))
        return;
    uLongf size = compressBound(body.size);
    char *packed = arena_new(arena, char, size);
    require(compress2((Bytef *)packed, &size, (const Bytef *)body.data, body.size, 1) == Z_OK);
    headers[1].value = "deflate";
    require(effect_find(&request, "a", &target, (struct span){packed, size}, BODY_WHOLE, &early,
                        arena));
    require(same_effect(&early, &whole));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    cleanup_arena struct arena arena = {0};
    struct span input = {(const char *)data + 2, size - 2};
    check_body(data[0], data[1], input, &arena);

    cleanup_buffer struct buffer packets = {0};
    add_packets(&packets, input);
    check_body(0, data[1], buffer_span(&packets), &arena);
    return 0;
}
