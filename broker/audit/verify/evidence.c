#include "broker/audit/verify/evidence.h"

#include "common/file.h"

enum {
    MOST_EVIDENCE_BYTES = 256 << 20
};

bool evidence_read(const char *path, struct buffer *text, struct error *err)
{
    cleanup_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot read %s", path);
    if (!fd_read_all(fd, MOST_EVIDENCE_BYTES, text, err))
        return fail_within(err, "%s", path);
    return !memchr(buffer_string(text), 0, text->size) ||
           fail(err, "%s has NUL bytes, as UTF-16 does; save it as UTF-8 text", path);
}

static bool add_file(struct keyring *ring, const char *path, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    if (!evidence_read(path, &text, err))
        return false;
    struct span rest = buffer_span(&text);
    struct trusted_key trusted = {.file = path};
    size_t count = 0;
    for (int found; (found = public_key_from_pem(&trusted.key, &rest)); count++) {
        if (found < 0)
            return fail(
                err, "%s: key number %zu is garbled, or not for Ed25519; `weir log key` prints one",
                path, count + 1);
        vec_push(&ring->all, trusted);
    }
    return count || fail(err, "%s has no PUBLIC KEY in it; `weir log key` prints one", path);
}

static bool add_own(struct keyring *ring, struct arena *arena, struct error *err)
{
    /* An auditor's account may have no home, or no state that it can read. */
    struct error homeless;
    const char *others = seal_key_file(NULL, "trusted.pem", arena, &homeless);
    if (!others)
        return true;
    cleanup_seal_key struct seal_key *own = seal_key_open(NULL, FAIL_IF_ABSENT, err);
    if (own)
        vec_push(&ring->all, (struct trusted_key){*seal_key_public(own)});
    return (own || err->code) && (access(others, F_OK) < 0 || add_file(ring, others, err));
}

bool keyring_load(struct keyring *ring, struct string_list files, struct arena *arena,
                  struct error *err)
{
    for (size_t i = 0; i < files.count; i++) {
        if (!add_file(ring, files.items[i], err))
            return false;
    }
    return add_own(ring, arena, err);
}

const struct trusted_key *keyring_find(const struct keyring *ring, struct span id)
{
    VEC_EACH (trusted, &ring->all) {
        if (span_is(id, trusted->key.id))
            return trusted;
    }
    return NULL;
}
