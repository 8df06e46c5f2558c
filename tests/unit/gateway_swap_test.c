#include "net-gateway/secrets/basic.h"
#include "net-gateway/secrets/swap.h"
#include "tests/unit/check.h"

#define CLIENT_SIGNED(service, names)                                                    \
    "AWS4-HMAC-SHA256 Credential=FAKE_AWS/19700101/eu-west-1/" service "/aws4_request, " \
    "SignedHeaders=" names ", Signature=00"

static struct endpoint listed = {"*.test", 0}, elsewhere = {"other.example", 0};
static struct secret_rule rules[] = {
    {"ONE", "FAKE_1", {&listed, 1}, "x-api-key", "key"},
    {"TWO", "FAKE_12", {&listed, 1}, "", ""},
    {"FAR", "FAKE_FAR", {&elsewhere, 1}, "x-api-key", "key"},
    {"AWS", "FAKE_AWS", {&listed, 1}, "", "", .aws = true},
};
static const struct network_settings network = {.secrets = {rules, COUNT_OF(rules)}};

struct trial {
    struct arena arena;
    struct request request;
    struct secret_needs needs;
    struct scrubber *scrubber;
    const char *session;
    struct error err;
};

static void trial_free(struct trial *trial)
{
    arena_free(&trial->arena);
    free(trial->request.headers.items);
    scrubber_free(trial->scrubber);
}
#define cleanup_trial CLEANUP(trial_free)

/* `headers` are names and values in turn. The body is "hello". */
static struct trial trial_of(const char *method, const char *target, const char *const *headers)
{
    struct trial trial = {
        .request = {method, target, "aws.test", .framing = FRAMING_LENGTH, .length = 5},
        .session = "",
    };
    for (; *headers; headers += 2)
        vec_push(&trial.request.headers, (struct header){headers[0], headers[1]});
    return trial;
}
#define TRIAL(method, target, ...) trial_of(method, target, (const char *[]){__VA_ARGS__, NULL})

static bool find(struct trial *trial, const char *host)
{
    return swap_find(&trial->request, (struct endpoint){host, 443}, &network, &trial->needs,
                     &trial->arena, &trial->err);
}

static bool apply(struct trial *trial)
{
    struct secret_value items[] = {
        {0, true, "one/&FAKE_12", "", ""},
        {0, false, "replaced", "", ""},
        {1, true, "second", "", ""},
        {3, true, "made/up+secret", "MADEUPID", trial->session},
    };
    struct secret_values values = {items, COUNT_OF(items)};
    trial->scrubber = scrubber_new(values);
    return swap_apply(&trial->request, &network, trial->needs, values,
                      trial->needs.whole_body ? SPAN("hello") : SPAN(""), 1700000000,
                      trial->scrubber, &trial->arena, &trial->err);
}

static void swap(struct trial *trial, uint64_t secrets)
{
    CHECK_OK(find(trial, "aws.test") && apply(trial), trial->err);
    CHECK_INT(trial->needs.secrets, secrets);
}

static const char *header(const struct trial *trial, const char *name)
{
    return headers_get(&trial->request.headers, name);
}

static void check_header(const char *name, const char *value, uint64_t secrets, const char *sent)
{
    cleanup_trial struct trial trial = TRIAL("GET", "/", name, value);
    swap(&trial, secrets);
    CHECK_STRING(header(&trial, name), sent ? sent : value);
}

static void check_target(const char *target, uint64_t secrets, const char *sent)
{
    cleanup_trial struct trial trial = TRIAL("GET", target, NULL);
    swap(&trial, secrets);
    CHECK_STRING(trial.request.target, sent ? sent : target);
}

TEST(placeholders_are_swapped_in_authorization_and_values_are_not_read_again)
{
    check_header("Authorization", "Bearer FAKE_1", 1, "Bearer one/&FAKE_12");
    check_header("authorization", "a=FAKE_12,b=FAKE_1.", 3, "a=second,b=one/&FAKE_12.");
    check_header("Authorization", "Basic FAKE_12", 2, "Basic second");
}

