#include "broker/history/seal/seal_key.h"

#include <mbedtls/md.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "broker/network/certificates/der.h"
#include "broker/workspace.h"
#include "common/fault.h"
#include "common/file.h"
#include "common/path.h"
#include "common/text/base64.h"

#define PUBLIC_LABEL "PUBLIC KEY"
#define PRIVATE_LABEL "PRIVATE KEY"
/* In RFC 8410's formats, each half of a key follows these. */
#define BEFORE_PUBLIC SPAN("\x30\x2A\x30\x05\x06\x03\x2B\x65\x70\x03\x21\x00")
#define BEFORE_SEED SPAN("\x30\x2E\x02\x01\x00\x30\x05\x06\x03\x2B\x65\x70\x04\x22\x04\x20")

enum {
    MOST_KEY_FILE_BYTES = 4096,
    HALF_BYTES = 32,
};

struct seal_key {
    unsigned char pair[crypto_sign_SECRETKEYBYTES]; /* the seed, and then the public half */
    struct public_key public;
};

/* libsodium would abort, which could leave secrets in a core dump. */
static void end_without_randomness(void)
{
    report("cannot get random bytes from the kernel");
    _exit(EXIT_WEIR_FAILED);
}

static void start_sodium(void)
{
    sodium_set_misuse_handler(end_without_randomness);
    if (sodium_init() < 0)
        end_without_randomness();
}

static bool read_pem(struct buffer *der, const char *label, struct span *rest)
{
    char opening[64];
    size_t size = snprintf(opening, sizeof opening, "-----BEGIN %s-----", label);
    const char *start = memmem(rest->data, rest->size, opening, size);
    if (!start)
        return false;
    *rest = span_after(*rest, start + size - rest->data);
    struct span encoded;
    return span_cut(rest, '-', &encoded) && base64_decode(der, encoded);
}

/* NULL unless `der` is that prefix and one half. */
static const unsigned char *half_after(struct span prefix, struct span der)
{
    return der.size == prefix.size + HALF_BYTES && memcmp(der.data, prefix.data, prefix.size) == 0
               ? (const unsigned char *)der.data + prefix.size
               : NULL;
}

static void set_public(struct public_key *key, const unsigned char *half)
{
    memcpy(mempcpy(key->der, BEFORE_PUBLIC.data, BEFORE_PUBLIC.size), half, HALF_BYTES);
    cleanup_arena struct arena arena = {0};
    memcpy(key->id, digest_hex(&arena, (struct span){key->der, sizeof key->der}, KEY_ID_DIGITS),
           sizeof key->id);
}

int public_key_from_pem(struct public_key *key, struct span *rest)
{
    cleanup_buffer struct buffer der = {0};
    size_t before = rest->size;
    if (!read_pem(&der, PUBLIC_LABEL, rest))
        return rest->size == before ? 0 : -1;
    const unsigned char *half = half_after(BEFORE_PUBLIC, buffer_span(&der));
    start_sodium();
    if (!half || !crypto_core_ed25519_is_valid_point(half))
        return -1;
    set_public(key, half);
    return 1;
}

void public_key_add_pem(struct buffer *out, const struct public_key *key)
{
    der_add_pem(out, PUBLIC_LABEL, (struct span){key->der, sizeof key->der});
}

bool public_key_signed(const struct public_key *key, struct span message, struct span signature)
{
    return signature.size == crypto_sign_BYTES &&
           crypto_sign_verify_detached((const unsigned char *)signature.data,
                                       (const unsigned char *)message.data, message.size,
                                       (const unsigned char *)key->der + BEFORE_PUBLIC.size) == 0;
}

const char *seal_key_file(const char *state_root, const char *name, struct arena *arena,
                          struct error *err)
{
    struct workspace place = {.state_root = state_root};
    if (!state_root && !workspace_find_surroundings(&place, arena, err))
        return NULL;
    return arena_printf(arena, "%s/" KEYS_FOLDER "/%s", place.state_root, name);
}

/* With room enough never to move, which would leave a copy behind. */
#define SECRET_BUFFER(name)                  \
    cleanup_secret struct buffer name = {0}; \
    buffer_reserve(&(name), 2 * MOST_KEY_FILE_BYTES)

