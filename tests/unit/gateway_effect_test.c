#define ZLIB_CONST
#include <zlib.h>

#include "net-gateway/http/coding.h"
#include "net-gateway/inspect/effect.h"
#include "net-gateway/inspect/push.h"
#include "tests/unit/check.h"

#define NO_ID "0000000000000000000000000000000000000000"
#define ID "1234567890abcdef1234567890ABCDEF12345678"
#define LONG_ID ID "123456789012345678901234"
#define UPDATE ID " " ID " "
#define CERTIFICATE "push-cert|atomic", "certificate version 0.1\n", "pusher a\n", "\n"
#define SIGNATURE "-----BEGIN SSH SIGNATURE-----\n", "\n", "abc\n", "-----END SSH SIGNATURE-----\n"
#define FIELD(name, value) \
    "--b\r\nContent-Disposition: form-data; name=\"" name "\"\r\n\r\n" value "\r\n"

enum {
    GZIP = 16 + MAX_WBITS
};

static struct arena arena;
static struct effect effect;

struct sample {
    const char *method;
    const char *host;
    const char *path;
    struct header header;
};

static const struct sample push = {"POST", "a.test", "/r.git/git-receive-pack", {"Accept", "*/*"}};
static const struct sample json_put = {"PUT", "a.test", "/a", {"content-type", "application/json"}};
static const struct sample form_post = {
    "POST", "a.test", "/", {"Content-Type", "multipart/form-data; boundary=b"}};

/* The effect's name, or "wait". */
static const char *find(struct sample sample, struct span body, enum body_extent extent)
{
    struct request request = {sample.method, .headers = {&sample.header, !!sample.header.name}};
    struct target target = {sample.path, ""};
    bool known = effect_find(&request, sample.host, &target, body, extent, &effect, &arena);
    return known ? effect.name : "wait";
}

/* The refs of a push, each followed by a space, or "unknown". */
static const char *refs_of(struct sample sample, struct span body, enum body_extent extent)
{
    CHECK_STRING(find(sample, body, extent), "git:push");
    const char *refs = effect.refs_unknown ? "unknown" : "";
    for (size_t i = 0; i < effect.refs.count; i++)
        refs = arena_printf(&arena, "%s%s ", refs, effect.refs.items[i]);
    return refs;
}

/* Packets and a flush. A | stands for NUL. */
static struct span packets(const char *const *lines)
{
    cleanup_buffer struct buffer body = {0};
    for (; *lines; lines++)
        buffer_printf(&body, "%04zx%s", strlen(*lines) + 4, *lines);
    buffer_add_string(&body, "0000");
    for (char *bar = body.data; (bar = strchr(bar, '|'));)
        *bar++ = '\0';
    return (struct span){arena_span(&arena, buffer_span(&body)), body.size};
}
#define PACKETS(...) packets((const char *const[]){__VA_ARGS__, NULL})
#define REFS(...) refs_of(push, PACKETS(__VA_ARGS__), BODY_WHOLE)

static struct span compressed(struct span bytes, int window)
{
    z_stream stream = {.next_in = (const Bytef *)bytes.data, .avail_in = bytes.size};
    CHECK_INT(deflateInit2(&stream, 1, Z_DEFLATED, window, 8, Z_DEFAULT_STRATEGY), Z_OK);
    stream.avail_out = deflateBound(&stream, bytes.size);
    char *out = arena_new(&arena, char, stream.avail_out + 1);
    stream.next_out = (Bytef *)out;
    CHECK_INT(deflate(&stream, Z_FINISH), Z_STREAM_END);
    deflateEnd(&stream);
    return (struct span){out, stream.total_out};
}

static void check_undo(const char *coding, struct span body, size_t limit, enum decoded expected,
                       const char *text)
{
    cleanup_buffer struct buffer out = {0};
    struct headers headers = {&(struct header){"content-encoding", coding}, 1};
    CHECK_INT(coding_undo(&headers, body, limit, &out), expected);
    CHECK_STRING(buffer_string(&out), text);
}

TEST(gzip_and_both_kinds_of_deflate_are_undone)
{
    check_undo("identity", SPAN("hello"), 9, DECODED_AS_IS, "");
    check_undo("GZIP", compressed(SPAN("hello"), GZIP), 5, DECODED_WHOLE, "hello");
    check_undo("deflate", compressed(SPAN("hello"), MAX_WBITS), 9, DECODED_WHOLE, "hello");
    check_undo("deflate", compressed(SPAN("hello"), -MAX_WBITS), 9, DECODED_WHOLE, "hello");
    EACH_STRING (coding, "br", "gzip, gzip")
        check_undo(coding, compressed(SPAN("hello"), GZIP), 9, DECODED_NOTHING, "");
}

