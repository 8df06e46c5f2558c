#include "broker/network/certificates/key_store.h"

#include <mbedtls/md.h>
#include <stdio.h>
#include <time.h>

#include "broker/network/certificates/der.h"
#include "common/fault.h"

#define MAGIC 0xFEEDFEED
/* What the checksum covers before the file: the password in UTF-16, and a fixed phrase. */
#define CHECKSUM_PREFIX SPAN("\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite")

enum {
    VERSION = 2,
    TRUSTED_ENTRY = 2,
    SHA1_BYTES = 20,
    DEEPEST_NESTING = 16,
    MOST_EXTENSIONS = 32,
};

static bool is_well_formed(struct reader elements, int depth)
{
    for (int tag; (tag = der_peek(&elements)) >= 0;) {
        struct reader inner = der_enter(&elements, tag);
        if (tag & DER_CONSTRUCTED && (depth == 0 || !is_well_formed(inner, depth - 1)))
            return false;
    }
    return !elements.failed;
}

static bool is_usual_algorithm(struct span algorithm)
{
#define ELLIPTIC_CURVE "\x06\x07\x2A\x86\x48\xCE\x3D\x02\x01"
    const struct span usual[] = {
        SPAN("\x06\x09\x2A\x86\x48\x86\xF7\x0D\x01\x01\x01\x05\x00"),    /* RSA */
        SPAN(ELLIPTIC_CURVE "\x06\x08\x2A\x86\x48\xCE\x3D\x03\x01\x07"), /* P-256 */
        SPAN(ELLIPTIC_CURVE "\x06\x05\x2B\x81\x04\x00\x22"),             /* P-384 */
        SPAN(ELLIPTIC_CURVE "\x06\x05\x2B\x81\x04\x00\x23"),             /* P-521 */
        SPAN("\x06\x03\x2B\x65\x70"),                                    /* Ed25519 */
    };
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        if (span_equal(algorithm, usual[i]))
            return true;
    }
    return false;
}

static bool are_distinct(struct reader extensions)
{
    struct span seen[MOST_EXTENSIONS];
    for (size_t count = 0; extensions.rest.size; count++) {
        struct reader extension = der_enter(&extensions, DER_SEQUENCE);
        if (count == MOST_EXTENSIONS)
            return false;
        seen[count] = der_enter(&extension, DER_OID).rest;
        for (size_t i = 0; i < count; i++) {
            if (span_equal(seen[i], seen[count]))
                return false;
        }
    }
    return !extensions.failed;
}

static bool is_readable_statement(struct reader statement)
{
    if (der_peek(&statement) == DER_EXPLICIT)
        der_enter(&statement, DER_EXPLICIT); /* version */
    der_enter(&statement, DER_INTEGER);      /* serial number */
    der_enter(&statement, DER_SEQUENCE);     /* signature algorithm */
    struct reader issuer = der_enter(&statement, DER_SEQUENCE);
    der_enter(&statement, DER_SEQUENCE); /* validity */
    struct reader subject = der_enter(&statement, DER_SEQUENCE);
    struct reader key = der_enter(&statement, DER_SEQUENCE);
    if (!issuer.rest.size || !subject.rest.size ||
        !is_usual_algorithm(der_enter(&key, DER_SEQUENCE).rest))
        return false;
    if (der_peek(&statement) != DER_EXPLICIT + 3)
        return true;
    struct reader extensions = der_enter(&statement, DER_EXPLICIT + 3);
    return are_distinct(der_enter(&extensions, DER_SEQUENCE));
}

/* Looks only at the structure: parsing every root in full would take tens of milliseconds. */
static bool is_readable(struct span der)
{
    struct reader whole = {der}, certificate = der_enter(&whole, DER_SEQUENCE);
    struct reader statement = der_enter(&certificate, DER_SEQUENCE);
    der_enter(&certificate, DER_SEQUENCE); /* signature algorithm */
    der_enter(&certificate, DER_BITS);
    return reader_finished(&whole) && reader_finished(&certificate) &&
           is_well_formed(statement, DEEPEST_NESTING) && is_readable_statement(statement);
}

static void add_number(struct buffer *out, uint64_t number, int bytes)
{
    while (bytes--)
        buffer_add_char(out, (char)(number >> 8 * bytes));
}

static void add_counted(struct buffer *out, struct span bytes, int count_bytes)
{
    add_number(out, bytes.size, count_bytes);
    buffer_add(out, bytes.data, bytes.size);
}

void key_store_add(struct key_store *store, struct span der)
{
    if (!is_readable(der))
        return;
    char alias[32];
    snprintf(alias, sizeof alias, "root-%u", store->count++);
    add_number(&store->entries, TRUSTED_ENTRY, 4);
    add_counted(&store->entries, span_of(alias), 2);
    add_number(&store->entries, (uint64_t)time(NULL) * 1000, 8);
    add_counted(&store->entries, SPAN("X.509"), 2);
    add_counted(&store->entries, der, 4);
}

void key_store_finish(struct key_store *store, struct buffer *out)
{
    cleanup_buffer struct buffer summed = {0};
    buffer_add(&summed, CHECKSUM_PREFIX.data, CHECKSUM_PREFIX.size);
    add_number(&summed, MAGIC, 4);
    add_number(&summed, VERSION, 4);
    add_number(&summed, store->count, 4);
    buffer_add(&summed, store->entries.data, store->entries.size);
    buffer_free(&store->entries);

    unsigned char checksum[SHA1_BYTES];
    if (mbedtls_md(mbedtls_md_info_from_type(MBEDTLS_MD_SHA1), (const unsigned char *)summed.data,
                   summed.size, checksum) != 0)
        exit_out_of_memory();
    buffer_add(out, summed.data + CHECKSUM_PREFIX.size, summed.size - CHECKSUM_PREFIX.size);
    buffer_add(out, checksum, sizeof checksum);
}
