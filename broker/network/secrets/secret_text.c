#include "broker/network/secrets/secret_text.h"

#include <ctype.h>
#include <jansson.h>
#include <malloc.h>
#include <sys/param.h>
#include <time.h>

#include "common/libraries.h"
#include "common/text/base64.h"
#include "common/text/text.h"

#define DIGITS "0123456789"
/* In the year 5138. A larger time must be in milliseconds. */
#define LATEST_SECONDS 1e11

static void wipe_and_free(void *memory)
{
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

void credential_free(struct credential *credential)
{
    wipe_and_free(credential->value);
    wipe_and_free(credential->key_id);
    wipe_and_free(credential->session);
    *credential = (struct credential){0};
}

bool credential_equal(const struct credential *a, const struct credential *b)
{
    return a->value && b->value && string_equal(a->value, b->value) &&
           string_equal(a->key_id, b->key_id) && string_equal(a->session, b->session);
}

static struct span trim(struct span text)
{
    span_skip(&text, BYTE_ORDER_MARK);
    while (text.size && isspace((unsigned char)text.data[0]))
        text = span_after(text, 1);
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

/* It goes into a header, so it must not be able to end one. */
static bool keep(char **kept, struct span text, struct error *err)
{
    if (text.size > MAX_VALUE_BYTES)
        return fail(err, "its value is longer than the limit of %d bytes", MAX_VALUE_BYTES);
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = text.data[i];
        if (c == '\n' || c == '\r')
            return fail(err, "its value has more than one line");
        if (c < ' ' || c > '~')
            return fail(err, "its value is not printable ASCII");
    }
    *kept = memcpy(allocate(text.size + 1), text.data, text.size);
    return true;
}

static struct span text_or_nothing(const char *text)
{
    return trim(span_of(text ? text : ""));
}

/* The first of `names`, which ends with NULL, that is a string in `object`. */
static struct span member(const json_t *object, const char *const *names)
{
    const char *text = NULL;
    while (!text && *names)
        text = json_string_value(json_object_get(object, *names++));
    return text_or_nothing(text);
}
#define MEMBER(object, ...) member(object, (const char *const[]){__VA_ARGS__, NULL})

/* RFC 3339. Returns -1 for anything else. */
static int64_t parse_date(const char *text)
{
    struct tm parts = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, DIGITS);
    if (!rest || !(rest = strptime(rest, "%z", &zone)) || *rest)
        return -1;
    return timegm(&parts) - zone.tm_gmtoff;
}

/* A count of seconds, or a date. Returns -1 for anything else. */
static int64_t seconds_in(const json_t *json)
{
    const char *text = json_string_value(json);
    if (text && (!*text || text[strspn(text, DIGITS)]))
        return parse_date(text);
    double number = text ? strtod(text, NULL) : json_is_number(json) ? json_number_value(json) : -1;
    if (number > LATEST_SECONDS)
        number /= 1000;
    return number < 0 ? -1 : (int64_t)MIN(number, LATEST_SECONDS);
}

/* Some tools write 0, or the year 1, for a token that does not expire. */
static void expire_by(struct credential *credential, int64_t time)
{
    if (time > 0 && (!credential->expires || time < credential->expires))
        credential->expires = time;
}

static void note_stated_expiry(struct credential *credential, const json_t *object, int64_t now)
{
    static const char *const names[] = {"expires_at", "expires_on", "expiry", "Expiration"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        expire_by(credential, seconds_in(json_object_get(object, names[i])));
    int64_t lifetime = seconds_in(json_object_get(object, "expires_in"));
    if (lifetime >= 0)
        expire_by(credential, now + lifetime);
}

static void note_web_token_expiry(struct credential *credential)
{
    const char *first = strchr(credential->value, '.');
    const char *second = first ? strchr(first + 1, '.') : NULL;
    cleanup_secret struct buffer claims = {0};
    if (!second || !starts_with(credential->value, "eyJ") ||
        !base64_decode(&claims, (struct span){first + 1, second - first - 1}))
        return;
    json_auto_t *object = json_loadb(buffer_string(&claims), claims.size, 0, NULL);
    expire_by(credential, seconds_in(json_object_get(object, "exp")));
}

static bool parse(struct credential *credential, struct span text, const struct aws_defaults *aws,
                  int64_t now, struct error *err)
{
    struct span value = text, key_id = text_or_nothing(aws ? aws->key_id : NULL),
                session = text_or_nothing(aws ? aws->session : NULL);
    json_auto_t *object = NULL;
    /* A password may start with a brace too. */
    if (text.size && text.data[0] == '{' && (object = json_loadb(text.data, text.size, 0, NULL))) {
        value = aws ? MEMBER(object, "SecretAccessKey")
                    : MEMBER(object, "access_token", "accessToken", "token");
        if (value.size == 0)
            return fail(err, "it gave JSON with no %s",
                        aws ? "\"SecretAccessKey\"" : "\"token\" or \"access_token\"");
        key_id = MEMBER(aws ? object : NULL, "AccessKeyId");
        session = MEMBER(aws ? object : NULL, "SessionToken");
        note_stated_expiry(credential, object, now);
    }
    if (value.size == 0)
        return fail(err, "its value is empty");
    if (aws && key_id.size == 0)
        return fail(err, "it has no key id; set AWS_ACCESS_KEY_ID for Weir, or give JSON with "
                         "\"AccessKeyId\"");
    if (!keep(&credential->value, value, err) || !keep(&credential->key_id, key_id, err) ||
        !keep(&credential->session, session, err))
        return false;
    note_web_token_expiry(credential);
    return true;
}

bool credential_parse(struct credential *credential, struct span text,
                      const struct aws_defaults *aws, int64_t now, struct error *err)
{
    *credential = (struct credential){0};
    json_set_alloc_funcs(allocate_for_library, wipe_and_free);
    bool parsed = parse(credential, trim(text), aws, now, err);
    json_set_alloc_funcs(allocate_for_library, free);
    if (!parsed)
        credential_free(credential);
    return parsed;
}
