/* OpenSSL checks what the broker has encoded. */
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "broker/network/certificates/authority.h"
#include "broker/network/certificates/der.h"
#include "broker/network/certificates/key_store.h"
#include "broker/network/certificates/trust.h"
#include "common/text/base64.h"
#include "tests/unit/check.h"

struct fixture {
    struct authority *authority;
    struct buffer key;
};

static void add_public_key(struct buffer *out, const char *curve)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", curve);
    unsigned char *room = (unsigned char *)buffer_reserve(out, 256);
    buffer_resize(out, i2d_PUBKEY(key, &room));
    EVP_PKEY_free(key);
}

static struct fixture fixture_start(void)
{
    struct error err;
    struct fixture fixture = {authority_new("0123456789abcdef", &err)};
    CHECK_OK(fixture.authority, err);
    add_public_key(&fixture.key, "P-256");
    return fixture;
}

static void fixture_free(struct fixture *fixture)
{
    authority_free(fixture->authority);
    buffer_free(&fixture->key);
}
#define cleanup_fixture CLEANUP(fixture_free)

static X509 *parse(struct span der)
{
    const unsigned char *at = (const unsigned char *)der.data;
    X509 *certificate = d2i_X509(NULL, &at, der.size);
    CHECK(certificate && (const char *)at == der.data + der.size);
    return certificate;
}

static X509 *issue(const struct fixture *fixture, const char *host)
{
    cleanup_buffer struct buffer der = {0};
    struct error err;
    CHECK_OK(authority_issue(fixture->authority, host, buffer_span(&fixture->key), &der, &err),
             err);
    return parse(buffer_span(&der));
}

