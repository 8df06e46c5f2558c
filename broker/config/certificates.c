#include "broker/config/certificates.h"

#include <ctype.h>
#include <mbedtls/base64.h>
#include <mbedtls/x509_crt.h>
#include <sys/param.h>

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

enum {
    BYTES_PER_LINE = 48,
    MODULE_ERROR_MASK = 0x7F80, /* mbedTLS adds a lower layer's code to a module's */
};

static const char *find(struct span text, const char *part)
{
    return text.size ? memmem(text.data, text.size, part, strlen(part)) : NULL;
}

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

static bool add_der(struct buffer *pem, struct span der)
{
    if (!der.size || certificate_size(der) != der.size)
        return false;
    buffer_add_string(pem, BEGIN "\n");
    for (size_t done = 0; done < der.size; done += BYTES_PER_LINE) {
        unsigned char line[2 * BYTES_PER_LINE];
        size_t size;
        mbedtls_base64_encode(line, sizeof line, &size, (const unsigned char *)der.data + done,
                              MIN(der.size - done, (size_t)BYTES_PER_LINE));
        buffer_printf(pem, "%.*s\n", (int)size, line);
    }
    buffer_add_string(pem, END "\n");
    return true;
}

static bool add_base64(struct buffer *pem, const char *start, const char *end)
{
    cleanup_buffer struct buffer digits = {0};
    for (; start < end; start++) {
        if (!isspace((unsigned char)*start))
            buffer_add_char(&digits, *start);
    }
    cleanup_free unsigned char *der = allocate(digits.size + 1);
    size_t size;
    return mbedtls_base64_decode(der, digits.size, &size,
                                 (const unsigned char *)buffer_string(&digits), digits.size) == 0 &&
           add_der(pem, (struct span){(const char *)der, size});
}

static const char *advice_for(struct span file)
{
    if (file.size > 1 && (!memcmp(file.data, "\xFF\xFE", 2) || !memcmp(file.data, "\xFE\xFF", 2)))
        return "it is UTF-16 text; save it as UTF-8";
    if (find(file, "-----BEGIN PKCS7"))
        return "convert it with `openssl pkcs7 -print_certs`";
    if (find(file, "-----BEGIN TRUSTED"))
        return "convert it with `openssl x509`";
    return "it must be in DER, or in PEM with a line " BEGIN;
}

bool certificates_add(struct buffer *pem, struct span file, struct error *err)
{
    if (find(file, "PRIVATE KEY-----"))
        return fail(err, "it holds a private key, which Weir does not need and the sandbox must "
                         "not see; keep only the certificates");
    if (add_der(pem, file))
        return true;
    size_t count = 0;
    for (const char *start; (start = find(file, BEGIN));) {
        const char *stop = file.data + file.size;
        start += strlen(BEGIN);
        const char *end = find((struct span){start, stop - start}, END);
        count++;
        if (!end || !add_base64(pem, start, end))
            return fail(err, "its certificate number %zu is cut short or damaged; copy it again",
                        count);
        file = (struct span){end, stop - end};
    }
    return count || fail(err, "it holds no certificate: %s", advice_for(file));
}
