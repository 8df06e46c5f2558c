#include "broker/network/certificates/trust.h"

#include "broker/config/certificates.h"
#include "broker/network/certificates/key_store.h"
#include "broker/view/network.h"
#include "common/file.h"
#include "common/text/base64.h"

enum {
    MAX_BUNDLE_BYTES = 2 << 20, /* ten times the usual; the trust files must fit in one message */
};

/* Takes the base64 of the next certificate. All else is skipped, so that a private key which
 * shares the file stays on the host. */
static bool next_certificate(struct span *pem, struct span *encoded)
{
    for (const char *begin; (begin = span_find(*pem, SPAN(CERTIFICATE_BEGIN)));) {
        const char *body = begin + strlen(CERTIFICATE_BEGIN);
        const char *dash = memchr(body, '-', span_end(*pem) - body) ?: span_end(*pem);
        *encoded = span_between(body, dash);
        *pem = span_between(dash, span_end(*pem));
        if (span_skip(pem, CERTIFICATE_END))
            return true;
    }
    return false;
}

static void add_certificates(struct buffer *out, struct span pem)
{
    for (struct span encoded; next_certificate(&pem, &encoded);) {
        buffer_add_string(out, CERTIFICATE_BEGIN);
        buffer_add(out, encoded.data, encoded.size);
        buffer_add_string(out, CERTIFICATE_END "\n");
    }
}

static void add_file(struct buffer *out, const char *path)
{
    cleanup_buffer struct buffer pem = {0};
    struct error err;
    if (file_read(AT_FDCWD, path, MAX_BUNDLE_BYTES, &pem, &err))
        add_certificates(out, buffer_span(&pem));
    else
        report("some root certificates are left out: %s", err.message);
}

static bool is_same_file(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && same_file(&a, &b);
}

void trust_add_roots(struct buffer *out, struct span extra)
{
    const char *bundle = host_root_bundle(), *chosen = getenv("SSL_CERT_FILE");
    if (bundle)
        add_file(out, bundle);
    if (chosen && *chosen && !(bundle && is_same_file(bundle, chosen)))
        add_file(out, chosen);
    add_certificates(out, extra);
}

static void add_key_store(struct buffer *out, struct span pem)
{
    struct key_store store = {0};
    for (struct span encoded; next_certificate(&pem, &encoded);) {
        cleanup_buffer struct buffer der = {0};
        if (base64_decode(&der, encoded))
            key_store_add(&store, buffer_span(&der));
    }
    key_store_finish(&store, out);
}

void trust_make_files(struct buffer files[TRUST_FILE_COUNT], struct span authority,
                      struct span extra, struct span roots)
{
    if (authority.size) {
        certificate_add_pem(&files[TRUST_AUTHORITY], authority);
        certificate_add_pem(&files[TRUST_BUNDLE], authority);
    }
    add_certificates(&files[TRUST_AUTHORITY], extra);
    buffer_add(&files[TRUST_BUNDLE], roots.data, roots.size);
    add_key_store(&files[TRUST_JAVA], buffer_span(&files[TRUST_BUNDLE]));
}
