#include "broker/history/seal/seal_key.h"

#include <mbedtls/ecdsa.h>
#include <mbedtls/md.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "broker/network/certificates/der.h"
#include "broker/network/certificates/p256.h"
#include "broker/workspace.h"
#include "common/fault.h"
#include "common/file.h"
#include "common/path.h"
#include "common/text/base64.h"

#define PUBLIC_LABEL "PUBLIC KEY"
#define PRIVATE_LABEL "EC PRIVATE KEY"
/* An ECPrivateKey (RFC 5915) is these, the secret, these, and the point. */
#define BEFORE_SECRET SPAN("\x30\x77\x02\x01\x01\x04\x20")
#define BEFORE_POINT SPAN("\xA0\x0A\x06\x08\x2A\x86\x48\xCE\x3D\x03\x01\x07\xA1\x44\x03\x42\x00")

#define NUMBER(name)                            \
    CLEANUP(mbedtls_mpi_free) mbedtls_mpi name; \
    mbedtls_mpi_init(&(name))
#define CURVE(name)                                         \
    CLEANUP(mbedtls_ecp_group_free) mbedtls_ecp_group name; \
    mbedtls_ecp_group_init(&(name))

enum {
    MOST_KEY_FILE_BYTES = 4096
};

struct seal_key {
    unsigned char secret[SCALAR_BYTES];
    struct public_key public;
    bool is_warm;
    mbedtls_ecp_group curve; /* in which mbedTLS 2 keeps a table that halves a signature's time */
};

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

static void set_public(struct public_key *key, const void *point)
{
    memcpy(mempcpy(key->der, P256_KEY_PREFIX.data, P256_KEY_PREFIX.size), point, POINT_BYTES);
    cleanup_arena struct arena arena = {0};
    memcpy(key->id, digest_hex(&arena, (struct span){key->der, sizeof key->der}, KEY_ID_DIGITS),
           sizeof key->id);
}

static bool read_point(mbedtls_ecp_group *curve, struct span der, mbedtls_ecp_point *point)
{
    return mbedtls_ecp_group_load(curve, MBEDTLS_ECP_DP_SECP256R1) == 0 &&
           p256_read_key(curve, der, point);
}

static bool public_key_from_der(struct public_key *key, struct span der)
{
    CURVE(curve);
    CLEANUP(mbedtls_ecp_point_free) mbedtls_ecp_point point;
    mbedtls_ecp_point_init(&point);
    if (!read_point(&curve, der, &point))
        return false;
    set_public(key, der.data + P256_KEY_PREFIX.size);
    return true;
}

int public_key_from_pem(struct public_key *key, struct span *rest)
{
    cleanup_buffer struct buffer der = {0};
    size_t before = rest->size;
    if (read_pem(&der, PUBLIC_LABEL, rest) && public_key_from_der(key, buffer_span(&der)))
        return 1;
    return rest->size == before ? 0 : -1;
}

void public_key_add_pem(struct buffer *out, const struct public_key *key)
{
    der_add_pem(out, PUBLIC_LABEL, (struct span){key->der, sizeof key->der});
}

bool public_key_signed(const struct public_key *key, struct span message, struct span signature)
{
    CURVE(curve);
    NUMBER(r);
    NUMBER(s);
    CLEANUP(mbedtls_ecp_point_free) mbedtls_ecp_point point;
    mbedtls_ecp_point_init(&point);
    unsigned char hash[DIGEST_BYTES];
    digest(message, hash);
    return read_point(&curve, (struct span){key->der, sizeof key->der}, &point) &&
           p256_read_signature(signature, &r, &s) &&
           mbedtls_ecdsa_verify(&curve, hash, sizeof hash, &point, &r, &s) == 0;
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
    CURVE(curve);
    NUMBER(secret);
    SECRET_BUFFER(der);
    SECRET_BUFFER(pem);
    unsigned char point[POINT_BYTES];
    buffer_add(&der, BEFORE_SECRET.data, BEFORE_SECRET.size);
    if (!p256_make_key(&curve, &secret, point) ||
        mbedtls_mpi_write_binary(&secret, (unsigned char *)der.data + der.size, SCALAR_BYTES) != 0)
        return fail(err, "cannot make a key");
    buffer_resize(&der, der.size + SCALAR_BYTES);
    buffer_add(&der, BEFORE_POINT.data, BEFORE_POINT.size);
    buffer_add(&der, point, sizeof point);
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
    size_t between = BEFORE_SECRET.size + SCALAR_BYTES, point = between + BEFORE_POINT.size;
    if (size < 0 || !read_pem(&der, PRIVATE_LABEL, &(struct span){pem.data, size}) ||
        der.size != point + POINT_BYTES ||
        memcmp(der.data, BEFORE_SECRET.data, BEFORE_SECRET.size) != 0 ||
        memcmp(der.data + between, BEFORE_POINT.data, BEFORE_POINT.size) != 0)
        return fail(err,
                    "%s is not an EC PRIVATE KEY on P-256. Restore it from a backup, or move it "
                    "aside to have a new one made",
                    path);
    memcpy(key->secret, der.data + BEFORE_SECRET.size, SCALAR_BYTES);
    set_public(&key->public, der.data + point);
    return mbedtls_ecp_group_load(&key->curve, MBEDTLS_ECP_DP_SECP256R1) == 0 ||
           fail(err, "cannot load the curve P-256");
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
    mbedtls_ecp_group_free(&(*key)->curve);
    explicit_bzero(*key, sizeof **key);
    munmap(take_pointer(key), sizeof **key);
}

const struct public_key *seal_key_public(const struct seal_key *key)
{
    return &key->public;
}

bool seal_key_sign(struct seal_key *key, struct span message, struct buffer *out, struct error *err)
{
    NUMBER(secret);
    NUMBER(r);
    NUMBER(s);
    unsigned char hash[DIGEST_BYTES];
    digest(message, hash);
    return (mbedtls_mpi_read_binary(&secret, key->secret, sizeof key->secret) == 0 &&
            mbedtls_ecdsa_sign_det_ext(&key->curve, &r, &s, &secret, hash, sizeof hash,
                                       MBEDTLS_MD_SHA256, p256_random, NULL) == 0 &&
            p256_add_signature(out, &r, &s)) ||
           fail(err, "cannot make a signature");
}

void seal_key_warm(struct seal_key *key)
{
    if (key->is_warm)
        return;
    key->is_warm = true;
    CLEANUP(mbedtls_ecp_point_free) mbedtls_ecp_point unused;
    mbedtls_ecp_point_init(&unused);
    NUMBER(one);
    if (mbedtls_mpi_lset(&one, 1) == 0)
        (void)mbedtls_ecp_mul(&key->curve, &unused, &one, &key->curve.G, p256_random, NULL);
}

void seal_key_code(const struct seal_key *key, struct span message,
                   unsigned char code[DIGEST_BYTES])
{
    if (mbedtls_md_hmac(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), key->secret,
                        sizeof key->secret, (const unsigned char *)message.data, message.size,
                        code) != 0)
        exit_out_of_memory();
}
