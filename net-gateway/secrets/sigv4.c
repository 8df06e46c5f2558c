#include "net-gateway/secrets/sigv4.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <strings.h>

#include "common/fault.h"
#include "common/order.h"
#include "common/text/text.h"
#include "net-gateway/http/target.h"
#include "net-gateway/secrets/query.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define BODY_HASH "X-Amz-Content-SHA256"
#define SESSION_TOKEN "X-Amz-Security-Token"

enum {
    LONGEST_AUTHORIZATION = 8 << 10
};

/* These take an object's key as it is. */
static const char *const s3_services[] = {"s3", "s3express", "s3-object-lambda", "s3-outposts",
                                          NULL};
/* These may yet be changed, joined or split on their way. */
static const char *const never_signed[] = {"accept-encoding", "authorization", "cookie", NULL};

static bool is_presigned(const char *target, const char *placeholder)
{
    struct parameter parameter;
    for (const char *rest = strchrnul(target, '?'); parameter_next(&rest, &parameter);) {
        if (!span_is(parameter.name, "X-Amz-Credential") &&
            !span_is(parameter.name, "AWSAccessKeyId"))
            continue;
        cleanup_buffer struct buffer value = {0};
        percent_decode(&value, parameter.value);
        if (starts_with(buffer_string(&value), placeholder))
            return true;
    }
    return false;
}

/* What follows `name` among the comma-separated `fields`, or "". */
static char *field(const char *fields, const char *name, struct arena *arena)
{
    struct span value = SPAN("");
    for (const char *at = fields; *(at += strspn(at, ", \t"));) {
        size_t size = strcspn(at, ", \t");
        if (starts_with(at, name))
            value = (struct span){at + strlen(name), size - strlen(name)};
        at += size;
    }
    return arena_span(arena, value);
}

/* `scope` is "date/region/service/aws4_request". */
static bool read_scope(char *scope, struct sigv4_claim *claim)
{
    strsep(&scope, "/");
    claim->region = strsep(&scope, "/");
    claim->service = strsep(&scope, "/");
    return scope && string_equal(scope, "aws4_request") && *claim->service;
}

static bool read_authorization(const char *value, const char *placeholder,
                               struct sigv4_claim *claim, struct arena *arena, struct error *err)
{
    if (starts_with(value, "AWS4-ECDSA-"))
        return fail_http(err, 501,
                         "SigV4A signatures are unsupported; use a regional endpoint, which takes "
                         "SigV4");
    if (!starts_with(value, ALGORITHM " "))
        return fail_http(err, 501,
                         "this kind of AWS signature is unsupported; have the client use Signature "
                         "Version 4");
    char *credential = field(value, "Credential=", arena);
    const char *names = text_recased(arena, field(value, "SignedHeaders=", arena), tolower);
    size_t id_size = strlen(placeholder);
    if (strlen(value) > LONGEST_AUTHORIZATION || !*names || !starts_with(credential, placeholder) ||
        credential[id_size] != '/' || !read_scope(credential + id_size + 1, claim))
        return fail_http(err, 400,
                         "cannot read the AWS signature: Authorization needs SignedHeaders and "
                         "Credential=KEY/DATE/REGION/SERVICE/aws4_request, within %d bytes",
                         LONGEST_AUTHORIZATION);
    claim->signed_headers = arena_printf(arena, ";%s;", names);
    return true;
}

bool sigv4_read(const struct request *request, const char *placeholder, struct sigv4_claim *claim,
                struct arena *arena, struct error *err)
{
    *claim = (struct sigv4_claim){0};
    if (is_presigned(request->target, placeholder))
        return fail_http(err, 501,
                         "URLs presigned with the placeholder for an AWS key are unsupported; have "
                         "the client sign the request in its Authorization header");
    const char *value = headers_get(&request->headers, "Authorization");
    if (!value || !starts_with(value, "AWS") || !strstr(value, placeholder))
        return true;
    if (!read_authorization(value, placeholder, claim, arena, err))
        return false;

