/* The parsers of heads, public keys and seals. What they take, they give back. */
#include "broker/audit/verify/heads.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_heads(struct span text, struct arena *arena)
{
    struct saved_head head;
    for (struct span rest = text; head_parse(&rest, &head) > 0;) {
        struct saved_head again;
        struct span word = span_of(head_word(head.identity, &(struct head){head.seq}, arena));
        require(head_parse(&word, &again) > 0 && !word.size && again.seq == head.seq &&
                string_equal(again.identity, head.identity) &&
                strlen(head.hash) == 2 * DIGEST_BYTES);
    }
}

static void read_keys(struct span text)
{
    struct public_key key, again;
    for (struct span rest = text; public_key_from_pem(&key, &rest) > 0;) {
        cleanup_buffer struct buffer pem = {0};
        public_key_add_pem(&pem, &key);
        struct span written = buffer_span(&pem);
        require(public_key_from_pem(&again, &written) > 0 && string_equal(again.id, key.id));
    }
}

static void read_seal(struct span body)
{
    struct seal seal;
    if (seal_parse(&(struct record){.name = SPAN("0123456789abcdef"), .body = body}, &seal))
        require(seal.previous.size + seal.signature.size + seal.tag.size ==
                body.size - strlen("{'previous':'','signature':'','tag':''}"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    struct span text = {(const char *)data, size};
    const char *string = arena_span(&arena, text);
    read_heads(text, &arena);
    read_heads(span_of(arena_printf(&arena, "weir-head:%032d:%s:%064d", 0, string, 0)), &arena);
    read_keys(text);
    read_keys(span_of(
        arena_printf(&arena,
                     "-----BEGIN PUBLIC KEY-----\nMCowBQYDK2VwAyEA"
                     "WGZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZ%s\n-----END PUBLIC KEY-----\n",
                     string)));
    read_seal(text);
    read_seal(span_of(arena_printf(&arena, "{\"previous\":\"\",\"signature\":\"%s\"}", string)));
    return 0;
}