TEST(a_body_is_whole_only_if_all_of_it_was_decoded)
{
    struct span member = compressed(SPAN("hello"), GZIP);
    check_undo("gzip", member, 4, DECODED_PART, "hell");
    check_undo("gzip", (struct span){member.data, member.size - 1}, 9, DECODED_PART, "hello");

    cleanup_buffer struct buffer body = {0};
    buffer_add(&body, member.data, member.size);
    buffer_add(&body, member.data, member.size);
    check_undo("gzip", buffer_span(&body), 99, DECODED_WHOLE, "hellohello");
    buffer_add_string(&body, "more");
    check_undo("gzip", buffer_span(&body), 99, DECODED_NOTHING, "");
}

TEST(ordinary_requests_never_wait_for_their_body)
{
    static const struct sample samples[] = {
        {"GET", "a.test", "/r.git/git-receive-pack"},
        {"POST", "a.test", "/r.git/git-upload-pack"},
        {"POST", "a.test", "/git-receive-pack/issues"},
        {"POST", "a.test", "/git-receive-packer"},
        {"POST", "a.test", "/v1/messages", {"Content-Type", "application/json"}},
        {"PUT", "a.test", "/a", {"Content-Type", "application/octet-stream"}},
        {"GET", "registry.npmjs.org", "/a", {"npm-command", "publish"}},
        {"PUT", "registry.npmjs.org", "/-/package/a/dist-tags/next"},
        {"POST", "registry.npmjs.org", "/-/npm/v1/security/advisories/bulk"},
        {"POST", "upload.pypi.org", "/_/oidc/mint-token"},
        {"PUT", "crates.io", "/api/v1/crates/new/owners"},
    };
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        CHECK_STRING(find(samples[i], SPAN(""), BODY_GROWING), "");
}

TEST(a_push_is_known_in_each_spelling_that_a_server_may_take)
{
    struct span body = PACKETS(UPDATE "refs/heads/main");
    EACH_STRING (path, "/git-receive-pack", "/r/Git-Receive-Pack", "/r/git-receive-pack/",
                 "/r/git-receive-pack;a", "/r/git-receive-pack\n",
                 "/git-receive-pack/git-receive-pack")
        CHECK_STRING(find((struct sample){"POST", "a.test", path}, body, BODY_WHOLE), "git:push");
    struct sample typed = {
        "POST", "a.test", "/r", {"Content-Type", "application/x-git-receive-pack-request"}};
    CHECK_STRING(find(typed, body, BODY_WHOLE), "git:push");
}

TEST(only_the_exact_probe_is_no_push)
{
    CHECK_STRING(find(push, SPAN("0000"), BODY_WHOLE), "");
    CHECK_STRING(find(push, SPAN("0000"), BODY_GROWING), "wait");
    CHECK_STRING(find(push, SPAN("0000"), BODY_CUT), "git:push");
    CHECK_STRING(find(push, SPAN("0000PACK"), BODY_WHOLE), "git:push");
}

TEST(every_kind_of_command_gives_its_ref)
{
    CHECK_STRING(REFS("shallow " ID "\n", NO_ID " " ID " refs/heads/a| report-status refs/heads/x",
                      ID " " NO_ID " refs/tags/v1.0\n", UPDATE "refs/for/caf\xc3\xa9%topic=b"),
                 "refs/heads/a refs/tags/v1.0 refs/for/caf\xc3\xa9%topic=b ");
    CHECK_STRING(REFS(LONG_ID " " LONG_ID " refs/heads/a|object-format=sha256"), "refs/heads/a ");
    CHECK_STRING(REFS(CERTIFICATE, UPDATE "refs/heads/a\n", UPDATE "refs/heads/b\n", SIGNATURE,
                      "push-cert-end\n"),
                 "refs/heads/a refs/heads/b ");
}

TEST(commands_that_servers_could_read_differently_leave_the_refs_unknown)
{
    EACH_STRING (line, "", "hello", ID " refs/heads/a", ID "0 " ID " refs/heads/a", "shallow x",
                 UPDATE "main", UPDATE "refs/heads//main", UPDATE "refs/heads/main/",
                 UPDATE "refs/tags/../heads/main", UPDATE "refs/heads/main ",
                 UPDATE "refs/heads/main\r\n", UPDATE "refs/heads/main\n|")
        CHECK_STRING(REFS(UPDATE "refs/heads/a", line), "unknown");
    EACH_STRING (body, "", "0001", "0003", "+000", "ffff", "PACK")
        CHECK_STRING(refs_of(push, span_of(body), BODY_WHOLE), "unknown");
}