    const char *hash = headers_get(&request->headers, BODY_HASH);
    if (hash && starts_with(hash, "STREAMING-AWS4-"))
        return fail_http(err, 501,
                         "AWS bodies that are signed chunk by chunk are unsupported; turn off the "
                         "client's chunked encoding or its payload signing");
    claim->needs_body = !hash && request->framing != FRAMING_NONE &&
                        (request->framing != FRAMING_LENGTH || request->length > 0);
    return true;
}

/* Appends `text`, which is percent-encoded in any way, in the one way that AWS signs. */
static void add_recoded(struct buffer *out, struct span text)
{
    cleanup_buffer struct buffer decoded = {0};
    percent_decode(&decoded, text);
    percent_encode(out, buffer_span(&decoded), "");
}

/* S3 signs each segment encoded once. The rest drop empty segments, and encode a second time. */
static void add_path(struct buffer *out, const char *target, bool s3)
{
    for (const char *at = target; *at && *at != '?';) {
        struct span segment = {at, strcspn(at, "/?")};
        if (segment.size == 0) {
            buffer_add_char(out, '/');
            at += s3 ? 1 : strspn(at, "/");
        } else if (s3) {
            add_recoded(out, segment);
        } else {
            percent_encode(out, segment, "");
        }
        at += segment.size;
    }
}

static const char *canonical_query_part(struct span part, struct arena *arena)
{
    char *spaced = arena_span(arena, part);
    for (char *plus = spaced; (plus = strchr(plus, '+'));)
        *plus = ' ';
    cleanup_buffer struct buffer recoded = {0};
    add_recoded(&recoded, span_of(spaced));
    return arena_span(arena, buffer_span(&recoded));
}

/* A parameter or a header. Those of one name are sorted by `order`, and then by value. */
struct named_value {
    const char *name;
    const char *value;
    size_t order;
};

static int compare_entries(const void *left, const void *right)
{
    const struct named_value *a = left, *b = right;
    int by_name = strcmp(a->name, b->name);
    int by_order = ORDER(a->order, b->order);
    return by_name ? by_name : by_order ? by_order : strcmp(a->value, b->value);
}

static void add_query(struct buffer *out, const char *target)
{
    cleanup_arena struct arena arena = {0};
    cleanup_vec VEC(struct named_value) entries = {0};
    struct parameter parameter;
    for (const char *rest = strchrnul(target, '?'); parameter_next(&rest, &parameter);) {
        if (parameter.name.data != rest)
            vec_push(&entries, (struct named_value){canonical_query_part(parameter.name, &arena),
                                                    canonical_query_part(parameter.value, &arena)});
    }
    if (entries.count)
        qsort(entries.items, entries.count, sizeof *entries.items, compare_entries);
    VEC_EACH (entry, &entries)
        buffer_printf(out, "%s%s=%s", entry == entries.items ? "" : "&", entry->name, entry->value);
}

static void add_single_spaced(struct buffer *out, const char *value)
{
    while (*value) {
        size_t word = strcspn(value, " \t");
        buffer_add(out, value, word);
        value += word + strspn(value + word, " \t");
        if (*value)
            buffer_add_char(out, ' ');
    }
}

static bool is_signed(const char *name, const struct sigv4_claim *claim, struct arena *arena)
{
    return starts_with(name, "x-amz-") ||
           (!string_is_among(name, never_signed) &&
            strstr(claim->signed_headers, arena_printf(arena, ";%s;", name)));
}

/* Appends a line for each signed header to `out`, and their list to `names`. */
static void add_headers(struct buffer *out, struct buffer *names, const struct request *request,
                        const struct sigv4_claim *claim)
{
    cleanup_arena struct arena arena = {0};
    struct named_value *entries = arena_new(&arena, struct named_value, request->headers.count + 1);
    size_t count = 0;
    entries[count++] = (struct named_value){"host", request->authority};
    VEC_EACH (header, &request->headers) {
        const char *name = text_recased(&arena, header->name, tolower);
        if (is_signed(name, claim, &arena))
            entries[count++] =
                (struct named_value){name, header->value, header - request->headers.items};
    }
    qsort(entries, count, sizeof *entries, compare_entries);

    for (size_t i = 0; i < count; i++) {
        if (i && string_equal(entries[i].name, entries[i - 1].name)) {
            buffer_add_char(out, ',');
        } else {
            buffer_printf(out, "%s%s:", i ? "\n" : "", entries[i].name);
            buffer_printf(names, "%s%s", i ? ";" : "", entries[i].name);
        }
        add_single_spaced(out, entries[i].value);
    }
    buffer_add_char(out, '\n');
}