TEST(a_header_takes_only_the_secret_that_names_it)
{
    check_header("X-API-Key", "FAKE_1", 1, "one/&FAKE_12");
    check_header("X-API-Key", "FAKE_FAR FAKE_AWS", 0, NULL);
    check_header("X-API-Key-2", "FAKE_1", 0, NULL);
    check_header("User-Agent", "FAKE_1 FAKE_12", 0, NULL);
    check_header("Authorization", "Bearer FAKE_FAR FAKE_AWS", 0, NULL);
}

TEST(another_host_gets_nothing)
{
    cleanup_trial struct trial trial = TRIAL("GET", "/?key=FAKE_1", "Authorization", "FAKE_1");
    CHECK_OK(find(&trial, "test.example"), trial.err);
    CHECK_INT(trial.needs.secrets, 0);
}

TEST(only_the_whole_value_of_the_named_parameter_is_swapped)
{
    check_target("/?a=1&key=FAKE_1&b", 1, "/?a=1&key=one%2F%26FAKE_12&b");
    check_target("/?k%65y=FAKE%5F1", 1, "/?k%65y=one%2F%26FAKE_12");
    check_target("/FAKE_1/key=FAKE_1?q=FAKE_1&akey=FAKE_1&q=key=FAKE_1&key=xFAKE_1", 0, NULL);
    check_target("/?=FAKE_12&key=FAKE_12&key=FAKE_FAR&key&", 0, NULL);
}

static void check_basic(const char *scheme, struct span credentials, struct span expected)
{
    cleanup_buffer struct buffer value = {0}, sent = {0};
    buffer_add_string(&value, scheme);
    base64_add(&value, credentials);
    cleanup_trial struct trial trial = TRIAL("GET", "/", "Authorization", value.data);
    swap(&trial, 2);
    CHECK(starts_with(header(&trial, "Authorization"), scheme));
    const char *encoded = basic_decode(header(&trial, "Authorization"), &sent);
    CHECK(encoded && span_equal(buffer_span(&sent), expected));
    CHECK_INT(strspn(scrub_string(trial.scrubber, encoded, &trial.arena), "*"), strlen(encoded));
}

TEST(basic_credentials_are_swapped_inside_their_encoding)
{
    check_basic("Basic ", SPAN("user:FAKE_12"), SPAN("user:second"));
    check_basic("bASIC  ", SPAN("FAKE_12:"), SPAN("second:"));
    check_basic("Basic ", SPAN("a\0:FAKE_12"), SPAN("a\0:second"));
    check_header("Authorization", "Basic OkZBS0VfMTI", 2, "Basic OnNlY29uZA==");
    check_header("Authorization", "Basic dTpw", 0, NULL);
    check_header("Authorization", "Basic OkZB=S0VfMTI", 0, NULL);
    check_header("X-API-Key", "Basic OkZBS0VfMQ==", 0, NULL);
}

TEST(a_flood_of_placeholders_is_refused)
{
    cleanup_buffer struct buffer value = {0};
    for (int i = 0; i < 129; i++)
        buffer_add_string(&value, "FAKE_1 ");
    cleanup_trial struct trial trial = TRIAL("GET", "/", "Authorization", value.data);
    CHECK(!find(&trial, "aws.test"));
    CHECK_INT(trial.err.code, 400);
}

TEST(a_secret_with_no_value_fails)
{
    cleanup_trial struct trial trial = TRIAL("GET", "/", "Authorization", "FAKE_FAR");
    CHECK_OK(find(&trial, "other.example"), trial.err);
    CHECK(!apply(&trial));
    CHECK_CONTAINS(trial.err.message, "FAR has no value");
}