TEST(so_does_an_irregular_certificate)
{
    const char *end = "push-cert-end\n";
    const char *command = UPDATE "refs/heads/main\n";
    CHECK_STRING(REFS(command, CERTIFICATE, SIGNATURE, end), "unknown");
    CHECK_STRING(REFS(CERTIFICATE, SIGNATURE, end, command), "unknown");
    CHECK_STRING(REFS(CERTIFICATE, command, SIGNATURE), "unknown");
    CHECK_STRING(REFS(CERTIFICATE, SIGNATURE, command, SIGNATURE, end), "unknown");
    CHECK_STRING(REFS(CERTIFICATE, UPDATE "refs/heads/ma", "in\n", SIGNATURE, end), "unknown");
    CHECK_STRING(REFS("push-cert", "\n", command, SIGNATURE, end), "unknown");
}

TEST(a_push_waits_for_its_flush_and_no_longer)
{
    struct span body = PACKETS(UPDATE "refs/heads/a|atomic", UPDATE "refs/heads/b");
    for (struct span start = {body.data, 0}; start.size < body.size; start.size++) {
        CHECK_STRING(find(push, start, BODY_GROWING), "wait");
        CHECK_STRING(refs_of(push, start, BODY_CUT), "unknown");
    }
    CHECK_STRING(refs_of(push, body, BODY_GROWING), "refs/heads/a refs/heads/b ");
}

TEST(a_compressed_push_is_read_too)
{
    struct sample coded = push;
    coded.header = (struct header){"Content-Encoding", "gzip"};
    struct span plain = PACKETS(UPDATE "refs/heads/a");
    struct span body = compressed(plain, GZIP);
    CHECK_STRING(find(coded, (struct span){body.data, 20}, BODY_GROWING), "wait");
    CHECK_STRING(refs_of(coded, body, BODY_WHOLE), "refs/heads/a ");
    CHECK_STRING(refs_of(coded, plain, BODY_GROWING), "unknown");
    coded.header.value = "zstd";
    CHECK_STRING(refs_of(coded, plain, BODY_GROWING), "unknown");
}

static size_t refs_read(int count, int name_size)
{
    cleanup_buffer struct buffer body = {0};
    for (int i = 0; i < count; i++)
        buffer_printf(&body, "%04zx" UPDATE "refs/%0*d", 4 + strlen(UPDATE) + name_size,
                      name_size - (int)strlen("refs/"), i);
    buffer_add_string(&body, "0000");
    CHECK_STRING(find(push, buffer_span(&body), BODY_WHOLE), "git:push");
    CHECK_INT(effect.refs_unknown, effect.refs.count == 0);
    return effect.refs.count;
}

TEST(refs_are_read_up_to_their_limits)
{
    CHECK_INT(refs_read(MAX_PUSHED_REFS, 20), MAX_PUSHED_REFS);
    CHECK_INT(refs_read(MAX_PUSHED_REFS + 1, 20), 0);
    CHECK_INT(refs_read(256, MAX_PUSHED_NAME_BYTES / 256), 256);
    CHECK_INT(refs_read(257, MAX_PUSHED_NAME_BYTES / 256), 0);
}

TEST(some_uploads_are_known_by_their_head)
{
    static const struct sample samples[] = {
        {"PUT", "a.test", "/a", {"npm-command", "publish"}},
        {"PUT", "registry.npmjs.org", "/@scope/a"},
        {"POST", "upload.pypi.org", "/legacy/"},
        {"PUT", "a.test", "/cargo/api/v1/crates/new"},
        {"POST", "a.test", "/api/v1/gems"},
        {"POST", "rubygems.org", "/api/v1/gems.json"},
    };
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        CHECK_STRING(find(samples[i], SPAN(""), BODY_GROWING), "package:publish");
}

TEST(a_package_document_is_known_by_its_start)
{
    EACH_STRING (start, "{\"_id\":\"a\",\"dist-tags\":{\"latest\":\"1.0.0\"},\"versions\":{",
                 "{\"_id\":\"a\",\"_attachments\":{\"a-1.0.0.tgz\":{\"data\":\"H4sI")
        CHECK_STRING(find(json_put, span_of(start), BODY_GROWING), "package:publish");
    struct span other = SPAN("{\"text\":\"\\\"dist-tags\\\" and \\\"versions\\\"\"}");
    CHECK_STRING(find(json_put, other, BODY_GROWING), "wait");
    CHECK_STRING(find(json_put, other, BODY_WHOLE), "");
    CHECK_STRING(find(json_put, span_of(arena_printf(&arena, "%65536s", "")), BODY_GROWING), "");
}

TEST(a_pypi_upload_is_known_by_its_fields)
{
    EACH_STRING (start, FIELD(":action", "file_upload"),
                 FIELD("metadata_version", "2.1") FIELD("name", "a") FIELD("version", "1"))
        CHECK_STRING(find(form_post, span_of(start), BODY_GROWING), "package:publish");
    struct span other = SPAN(FIELD("version", "1") FIELD("note", ":action file_upload"));
    CHECK_STRING(find(form_post, other, BODY_GROWING), "wait");
    CHECK_STRING(find(form_post, other, BODY_CUT), "");
}
