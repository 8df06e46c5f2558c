#include "broker/config/certificates.h"

#include <mbedtls/x509_crt.h>

#include "broker/network/certificates/der.h"
#include "common/text/base64.h"

enum {
    MODULE_ERROR_MASK = 0x7F80, /* mbedTLS adds a lower layer's code to a module's */
};

/* Returns the length of the certificate that starts `der`, or 0. OpenSSL is what will use it, so
 * algorithms and extensions that mbedTLS lacks are no fault. */
static size_t certificate_size(struct span der)
{
    unsigned char *start = (unsigned char *)der.data, *content = start;
    size_t size;
    if (!der.size || mbedtls_asn1_get_tag(&content, start + der.size, &size,
                                          MBEDTLS_ASN1_CONSTRUCTED | MBEDTLS_ASN1_SEQUENCE) != 0)
        return 0;
    mbedtls_x509_crt certificate;
    mbedtls_x509_crt_init(&certificate);
    int error = -(-mbedtls_x509_crt_parse_der(&certificate, start, der.size) & MODULE_ERROR_MASK);
    bool sound = certificate.version || error == MBEDTLS_ERR_X509_UNKNOWN_SIG_ALG ||
                 error == MBEDTLS_ERR_PK_UNKNOWN_PK_ALG ||
                 error == MBEDTLS_ERR_PK_UNKNOWN_NAMED_CURVE ||
                 error == MBEDTLS_ERR_X509_FEATURE_UNAVAILABLE ||
                 error == MBEDTLS_ERR_X509_INVALID_EXTENSIONS;
    mbedtls_x509_crt_free(&certificate);
    return sound ? content - start + size : 0;
}

void certificate_add_pem(struct buffer *pem, struct span der)
{
    der_add_pem(pem, "CERTIFICATE", der);
}

static bool add_der(struct buffer *pem, struct span der)
{
    if (!der.size || certificate_size(der) != der.size)
        return false;
    certificate_add_pem(pem, der);
    return true;
}

static bool add_base64(struct buffer *pem, const char *start, const char *end)
{
    cleanup_buffer struct buffer der = {0};
    return base64_decode(&der, (struct span){start, end - start}) &&
           add_der(pem, buffer_span(&der));
}

static const char *advice_for(struct span file)
{
    if (file.size > 1 && (!memcmp(file.data, "\xFF\xFE", 2) || !memcmp(file.data, "\xFE\xFF", 2)))
        return "it is UTF-16 text; save it as UTF-8";
    if (span_has(file, "-----BEGIN PKCS7"))
        return "convert it with `openssl pkcs7 -print_certs`";
    if (span_has(file, "-----BEGIN TRUSTED"))
        return "convert it with `openssl x509`";
    return "it must be in DER, or in PEM with a line " CERTIFICATE_BEGIN;
}

bool certificates_add(struct buffer *pem, struct span file, struct error *err)
{
    if (span_has(file, "PRIVATE KEY-----"))
        return fail(err, "it holds a private key, which Weir does not need and the sandbox must "
                         "not see; keep only the certificates");
    if (add_der(pem, file))
        return true;
    size_t count = 0;
    for (const char *start; (start = span_find(file, SPAN(CERTIFICATE_BEGIN)));) {
        const char *stop = file.data + file.size;
        start += strlen(CERTIFICATE_BEGIN);
        const char *end = span_find(span_between(start, stop), SPAN(CERTIFICATE_END));
        count++;
        if (!end || !add_base64(pem, start, end))
            return fail(err, "its certificate number %zu is cut short or damaged; copy it again",
                        count);
        file = (struct span){end, stop - end};
    }
    return count || fail(err, "it holds no certificate: %s", advice_for(file));
}
