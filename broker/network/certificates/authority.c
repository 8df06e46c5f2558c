/* mbedTLS does the arithmetic, but not the encoding: in 2.28 its writer gives an ECDSA signature a
 * NULL parameter, which RFC 5758 forbids and rustls refuses. */
#include "broker/network/certificates/authority.h"

#include <arpa/inet.h>
#include <mbedtls/ecdsa.h>
#include <time.h>

#include "broker/network/certificates/der.h"
#include "broker/network/certificates/p256.h"
#include "common/address.h"
#include "common/text/digest.h"

enum {
    DAY = 24 * 60 * 60,
    VALID_DAYS = 397, /* the most that browsers accept */
    LONGEST_COMMON_NAME = 64,
    SERIAL_BYTES = 16,
    KEY_ID_BYTES = 20,
};

#define ECDSA_WITH_SHA256 SPAN("\x06\x08\x2A\x86\x48\xCE\x3D\x04\x03\x02")
#define SERVER_AUTHENTICATION SPAN("\x06\x08\x2B\x06\x01\x05\x05\x07\x03\x01")

/* The last numbers of the identifiers 2.5.4.N and 2.5.29.N. */
enum attribute {
    COMMON_NAME = 3,
    ORGANISATION = 10,
};

enum extension {
    SUBJECT_KEY_ID = 14,
    KEY_USAGE = 15,
    ALTERNATIVE_NAME = 17,
    BASIC_CONSTRAINTS = 19,
    AUTHORITY_KEY_ID = 35,
    EXTENDED_KEY_USAGE = 37,
};

struct authority {
    mbedtls_ecp_group curve;
    mbedtls_mpi key;
    struct buffer public_key;
    struct buffer name;
    time_t valid_from;
    struct buffer certificate;
};

static void add_attribute(struct buffer *out, enum attribute attribute, const char *text)
{
    size_t start = out->size;
    der_add(out, DER_OID, (struct span){(const char[]){0x55, 4, attribute}, 3});
    der_add(out, DER_UTF8, span_of(text));
    der_wrap(out, start, DER_SEQUENCE);
    der_wrap(out, start, DER_SET);
}

static void add_name(struct buffer *out, const char *common_name)
{
    size_t start = out->size;
    add_attribute(out, ORGANISATION, "Weir");
    if (strlen(common_name) <= LONGEST_COMMON_NAME)
        add_attribute(out, COMMON_NAME, common_name);
    der_wrap(out, start, DER_SEQUENCE);
}

static void add_time(struct buffer *out, time_t time)
{
    struct tm parts;
    char text[32];
    size_t size = strftime(text, sizeof text, "%Y%m%d%H%M%SZ", gmtime_r(&time, &parts));
    if (parts.tm_year + 1900 < 2050)
        der_add(out, DER_UTC_TIME, (struct span){text + 2, size - 2});
    else
        der_add(out, DER_GENERALIZED_TIME, (struct span){text, size});
}

/* Its value is one element, with that tag and those contents. */
static void add_extension(struct buffer *out, enum extension extension, int tag,
                          struct span contents)
{
    size_t start = out->size;
    der_add(out, DER_OID, (struct span){(const char[]){0x55, 29, extension}, 3});
    if (extension == BASIC_CONSTRAINTS || extension == KEY_USAGE)
        der_add(out, DER_BOOLEAN, SPAN("\xFF")); /* critical */
    size_t value = out->size;
    der_add(out, tag, contents);
    der_wrap(out, value, DER_OCTETS);
    der_wrap(out, start, DER_SEQUENCE);
}

static void add_key_ids(struct buffer *out, struct span subject_key, struct span issuer_key)
{
    unsigned char hash[DIGEST_BYTES];
    const struct span id = {(const char *)hash, KEY_ID_BYTES};
    digest(subject_key, hash);
    add_extension(out, SUBJECT_KEY_ID, DER_OCTETS, id);
    digest(issuer_key, hash);
    cleanup_buffer struct buffer issuer = {0};
    der_add(&issuer, DER_CONTEXT, id);
    add_extension(out, AUTHORITY_KEY_ID, DER_SEQUENCE, buffer_span(&issuer));
}

static void add_authority_extensions(struct buffer *out)
{
    /* It is an authority, with no other below it, and signs certificates and revocation lists. */
    add_extension(out, BASIC_CONSTRAINTS, DER_SEQUENCE, SPAN("\x01\x01\xFF\x02\x01\x00"));
    add_extension(out, KEY_USAGE, DER_BITS, SPAN("\x01\x06"));
}

static void add_server_extensions(struct buffer *out, const char *host)
{
    enum {
        DNS_NAME = DER_CONTEXT + 2,
        IP_ADDRESS = DER_CONTEXT + 7
    };
    /* It is no authority, and only makes signatures. */
    add_extension(out, BASIC_CONSTRAINTS, DER_SEQUENCE, SPAN(""));
    add_extension(out, KEY_USAGE, DER_BITS, SPAN("\x07\x80"));
    add_extension(out, EXTENDED_KEY_USAGE, DER_SEQUENCE, SERVER_AUTHENTICATION);

    cleanup_buffer struct buffer name = {0};
    char address[sizeof(struct in6_addr)];
    if (inet_pton(AF_INET, host, address) == 1)
        der_add(&name, IP_ADDRESS, (struct span){address, sizeof(struct in_addr)});
    else if (inet_pton(AF_INET6, host, address) == 1)
        der_add(&name, IP_ADDRESS, (struct span){address, sizeof address});
    else
        der_add(&name, DNS_NAME, span_of(host));
    add_extension(out, ALTERNATIVE_NAME, DER_SEQUENCE, buffer_span(&name));
}

