#include "broker/audit/verify/quick_digest.h"

#include "tests/unit/check.h"

TEST(it_agrees_with_mbedtls_for_any_mix_of_lengths)
{
    struct error err;
    CHECK_OK(quick_digest_load(&err), err);
    struct buffer messages[DIGESTS_AT_ONCE] = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        size_t count = 1 + check_random(&seed, DIGESTS_AT_ONCE);
        for (size_t i = 0; i < count; i++) {
            buffer_resize(&messages[i], 0);
            for (size_t size = i ? check_random(&seed, 600) : (size_t)round; size; size--)
                buffer_add_char(&messages[i], (char)check_random(&seed, 256));
        }
        unsigned char quick[DIGESTS_AT_ONCE][DIGEST_BYTES], plain[DIGEST_BYTES];
        quick_digest(messages, count, quick);
        for (size_t i = 0; i < count; i++) {
            digest(buffer_span(&messages[i]), plain);
            CHECK(!memcmp(quick[i], plain, DIGEST_BYTES));
        }
    }
    for (size_t i = 0; i < DIGESTS_AT_ONCE; i++)
        buffer_free(&messages[i]);
}