/* Frees `leaf`, and returns OpenSSL's verdict. */
static int verify(const struct authority *authority, X509 *leaf, const char *host)
{
    X509 *root = parse(authority_certificate(authority));
    X509_STORE *store = X509_STORE_new();
    X509_STORE_add_cert(store, root);
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    X509_STORE_CTX_init(context, store, leaf, NULL);
    X509_STORE_CTX_set_purpose(context, X509_PURPOSE_SSL_SERVER);
    X509_VERIFY_PARAM *wanted = X509_STORE_CTX_get0_param(context);
    X509_VERIFY_PARAM_set_flags(wanted, X509_V_FLAG_X509_STRICT | X509_V_FLAG_CHECK_SS_SIGNATURE);
    X509_VERIFY_PARAM_set_hostflags(wanted, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    if (!X509_VERIFY_PARAM_set1_ip_asc(wanted, host))
        X509_VERIFY_PARAM_set1_host(wanted, host, 0);
    X509_verify_cert(context);
    int verdict = X509_STORE_CTX_get_error(context);
    X509_STORE_CTX_free(context);
    X509_STORE_free(store);
    X509_free(root);
    X509_free(leaf);
    return verdict;
}

TEST(a_leaf_passes_strict_checks_for_its_own_host_only)
{
    cleanup_fixture struct fixture fixture = fixture_start();
    cleanup_fixture struct fixture other = fixture_start();
    static const char *const hosts[] = {"api.test", "a_b.test", "192.0.2.1", "2001:db8::1"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        const char *host = hosts[i], *next = hosts[(i + 1) % COUNT_OF(hosts)];
        CHECK_INT(verify(fixture.authority, issue(&fixture, host), host), X509_V_OK);
        CHECK(verify(fixture.authority, issue(&fixture, host), next) != X509_V_OK);
        CHECK(verify(other.authority, issue(&fixture, host), host) != X509_V_OK);
    }
}

TEST(names_of_every_length_can_be_certified)
{
    cleanup_fixture struct fixture fixture = fixture_start();
    char host[254] = "";
    for (size_t size = 1; size < sizeof host; size++) {
        host[size - 1] = size % 50 ? 'a' : '.';
        if (size % 50)
            CHECK_INT(verify(fixture.authority, issue(&fixture, host), host), X509_V_OK);
    }
}

TEST(a_leaf_has_what_picky_clients_ask_for)
{
    cleanup_fixture struct fixture fixture = fixture_start();
    X509 *leaf = issue(&fixture, "api.test"), *again = issue(&fixture, "api.test");
    int days, seconds, parameter;
    ASN1_TIME_diff(&days, &seconds, X509_get0_notBefore(leaf), X509_get0_notAfter(leaf));
    CHECK(days > 300 && days < 398);
    ASN1_TIME_diff(&days, &seconds, X509_get0_notBefore(leaf), NULL);
    CHECK_INT(days, 1);
    X509_ALGOR_get0(NULL, &parameter, NULL, X509_get0_tbs_sigalg(leaf));
    CHECK_INT(parameter, V_ASN1_UNDEF);
    CHECK(X509_get0_subject_key_id(leaf) && X509_get0_authority_key_id(leaf));
    CHECK_INT(X509_get_key_usage(leaf), KU_DIGITAL_SIGNATURE);
    CHECK_INT(X509_get_extended_key_usage(leaf), XKU_SSL_SERVER);
    CHECK_INT(X509_check_ca(leaf), 0);
    CHECK(ASN1_INTEGER_cmp(X509_get0_serialNumber(leaf), X509_get0_serialNumber(again)) != 0);
    X509_free(leaf);
    X509_free(again);
}

static bool is_issued(const struct fixture *fixture, const char *host, struct span key)
{
    cleanup_buffer struct buffer der = {0};
    struct error err;
    bool issued = authority_issue(fixture->authority, host, key, &der, &err);
    CHECK(issued == (der.size > 0));
    return issued;
}

TEST(nothing_is_signed_for_a_bad_host_or_key)
{
    cleanup_fixture struct fixture fixture = fixture_start();
    struct span key = buffer_span(&fixture.key);
    static const char *const hosts[] = {"", "*.test", "Api.test", "a b", "a.test.", "127.1"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        CHECK(!is_issued(&fixture, hosts[i], key));
    for (size_t i = 0; i < key.size; i++) {
        CHECK(!is_issued(&fixture, "api.test", (struct span){key.data, i}));
        fixture.key.data[i] ^= 1;
        CHECK(!is_issued(&fixture, "api.test", key));
        fixture.key.data[i] ^= 1;
    }
    cleanup_buffer struct buffer larger = {0};
    add_public_key(&larger, "P-384");
    CHECK(!is_issued(&fixture, "api.test", buffer_span(&larger)));
}

static uint32_t entries_in(struct span store)
{
    const unsigned char *count = (const unsigned char *)store.data + 8;
    return count[0] << 24 | count[1] << 16 | count[2] << 8 | count[3];
}

TEST(the_trust_files_hold_certificates_and_nothing_else)
{
    cleanup_fixture struct fixture own = fixture_start();
    cleanup_fixture struct fixture company = fixture_start();
    cleanup_buffer struct buffer extra = {0};
    buffer_add_string(&extra, "-----BEGIN PRIVATE KEY-----\nHIDDEN\n-----END PRIVATE KEY-----\n"
                              "-----BEGIN CERTIFICATE-----\nCUTSHORT\n"
                              "-----BEGIN CERTIFICATE-----\r\n");
    base64_add(&extra, authority_certificate(company.authority));
    buffer_add_string(&extra, "\r\n-----END CERTIFICATE-----");

    cleanup_buffer struct buffer roots = {0};
    trust_add_roots(&roots, buffer_span(&extra));
    struct buffer files[TRUST_FILE_COUNT] = {0};
    trust_make_files(files, authority_certificate(own.authority), buffer_span(&extra),
                     buffer_span(&roots));
    int counts[TRUST_JAVA];
    for (int i = 0; i < TRUST_JAVA; i++) {
        CHECK(!strstr(files[i].data, "HIDDEN") && !strstr(files[i].data, "CUTSHORT"));
        BIO *text = BIO_new_mem_buf(files[i].data, files[i].size);
        STACK_OF(X509_INFO) *all = PEM_X509_INFO_read_bio(text, NULL, NULL, NULL);
        counts[i] = sk_X509_INFO_num(all);
        sk_X509_INFO_pop_free(all, X509_INFO_free);
        BIO_free(text);
    }
    CHECK_INT(counts[TRUST_AUTHORITY], 2);
    CHECK(counts[TRUST_BUNDLE] >= 2);
    CHECK_INT(entries_in(buffer_span(&files[TRUST_JAVA])), counts[TRUST_BUNDLE]);
    for (int i = 0; i < TRUST_FILE_COUNT; i++)
        buffer_free(&files[i]);
}

static uint32_t entries_for(struct span der)
{
    struct key_store store = {0};
    cleanup_buffer struct buffer file = {0};
    key_store_add(&store, der);
    key_store_finish(&store, &file);
    return entries_in(buffer_span(&file));
}

/* With the last byte of the first `bytes` in it changed. */
static uint32_t entries_with_change(struct span der, struct span bytes, char last)
{
    cleanup_arena struct arena arena = {0};
    char *copy = arena_span(&arena, der), *found = memmem(copy, der.size, bytes.data, bytes.size);
    CHECK(found);
    found[bytes.size - 1] = last;
    return entries_for((struct span){copy, der.size});
}

TEST(the_key_store_leaves_out_what_java_would_stumble_on)
{
    cleanup_fixture struct fixture fixture = fixture_start();
    struct span der = authority_certificate(fixture.authority);
    CHECK_INT(entries_for(der), 1);
    for (size_t size = 0; size < der.size; size++)
        CHECK_INT(entries_for((struct span){der.data, size}), 0);
    CHECK_INT(entries_for((struct span){der.data, der.size + 1}), 0);
    CHECK_INT(entries_with_change(der, SPAN("\xCE\x3D\x03\x01\x07"), 99), 0); /* an odd curve */
    CHECK_INT(entries_with_change(der, SPAN("\x06\x03\x55\x1D\x0F"), 19),
              0); /* an extension twice */
    CHECK_INT(entries_with_change(der, SPAN("\x55\x04\x0A\x0C\x04"), 9), 0); /* a wrong length */
}

TEST(integers_are_positive_and_as_short_as_can_be)
{
    cleanup_buffer struct buffer out = {0};
    der_add_unsigned(&out, SPAN("\0\0\x7F"));
    der_add_unsigned(&out, SPAN("\0\0\x80"));
    der_add_unsigned(&out, SPAN("\0\0"));
    CHECK(span_equal(buffer_span(&out), SPAN("\2\1\x7F\2\2\0\x80\2\1\0")));
}

TEST(base64_agrees_with_openssl_both_ways)
{
    uint64_t seed = 1;
    unsigned char bytes[40], expected[60];
    for (size_t size = 0; size < sizeof bytes; size++) {
        bytes[size] = check_random(&seed, 256);
        cleanup_buffer struct buffer text = {0};
        cleanup_buffer struct buffer back = {0};
        base64_add(&text, (struct span){(char *)bytes, size});
        EVP_EncodeBlock(expected, bytes, size);
        CHECK_STRING(buffer_string(&text), (char *)expected);
        CHECK(base64_decode(&back, buffer_span(&text)));
        CHECK(span_equal(buffer_span(&back), (struct span){(char *)bytes, size}));
    }
    cleanup_buffer struct buffer out = {0};
    CHECK(base64_decode(&out, SPAN("-_\r\n8")));
    CHECK_STRING(out.data, "\xFB\xFF");
    CHECK(!base64_decode(&out, SPAN("A")) && !base64_decode(&out, SPAN("AA=A")) &&
          !base64_decode(&out, SPAN("AA.A")));
}