/* The part that is signed. With no `host`, it is the authority's own. */
static void add_statement(struct buffer *out, const struct authority *authority, struct span serial,
                          const char *host, struct span public_key)
{
    size_t start = out->size;
    der_add(out, DER_INTEGER, SPAN("\x02")); /* version 3 */
    der_wrap(out, start, DER_EXPLICIT);
    der_add_unsigned(out, serial);
    der_add(out, DER_SEQUENCE, ECDSA_WITH_SHA256);
    buffer_add(out, authority->name.data, authority->name.size);

    size_t validity = out->size;
    add_time(out, authority->valid_from);
    add_time(out, authority->valid_from + VALID_DAYS * DAY - 1);
    der_wrap(out, validity, DER_SEQUENCE);

    if (host)
        add_name(out, host);
    else
        buffer_add(out, authority->name.data, authority->name.size);
    buffer_add(out, public_key.data, public_key.size);

    size_t extensions = out->size;
    if (host)
        add_server_extensions(out, host);
    else
        add_authority_extensions(out);
    add_key_ids(out, public_key, buffer_span(&authority->public_key));
    der_wrap(out, extensions, DER_SEQUENCE);
    der_wrap(out, extensions, DER_EXPLICIT + 3);
    der_wrap(out, start, DER_SEQUENCE);
}

static bool add_signature(struct buffer *out, struct authority *authority,
                          const unsigned char hash[DIGEST_BYTES])
{
    CLEANUP(mbedtls_mpi_free) mbedtls_mpi r;
    CLEANUP(mbedtls_mpi_free) mbedtls_mpi s;
    mbedtls_mpi_init(&r);
    mbedtls_mpi_init(&s);
    size_t start = out->size;
    buffer_add_char(out, 0); /* no bits are unused */
    if (mbedtls_ecdsa_sign(&authority->curve, &r, &s, &authority->key, hash, DIGEST_BYTES,
                           p256_random, NULL) != 0 ||
        !p256_add_signature(out, &r, &s))
        return false;
    der_wrap(out, start, DER_BITS);
    return true;
}

static bool certify(struct authority *authority, const char *host, struct span public_key,
                    struct buffer *out, struct error *err)
{
    unsigned char serial[SERIAL_BYTES], hash[DIGEST_BYTES];
    if (p256_random(NULL, serial, sizeof serial) != 0)
        return fail_errno(err, "cannot choose a serial number");
    cleanup_buffer struct buffer certificate = {0};
    add_statement(&certificate, authority, (struct span){(const char *)serial, sizeof serial}, host,
                  public_key);
    digest(buffer_span(&certificate), hash);
    der_add(&certificate, DER_SEQUENCE, ECDSA_WITH_SHA256);
    if (!add_signature(&certificate, authority, hash))
        return fail(err, "cannot sign a certificate");
    der_add(out, DER_SEQUENCE, buffer_span(&certificate));
    return true;
}

static bool make_key(struct authority *authority, struct error *err)
{
    unsigned char point[POINT_BYTES];
    if (!p256_make_key(&authority->curve, &authority->key, point))
        return fail(err, "cannot make a key");
    buffer_add(&authority->public_key, P256_KEY_PREFIX.data, P256_KEY_PREFIX.size);
    buffer_add(&authority->public_key, point, sizeof point);
    return true;
}

struct authority *authority_new(const char *session_id, struct error *err)
{
    struct authority *authority = allocate(sizeof *authority);
    mbedtls_ecp_group_init(&authority->curve);
    mbedtls_mpi_init(&authority->key);
    authority->valid_from = time(NULL) - DAY;
    cleanup_arena struct arena arena = {0};
    add_name(&authority->name, arena_printf(&arena, "Weir session %s", session_id));
    if (make_key(authority, err) &&
        certify(authority, NULL, buffer_span(&authority->public_key), &authority->certificate, err))
        return authority;
    authority_free(authority);
    return NULL;
}

void authority_free(struct authority *authority)
{
    if (!authority)
        return;
    mbedtls_mpi_free(&authority->key); /* which wipes it */
    mbedtls_ecp_group_free(&authority->curve);
    buffer_free(&authority->public_key);
    buffer_free(&authority->name);
    buffer_free(&authority->certificate);
    free(authority);
}

struct span authority_certificate(const struct authority *authority)
{
    return buffer_span(&authority->certificate);
}

static bool is_on_curve(const struct authority *authority, struct span key)
{
    CLEANUP(mbedtls_ecp_point_free) mbedtls_ecp_point point;
    mbedtls_ecp_point_init(&point);
    return p256_read_key(&authority->curve, key, &point);
}

bool authority_issue(struct authority *authority, const char *host, struct span public_key,
                     struct buffer *out, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *normal = host_normalise(span_of(host), &arena);
    if (!normal || !string_equal(normal, host))
        return fail(err, "a certificate was asked for something that is no host");
    if (!is_on_curve(authority, public_key))
        return fail(err, "a certificate was asked for a key that is not on P-256");
    return certify(authority, host, public_key, out, err);
}
