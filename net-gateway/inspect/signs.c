#include "net-gateway/inspect/signs.h"

#include <ctype.h>
#include <strings.h>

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

static bool is_push(const struct request *request, const struct target *target)
{
    return path_ends_in(target->path, "/git-receive-pack") ||
           headers_mention(&request->headers, "Content-Type",
                           "application/x-git-receive-pack-request");
}

/* Within a JSON string these quotes would be escaped. Yarn puts the archive before the rest. */
static bool is_npm_document(struct span start)
{
    return (span_has(start, "\"dist-tags\"") && span_has(start, "\"versions\"")) ||
           (span_has(start, "\"_attachments\"") && span_has(start, ".tgz\""));
}

#define HAS_FIELD(form, name) \
    (span_has(form, "name=\"" name "\"\r\n") || span_has(form, "name=" name "\r\n"))

/* Twine puts the action after the description, which may be long. */
static bool is_pypi_form(struct span start)
{
    return (HAS_FIELD(start, ":action") && span_has(start, "\r\n\r\nfile_upload")) ||
           (HAS_FIELD(start, "metadata_version") && HAS_FIELD(start, "version"));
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

enum sign signs_read(const struct request *request, const char *host, const struct target *target)
{
    bool post = string_equal(request->method, "POST");
    bool put = string_equal(request->method, "PUT");
    if (post && is_push(request, target))
        return SIGN_OF_PUSH;
    if ((put && put_publishes(request, host, target->path)) ||
        (post && post_publishes(host, target->path)))
        return SIGN_OF_PUBLISHING;
    if (put && headers_mention(&request->headers, "Content-Type", "application/json"))
        return SIGN_OF_NPM_UPLOAD;
    if (post && headers_mention(&request->headers, "Content-Type", "multipart/form-data"))
        return SIGN_OF_PYPI_UPLOAD;
    return NO_SIGN;
}

const char *signs_effect(enum sign sign, struct span start)
{
    if (sign == SIGN_OF_PUSH)
        return "git:push";
    bool publishes = sign == SIGN_OF_PUBLISHING ||
                     (sign == SIGN_OF_NPM_UPLOAD && is_npm_document(start)) ||
                     (sign == SIGN_OF_PYPI_UPLOAD && is_pypi_form(start));
    return publishes ? "package:publish" : "";
}