static void add_hash(struct buffer *out, struct span bytes)
{
    unsigned char hash[SHA256_DIGEST_LENGTH];
    if (!SHA256((const unsigned char *)bytes.data, bytes.size, hash))
        exit_out_of_memory();
    text_add_hex(out, hash, sizeof hash);
}

static void add_canonical_request(struct buffer *out, struct buffer *names,
                                  const struct request *request, const struct sigv4_claim *claim,
                                  struct span body)
{
    buffer_printf(out, "%s\n", request->method);
    add_path(out, request->target, string_is_among(claim->service, s3_services));
    buffer_add_char(out, '\n');
    add_query(out, request->target);
    buffer_add_char(out, '\n');
    add_headers(out, names, request, claim);
    buffer_printf(out, "\n%s\n", buffer_string(names));
    const char *hash = headers_get(&request->headers, BODY_HASH);
    if (hash)
        buffer_add_string(out, hash);
    else
        add_hash(out, body);
}

/* Replaces `key` with its HMAC of `text`. */
static void chain(struct buffer *key, const char *text)
{
    unsigned char mac[SHA256_DIGEST_LENGTH];
    if (!HMAC(EVP_sha256(), key->data, key->size, (const unsigned char *)text, strlen(text), mac,
              NULL))
        exit_out_of_memory();
    explicit_bzero(key->data, key->size);
    buffer_resize(key, 0);
    buffer_add(key, mac, sizeof mac);
    explicit_bzero(mac, sizeof mac);
}

static const char *format_time(time_t now, struct arena *arena)
{
    char text[32] = "";
    strftime(text, sizeof text, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &(struct tm){0}));
    return arena_string(arena, text);
}

/* When S3 rejects a signature, it sends back the canonical request as "50 55 54 ...". */
static void scrub_spaced_hex(struct scrubber *scrubber, const char *text)
{
    cleanup_buffer struct buffer hex = {0};
    for (; *text; text++) {
        text_add_hex(&hex, text, 1);
        if (text[1])
            buffer_add_char(&hex, ' ');
    }
    scrubber_add(scrubber, buffer_span(&hex));
}

void sigv4_sign(struct request *request, const struct sigv4_claim *claim,
                const struct secret_value *secret, struct span body, time_t now,
                struct scrubber *scrubber, struct arena *arena)
{
    const char *moment = format_time(now, arena), *day = arena_printf(arena, "%.8s", moment);
    const char *scope =
        arena_printf(arena, "%s/%s/%s/aws4_request", day, claim->region, claim->service);
    headers_remove(&request->headers, "Date");
    headers_set(&request->headers, "X-Amz-Date", moment);
    headers_remove(&request->headers, SESSION_TOKEN);
    if (*secret->session)
        headers_set(&request->headers, SESSION_TOKEN, arena_string(arena, secret->session));

    cleanup_buffer struct buffer canonical = {0}, names = {0}, to_sign = {0};
    add_canonical_request(&canonical, &names, request, claim, body);
    buffer_printf(&to_sign, ALGORITHM "\n%s\n%s\n", moment, scope);
    add_hash(&to_sign, buffer_span(&canonical));

    cleanup_secret struct buffer key = {0};
    cleanup_buffer struct buffer signature = {0};
    buffer_printf(&key, "AWS4%s", secret->value);
    const char *steps[] = {day, claim->region, claim->service, "aws4_request", to_sign.data};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        chain(&key, steps[i]);
    text_add_hex(&signature, key.data, key.size);

    headers_set(&request->headers, "Authorization",
                arena_printf(arena, ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                             secret->key_id, scope, names.data, signature.data));
    scrubber_add(scrubber, buffer_span(&signature));
    scrub_spaced_hex(scrubber, secret->session);
}
