#include "broker/history/seal_key.h"

#include <sys/wait.h>

#include "common/file.h"
#include "tests/unit/check.h"

static struct seal_key *new_key(void)
{
    char state[] = "/tmp/weir-test-XXXXXX";
    CHECK(mkdtemp(state));
    struct error err;
    struct seal_key *key = seal_key_open(state, MAKE_IF_ABSENT, &err);
    remove_tree(state);
    CHECK_OK(key, err);
    return key;
}

TEST(each_signature_has_its_own_nonce_however_it_was_prepared)
{
    cleanup_seal_key struct seal_key *key = new_key();
    cleanup_buffer struct buffer earlier = {0};
    uint64_t seed = 1;
    for (int i = 0; i < 40; i++) {
        for (int steps = check_random(&seed, 3); steps > 0; steps--)
            (check_random(&seed, 2) ? seal_key_prepare : seal_key_await)(key);
        cleanup_buffer struct buffer signature = {0};
        struct error err;
        CHECK_OK(seal_key_sign(key, SPAN("same"), &signature, &err), err);
        CHECK(public_key_signed(seal_key_public(key), SPAN("same"), buffer_span(&signature)));
        CHECK(!public_key_signed(seal_key_public(key), SPAN("other"), buffer_span(&signature)));
        CHECK(!memmem(buffer_string(&earlier), earlier.size, signature.data + 5, 16));
        buffer_add(&earlier, signature.data, signature.size);
    }
}

TEST(a_forked_child_cannot_sign_with_its_parents_nonce)
{
    cleanup_seal_key struct seal_key *key = new_key();
    seal_key_await(key);
    cleanup_buffer struct buffer signature = {0};
    struct error err;
    pid_t child = fork();
    if (child == 0)
        _exit(seal_key_sign(key, SPAN("child"), &signature, &err) || signature.size);
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK_INT(status, 0);
    CHECK_OK(seal_key_sign(key, SPAN("parent"), &signature, &err), err);
    CHECK(public_key_signed(seal_key_public(key), SPAN("parent"), buffer_span(&signature)));
}
