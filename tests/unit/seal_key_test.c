#include "broker/history/seal/seal_key.h"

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

TEST(a_signature_depends_only_on_the_key_and_the_message)
{
    cleanup_seal_key struct seal_key *key = new_key();
    cleanup_buffer struct buffer first = {0}, again = {0}, other = {0};
    struct error err;
    CHECK_OK(seal_key_sign(key, SPAN("same"), &first, &err), err);
    CHECK_OK(seal_key_sign(key, SPAN("other"), &other, &err), err);
    CHECK_OK(seal_key_sign(key, SPAN("same"), &again, &err), err);
    CHECK(span_equal(buffer_span(&first), buffer_span(&again)));
    CHECK(!memmem(other.data, other.size, first.data + 5, 16));
    CHECK(public_key_signed(seal_key_public(key), SPAN("same"), buffer_span(&first)));
    CHECK(!public_key_signed(seal_key_public(key), SPAN("other"), buffer_span(&first)));
}

TEST(a_forked_child_cannot_sign)
{
    cleanup_seal_key struct seal_key *key = new_key();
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
