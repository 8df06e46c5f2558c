#include "net-gateway/upstream/roots.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdint.h>

#include "common/memory.h"

/* OpenSSL takes tens of milliseconds to parse a system's roots, so each is parsed only when a chain
 * names it. */
struct unparsed {
    VEC(struct span) roots; /* DER; `data` is NULL once it is in the store */
};

static void add_those_with(X509_STORE *store, struct unparsed *unparsed, struct span part)
{
    VEC_EACH (root, &unparsed->roots) {
        if (!root->data || !memmem(root->data, root->size, part.data, part.size))
            continue;
        const unsigned char *bytes = (const unsigned char *)root->data;
        X509 *certificate = d2i_X509_AUX(NULL, &bytes, root->size);
        if (certificate)
            X509_STORE_add_cert(store, certificate);
        X509_free(certificate);
        OPENSSL_free((char *)take_pointer(&root->data));
    }
}

static int find_by_subject(X509_LOOKUP *lookup, X509_LOOKUP_TYPE type, const X509_NAME *subject,
                           X509_OBJECT *found)
{
    X509_STORE *store = X509_LOOKUP_get_store(lookup);
    const unsigned char *name;
    size_t size;
    if (type != X509_LU_X509 || !X509_NAME_get0_der(subject, &name, &size))
        return 0;
    ERR_set_mark();
    add_those_with(store, X509_LOOKUP_get_method_data(lookup),
                   (struct span){(const char *)name, size});
    ERR_pop_to_mark();
    X509 *certificate = X509_OBJECT_get0_X509(
        X509_OBJECT_retrieve_by_subject(X509_STORE_get0_objects(store), type, subject));
    if (!certificate || !X509_OBJECT_set1_X509(found, certificate))
        return 0;
    X509_free(certificate); /* the caller takes a reference of its own */
    return 1;
}

static struct unparsed *split(struct span pem)
{
    struct unparsed *unparsed = allocate(sizeof *unparsed);
    BIO *text = BIO_new_mem_buf(pem.data, pem.size);
    for (size_t left = SIZE_MAX; text && BIO_ctrl_pending(text) < left;) {
        left = BIO_ctrl_pending(text);
        unsigned char *bytes;
        long size;
        if (PEM_bytes_read_bio(&bytes, &size, NULL, PEM_STRING_X509_TRUSTED, text, NULL, NULL))
            vec_push(&unparsed->roots, (struct span){(const char *)bytes, size});
    }
    BIO_free(text);
    ERR_clear_error();
    return unparsed;
}

X509_STORE *roots_new(struct span pem)
{
    static X509_LOOKUP_METHOD *method;
    if (!method && (method = X509_LOOKUP_meth_new("roots")))
        X509_LOOKUP_meth_set_get_by_subject(method, find_by_subject);
    X509_STORE *store = method ? X509_STORE_new() : NULL;
    X509_LOOKUP *lookup = store ? X509_STORE_add_lookup(store, method) : NULL;
    if (!lookup) {
        X509_STORE_free(store);
        return NULL;
    }
    X509_LOOKUP_set_method_data(lookup, split(pem));
    /* As libcurl does, so that `network.ca` can hold an intermediate. */
    X509_STORE_set_flags(store, X509_V_FLAG_TRUSTED_FIRST | X509_V_FLAG_PARTIAL_CHAIN);
    return store;
}
