#include "broker/history/seal_key.h"

#include <mbedtls/ecdsa.h>
#include <mbedtls/md.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "broker/network/p256.h"
#include "broker/workspace.h"
#include "common/base64.h"
#include "common/file.h"
#include "common/path.h"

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

/* With a nonce k and the secret d, the signature of the hash z is r, and z/k + rd/k. mbedTLS cannot
 * work the rest out before it has z, and signing in one go would add a twentieth to a short
 * session. Two signatures with one nonce would give d away, so signing wipes it, whether or not it
 * fails. */
struct nonce {
    bool is_ready;
    unsigned char r[SCALAR_BYTES];
    unsigned char factor[SCALAR_BYTES]; /* 1/k */
    unsigned char addend[SCALAR_BYTES]; /* rd/k */
};

struct seal_key {
    bool is_loaded;
    unsigned char secret[SCALAR_BYTES];
    struct public_key public;
    struct nonce nonce; /* the thread's, while there is one */
    bool has_thread;
    pthread_t thread;
};

static void add_pem(struct buffer *out, const char *label, struct span der)
{
    const size_t line = 48;
    buffer_printf(out, "-----BEGIN %s-----\n", label);
    for (size_t at = 0; at < der.size; at += line) {
        base64_add(out, (struct span){der.data + at, MIN(line, der.size - at)});
        buffer_add_char(out, '\n');
    }
    buffer_printf(out, "-----END %s-----\n", label);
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
    add_pem(out, PUBLIC_LABEL, (struct span){key->der, sizeof key->der});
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

static void wipe(struct buffer *buffer)
{
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->capacity);
    buffer_free(buffer);
}

/* With room enough never to move, which would leave a copy behind. */
#define SECRET_BUFFER(name)                 \
    CLEANUP(wipe) struct buffer name = {0}; \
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
    add_pem(&pem, PRIVATE_LABEL, buffer_span(&der));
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
    return key->is_loaded = true;
}

/* A child of a fork gets neither the nonce nor the secret. */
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

static void join(struct seal_key *key)
{
    if (key->has_thread)
        pthread_join(key->thread, NULL);
    key->has_thread = false;
}

void seal_key_close(struct seal_key **key)
{
    if (!*key)
        return;
    join(*key);
    explicit_bzero(*key, sizeof **key);
    munmap(take_pointer(key), sizeof **key);
}

const struct public_key *seal_key_public(const struct seal_key *key)
{
    return &key->public;
}

static bool multiply(mbedtls_mpi *product, const mbedtls_mpi *by, const mbedtls_ecp_group *curve)
{
    return mbedtls_mpi_mul_mpi(product, product, by) == 0 &&
           mbedtls_mpi_mod_mpi(product, product, &curve->N) == 0;
}

static bool read_scalar(mbedtls_mpi *number, const unsigned char bytes[SCALAR_BYTES])
{
    return mbedtls_mpi_read_binary(number, bytes, SCALAR_BYTES) == 0;
}

static bool write_scalar(unsigned char bytes[SCALAR_BYTES], const mbedtls_mpi *number)
{
    return mbedtls_mpi_write_binary(number, bytes, SCALAR_BYTES) == 0;
}

/* The steps of mbedtls_ecdsa_sign that come before the hash. As there, k is multiplied by a random
 * number while it is inverted, since the time that takes depends on the value. */
static void *make_nonce(void *argument)
{
    struct seal_key *key = argument;
    struct nonce *nonce = &key->nonce;
    CURVE(curve);
    NUMBER(k);
    NUMBER(r);
    NUMBER(blind);
    NUMBER(secret);
    unsigned char point[POINT_BYTES];
    nonce->is_ready = p256_make_key(&curve, &k, point) && read_scalar(&r, point + 1) &&
                      mbedtls_mpi_mod_mpi(&r, &r, &curve.N) == 0 && write_scalar(nonce->r, &r) &&
                      mbedtls_ecp_gen_privkey(&curve, &blind, p256_random, NULL) == 0 &&
                      multiply(&k, &blind, &curve) && mbedtls_mpi_inv_mod(&k, &k, &curve.N) == 0 &&
                      multiply(&k, &blind, &curve) && write_scalar(nonce->factor, &k) &&
                      read_scalar(&secret, key->secret) && multiply(&k, &r, &curve) &&
                      multiply(&k, &secret, &curve) && write_scalar(nonce->addend, &k);
    return NULL;
}

void seal_key_prepare(struct seal_key *key)
{
    if (key->has_thread || key->nonce.is_ready)
        return;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    key->has_thread = pthread_attr_setsigmask_np(&attributes, &all) == 0 &&
                      pthread_create(&key->thread, &attributes, make_nonce, key) == 0;
    pthread_attr_destroy(&attributes);
}

void seal_key_await(struct seal_key *key)
{
    join(key);
    if (!key->nonce.is_ready)
        make_nonce(key);
}

bool seal_key_sign(struct seal_key *key, struct span message, struct buffer *out, struct error *err)
{
    seal_key_await(key);
    CURVE(curve);
    NUMBER(r);
    NUMBER(s);
    NUMBER(factor);
    NUMBER(addend);
    unsigned char hash[DIGEST_BYTES];
    digest(message, hash);
    struct nonce *nonce = &key->nonce;
    bool made = key->is_loaded && nonce->is_ready &&
                mbedtls_ecp_group_load(&curve, MBEDTLS_ECP_DP_SECP256R1) == 0 &&
                read_scalar(&r, nonce->r) && read_scalar(&factor, nonce->factor) &&
                read_scalar(&addend, nonce->addend) && read_scalar(&s, hash) &&
                mbedtls_mpi_mul_mpi(&s, &s, &factor) == 0 &&
                mbedtls_mpi_add_mpi(&s, &s, &addend) == 0 &&
                mbedtls_mpi_mod_mpi(&s, &s, &curve.N) == 0 && p256_add_signature(out, &r, &s);
    explicit_bzero(nonce, sizeof *nonce);
    return made || fail(err, "cannot make a signature");
}

void seal_key_tag(const struct seal_key *key, struct span message, unsigned char tag[TAG_BYTES])
{
    unsigned char code[DIGEST_BYTES];
    if (mbedtls_md_hmac(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), key->secret,
                        sizeof key->secret, (const unsigned char *)message.data, message.size,
                        code) != 0)
        abort();
    memcpy(tag, code, TAG_BYTES);
}
