#include "broker/audit/verify/quick_digest.h"

#include "tests/unit/check.h"

TEST(it_agrees_with_mbedtls_at_every_length)
{
    struct error err;
    CHECK_OK(quick_digest_load(&err), err);
    cleanup_buffer struct buffer message = {0};
    for (uint64_t seed = 1; message.size < 600;
         buffer_add_char(&message, (char)check_random(&seed, 256))) {
        memset(buffer_reserve(&message, 100), 0xFF, 100);
        unsigned char quick[DIGEST_BYTES], plain[DIGEST_BYTES];
        quick_digest(&message, quick);
        digest(buffer_span(&message), plain);
        CHECK(memcmp(quick, plain, DIGEST_BYTES) == 0);
    }
}