static bool write_new_key(const char *path, struct error *err)
{
    SECRET_BUFFER(der);
    SECRET_BUFFER(pem);
    buffer_add(&der, BEFORE_SEED.data, BEFORE_SEED.size);
    randombytes_buf(der.data + der.size, HALF_BYTES);
    buffer_resize(&der, der.size + HALF_BYTES);
    der_add_pem(&pem, PRIVATE_LABEL, buffer_span(&der));
    return file_replace(path, 0600, buffer_span(&pem), err);
}

/* Other processes may be doing the same. */
static bool make_key(const char *path, struct arena *arena, struct error *err)
{
    const char *folder = path_parent(arena, path);
    if (!make_directories(folder, 0700, err))
        return false;
    cleanup_fd int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0)
        return fail_errno(err, "cannot lock %s", folder);
    return access(path, F_OK) == 0 ||
           (write_new_key(path, err) &&
            (fsync(lock) == 0 || fail_errno(err, "cannot sync %s", folder)));
}

/* Sandboxes are kept from Weir's state, but not from wherever a link in it may lead. */
static int open_key(const char *path, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_fd int folder = open(path_parent(&arena, path), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status = {0};
    int fd = folder < 0 || fstat(folder, &status) < 0
                 ? -1
                 : openat(folder, path_name(path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && (errno == ELOOP || S_ISLNK(status.st_mode)))
        error_set(err,
                  "%s is reached by a link, and a sandbox might see where that leads. Put the file "
                  "itself there",
                  path);
    else if (fd < 0)
        error_set_errno(err, "cannot read %s", path);
    return fd;
}

static bool load(struct seal_key *key, const char *path, struct error *err)
{
    SECRET_BUFFER(pem);
    SECRET_BUFFER(der);
    cleanup_fd int fd = open_key(path, err);
    if (fd < 0)
        return false;
    ssize_t size = read(fd, pem.data, MOST_KEY_FILE_BYTES);
    bool is_pem = size >= 0 && read_pem(&der, PRIVATE_LABEL, &(struct span){pem.data, size});
    const unsigned char *seed = is_pem ? half_after(BEFORE_SEED, buffer_span(&der)) : NULL;
    if (!seed)
        return fail(err,
                    "%s is not an Ed25519 private key. Restore it from a backup, or move it aside "
                    "to have a new one made",
                    path);
    unsigned char half[HALF_BYTES];
    crypto_sign_seed_keypair(half, key->pair, seed);
    set_public(&key->public, half);
    return true;
}

/* A child of a fork does not get the secret. */
static struct seal_key *allocate_key(struct error *err)
{
    struct seal_key *key =
        mmap(NULL, sizeof *key, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (key != MAP_FAILED && madvise(key, sizeof *key, MADV_WIPEONFORK) == 0)
        return key;
    error_set_errno(err, "cannot set memory aside");
    if (key != MAP_FAILED)
        munmap(key, sizeof *key);
    return NULL;
}

struct seal_key *seal_key_open(const char *state_root, enum if_absent if_absent, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *path = seal_key_file(state_root, "seal.pem", &arena, err);
    start_sodium();
    struct seal_key *key = path ? allocate_key(err) : NULL;
    if (key && (load(key, path, err) || (if_absent == MAKE_IF_ABSENT && err->code == ENOENT &&
                                         make_key(path, &arena, err) && load(key, path, err))))
        return key;
    seal_key_close(&key);
    error_prepend(err, "cannot use the key that seals histories");
    if (err->code && if_absent == MAKE_IF_ABSENT)
        error_append(err, "; XDG_STATE_HOME must be a folder that this user can write");
    return NULL;
}

void seal_key_close(struct seal_key **key)
{
    if (!*key)
        return;
    explicit_bzero(*key, sizeof **key);
    munmap(take_pointer(key), sizeof **key);
}

const struct public_key *seal_key_public(const struct seal_key *key)
{
    return &key->public;
}

bool seal_key_sign(const struct seal_key *key, struct span message, struct buffer *out,
                   struct error *err)
{
    if (!key->public.id[0])
        return fail(err, "only the process that read the key can sign with it");
    unsigned char signature[crypto_sign_BYTES];
    crypto_sign_detached(signature, NULL, (const unsigned char *)message.data, message.size,
                         key->pair);
    buffer_add(out, signature, sizeof signature);
    return true;
}

void seal_key_code(const struct seal_key *key, struct span message,
                   unsigned char code[DIGEST_BYTES])
{
    if (mbedtls_md_hmac(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), key->pair, HALF_BYTES,
                        (const unsigned char *)message.data, message.size, code) != 0)
        exit_out_of_memory();
}