/* botocore gives the same two signatures. */
TEST(a_request_is_signed_again_with_its_body_and_the_true_time)
{
    cleanup_trial struct trial trial = TRIAL(
        "POST", "/a%20b//c:d/?b=2&a-b=%2f&a=z&&a=%79&flag", "Content-Type", "text/plain;  x=1",
        "X-Amz-Meta-A", "2", "x-amz-meta-a", "1", "Accept-Encoding", "br", "User-Agent", "x",
        "X-Amz-Date", "19700101T000000Z", "X-Amz-Security-Token", "stale", "Authorization",
        CLIENT_SIGNED("sts", "accept-encoding;content-length;content-type;expect;host"));
    swap(&trial, 8);
    CHECK(trial.needs.whole_body && !header(&trial, "X-Amz-Security-Token"));
    CHECK_STRING(header(&trial, "X-Amz-Date"), "20231114T221320Z");
    CHECK_STRING(header(&trial, "Authorization"),
                 "AWS4-HMAC-SHA256 Credential=MADEUPID/20231114/eu-west-1/sts/aws4_request, "
                 "SignedHeaders=content-type;host;x-amz-date;x-amz-meta-a, "
                 "Signature=2d10fe413d2bebd67111009415f8b694ca59fba94c235c3f3b654fa3205594a9");
}

TEST(s3_keeps_its_path_and_the_hash_that_the_client_gave)
{
    cleanup_trial struct trial trial =
        TRIAL("PUT", "/a%20b//c:d?q=x+y", "X-Amz-Content-SHA256", "UNSIGNED-PAYLOAD",
              "Authorization", CLIENT_SIGNED("s3", "host"));
    trial.session = "to/k+en=";
    swap(&trial, 8);
    CHECK(!trial.needs.whole_body);
    CHECK_STRING(header(&trial, "X-Amz-Security-Token"), trial.session);
    CHECK_CONTAINS(header(&trial, "Authorization"),
                   "SignedHeaders=host;x-amz-content-sha256;x-amz-date;x-amz-security-token, "
                   "Signature=dc54bf1ce1d610b1564f5d0b730db42ad712651fe335e1d98e7f934b421da312");
    CHECK_STRING(scrub_string(trial.scrubber, "3a 74 6f 2f 6b 2b 65 6e 3d 0a", &trial.arena),
                 "3a *********************** 0a");
}

TEST(a_body_is_not_signed_unseen)
{
    cleanup_trial struct trial trial = TRIAL("PUT", "/", "X-Amz-Content-SHA256", "UNSIGNED-PAYLOAD",
                                             "Authorization", CLIENT_SIGNED("s3", "host"));
    CHECK_OK(find(&trial, "aws.test"), trial.err);
    headers_remove(&trial.request.headers, "X-Amz-Content-SHA256");
    CHECK(!apply(&trial));
    CHECK_INT(trial.err.code, 400);
}

TEST(signatures_with_other_keys_are_left_alone)
{
    check_header("Authorization", "AWS4-ECDSA-P256-SHA256 Credential=OTHER/1/s3/aws4_request", 0,
                 NULL);
    check_target("/?X-Amz-Credential=OTHER%2F20240101&X-Amz-Signature=00", 0, NULL);
}

TEST(signatures_that_cannot_be_made_again_are_refused)
{
    const struct {
        const char *target, *authorization, *hash;
        int status;
    } cases[] = {
        {"/", CLIENT_SIGNED("s3", "host"), "STREAMING-AWS4-HMAC-SHA256-PAYLOAD", 501},
        {"/", "AWS4-ECDSA-P256-SHA256 Credential=FAKE_AWS/1/s3/aws4_request", "", 501},
        {"/", "AWS FAKE_AWS:c2ln", "", 501},
        {"/?X-Amz-Credential=FAKE_AWS%2F20240101", "", "", 501},
        {"/?AWSAccessKeyId=FAKE_AWS", "", "", 501},
        {"/", "AWS4-HMAC-SHA256 Credential=FAKE_AWS/1/r, SignedHeaders=host", "", 400},
        {"/", CLIENT_SIGNED("s3", ""), "", 400},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cleanup_trial struct trial trial =
            TRIAL("PUT", cases[i].target, "Authorization", cases[i].authorization,
                  "X-Amz-Content-SHA256", cases[i].hash);
        CHECK(!find(&trial, "aws.test"));
        CHECK_INT(trial.err.code, cases[i].status);
        CHECK_CONTAINS(trial.err.message, cases[i].status == 501 ? "unsupported" : "cannot read");
    }
}
