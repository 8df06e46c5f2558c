#include "net-gateway/inspect/effect.h"

#include <ctype.h>
#include <strings.h>
#include <sys/param.h>

#include "net-gateway/http/coding.h"
#include "net-gateway/inspect/push.h"

enum {
    MAX_COMMAND_BYTES = 16 << 20, /* of a push, once decompressed */
    UPLOAD_START_BYTES = 64 << 10,
};

static const char *const npm_registries[] = {
    "registry.npmjs.org", "registry.npmjs.com", "registry.yarnpkg.com", "npm.pkg.github.com", NULL,
};

static const char *const pypi_upload_hosts[] = {"upload.pypi.org", "test.pypi.org", NULL};

/* Routers may ignore case, and a final slash, line end, ".format" or ";parameter". */
static bool path_ends_in(const char *path, const char *end)
{
    for (const char *found = path; (found = strcasestr(found, end)); found++) {
        const char *rest = found + strlen(end);
        if (isalnum((unsigned char)*rest) || *rest == '-' || *rest == '_')
            continue;
        const char *slash = strchrnul(rest, '/');
        if (!*slash || !slash[1])
            return true;
    }
    return false;
}

/* Looks at every such header, since servers differ on which of two counts. */
static bool header_mentions(const struct request *request, const char *name, const char *text)
{
    VEC_EACH (header, &request->headers) {
        if (header_is(header, name) && strcasestr(header->value, text))
            return true;
    }
    return false;
}

/* Decodes `*body` into `storage` if it has a coding. Returns whether waiting could add to it. */
static bool decode_start(const struct request *request, struct span *body, size_t limit,
                         struct buffer *storage)
{
    enum decoded decoded = coding_undo(&request->headers, *body, limit, storage);
    bool room = body->size < limit && storage->size < limit;
    if (decoded != DECODED_AS_IS)
        *body = buffer_span(storage);
    body->size = MIN(body->size, limit);
    return room && decoded != DECODED_NOTHING;
}

static bool is_push(const struct request *request, const struct target *target)
{
    return path_ends_in(target->path, "/git-receive-pack") ||
           header_mentions(request, "Content-Type", "application/x-git-receive-pack-request");
}

static bool find_push(const struct request *request, struct span body, enum body_extent extent,
                      struct effect *effect, struct arena *arena)
{
    /* Before a large push, git tries its credentials on one that has no commands. */
    if (span_is(body, "0000") && extent != BODY_CUT)
        return extent == BODY_WHOLE;

    cleanup_buffer struct buffer storage = {0};
    struct span commands = body;
    bool may_grow = decode_start(request, &commands, MAX_COMMAND_BYTES, &storage);
    /* A server that does not know the coding reads the bytes as they are, so they must not pass
     * for commands too. */
    bool two_readings = storage.size && digit_value(body.data[0]) >= 0;
    enum push_reading reading =
        two_readings ? PUSH_UNREADABLE : push_read_refs(commands, &effect->refs, arena);
    if (reading == PUSH_UNFINISHED && may_grow && extent == BODY_GROWING)
        return false;
    effect->name = "git:push";
    effect->refs_unknown = reading != PUSH_READ;
    return true;
}

static bool contains(struct span text, const char *part)
{
    return text.size && memmem(text.data, text.size, part, strlen(part));
}

/* Within a JSON string these quotes would be escaped. Yarn puts the archive before the rest. */
static bool is_npm_document(struct span start)
{
    return (contains(start, "\"dist-tags\"") && contains(start, "\"versions\"")) ||
           (contains(start, "\"_attachments\"") && contains(start, ".tgz\""));
}

#define HAS_FIELD(form, name) \
    (contains(form, "name=\"" name "\"\r\n") || contains(form, "name=" name "\r\n"))

/* Twine puts the action after the description, which may be long. */
static bool is_pypi_form(struct span start)
{
    return (HAS_FIELD(start, ":action") && contains(start, "\r\n\r\nfile_upload")) ||
           (HAS_FIELD(start, "metadata_version") && HAS_FIELD(start, "version"));
}

static bool find_upload(const struct request *request, struct span body, enum body_extent extent,
                        bool (*is_upload)(struct span start), struct effect *effect)
{
    cleanup_buffer struct buffer storage = {0};
    bool may_grow = decode_start(request, &body, UPLOAD_START_BYTES, &storage);
    if (!is_upload(body))
        return !may_grow || extent != BODY_GROWING;
    effect->name = "package:publish";
    return true;
}

/* npm's registries keep logins, tags and the like below /-/. */
static bool put_publishes(const struct request *request, const char *host, const char *path)
{
    return path_ends_in(path, "/api/v1/crates/new") ||
           headers_have_token(&request->headers, "npm-command", "publish") ||
           (string_is_among(host, npm_registries) && !starts_with(path, "/-/"));
}

/* A trusted publisher gets its token from below /_/oidc/ first. */
static bool post_publishes(const char *host, const char *path)
{
    return path_ends_in(path, "/api/v1/gems") ||
           (string_is_among(host, pypi_upload_hosts) && !starts_with(path, "/_/oidc/"));
}

bool effect_find(const struct request *request, const char *host, const struct target *target,
                 struct span body, enum body_extent extent, struct effect *effect,
                 struct arena *arena)
{
    *effect = (struct effect){.name = ""};
    bool post = string_equal(request->method, "POST");
    bool put = string_equal(request->method, "PUT");
    if (post && is_push(request, target))
        return find_push(request, body, extent, effect, arena);
    if ((put && put_publishes(request, host, target->path)) ||
        (post && post_publishes(host, target->path))) {
        effect->name = "package:publish";
        return true;
    }
    if (put && header_mentions(request, "Content-Type", "application/json"))
        return find_upload(request, body, extent, is_npm_document, effect);
    if (post && header_mentions(request, "Content-Type", "multipart/form-data"))
        return find_upload(request, body, extent, is_pypi_form, effect);
    return true;
}
