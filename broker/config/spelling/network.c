#include "broker/config/spelling/network.h"

#include <ctype.h>
#include <strings.h>

#include "broker/config/file_policy.h"
#include "broker/config/spelling/spelling.h"
#include "common/messages/network.h"
#include "common/text/text.h"
#include "net-gateway/http/target.h"

static const struct literal_fix no_fix;

static bool is_whole(struct literal literal)
{
    return literal.starts && literal.ends;
}

#define PORT_ADVICE "a host has no port; test `context.input.port` for that"

static struct literal_fix review_whole_host(const char *text, struct arena *arena)
{
    const char *host = host_normalise(span_of(text), arena);
    struct endpoint endpoint;
    if (host)
        return respell(text, host);
    if (strchr(text, '*'))
        return advise("only `like` takes * for any text: `like \"*.example.com\"`");
    if (!endpoint_parse(span_of(text), &endpoint, arena))
        return advise("write a name such as \"example.com\" or an address; for the names below a "
                      "domain, `like \"*.example.com\"`");
    return endpoint.port ? advise(PORT_ADVICE) : respell(text, endpoint.host);
}

static struct literal_fix review_host(struct literal literal, const char *text, struct arena *arena)
{
    if (strchr(text, '/'))
        return advise("a host has no scheme, path or range; test `scheme` and `path` apart");
    if (!text_is_ascii(text))
        return advise("write the host in punycode (xn--...), as clients send it");
    if (is_whole(literal))
        return review_whole_host(text, arena);
    char *lower = text_recased(arena, text, tolower);
    size_t size = strlen(lower);
    if (strchr(lower, ':') && strspn(lower, "0123456789abcdef:") < size)
        return advise(strpbrk(lower, "[]") ? "write an address without brackets" : PORT_ADVICE);
    if (literal.ends && size > 1 && lower[size - 1] == '.')
        lower[size - 1] = 0;
    return respell(text, lower);
}

/* A server may have methods of its own, so only what is nearly a standard one gets advice. */
static struct literal_fix review_mcp_method(const char *text, struct arena *arena)
{
    static const char *const decided[] = {"tools/call",
                                          "prompts/get",
                                          "resources/read",
                                          "sampling/createMessage",
                                          "elicitation/create",
                                          "roots/list",
                                          NULL};
    static const char *const housekeeping[] = {"tools/list", "prompts/list", "resources/list",
                                               "resources/templates/list", NULL};
    if (string_is_among(text, decided))
        return no_fix;
    if (string_is_among(text, housekeeping))
        return advise("listing needs no permit, and rules never see it");
    struct suggestion nearest = {.word = span_of(text)};
    for (size_t i = 0; decided[i]; i++) {
        if (strcasecmp(text, decided[i]) == 0)
            return respell(text, decided[i]);
        suggestion_offer(&nearest, span_of(decided[i]));
    }
    if (!nearest.best.size || nearest.distance > 2)
        return no_fix;
    return advise(arena_printf(arena, "did you mean \"%.*s\"?", SPAN_ARG(nearest.best)));
}

/* An `mcp:call` has a `method` too, so only HTTP's own are put in upper case. */
static struct literal_fix review_method(struct literal literal, const char *text,
                                        struct arena *arena)
{
    static const char *const methods[] = {"GET",      "HEAD",      "POST",  "PUT",     "PATCH",
                                          "DELETE",   "OPTIONS",   "TRACE", "CONNECT", "QUERY",
                                          "PROPFIND", "PROPPATCH", "MKCOL", "COPY",    "MOVE",
                                          "LOCK",     "UNLOCK",    NULL};
    const char *upper = text_recased(arena, text, toupper);
    if (!is_whole(literal))
        return no_fix;
    return string_is_among(upper, methods) ? respell(text, upper) : review_mcp_method(text, arena);
}

static struct literal_fix review_scheme(struct literal literal, const char *text,
                                        struct arena *arena)
{
    const char *lower = text_recased(arena, text, tolower);
    if (is_whole(literal) ? string_equal(lower, "http") || string_equal(lower, "https")
                          : strstr("https", lower) != NULL)
        return respell(text, lower);
    return advise("the schemes are \"http\" and \"https\", for WebSockets too");
}

static struct literal_fix review_detected(struct literal literal, const char *text,
                                          struct arena *arena)
{
    struct string_list names = {(const char **)detection_names};
    while (detection_names[names.count])
        names.count++;
    return is_whole(literal) ? review_choice(text, names, "kinds", arena) : no_fix;
}

static struct literal_fix review_ref(struct literal literal, const char *text, struct arena *arena)
{
    (void)arena;
    if (strchr(text, '*'))
        return advise("only `like` takes * for any text: `refs like \"refs/tags/*\"`");
    if (!literal.starts || starts_with(text, "refs/") ||
        (!literal.ends && starts_with("refs/", text)))
        return no_fix;
    return advise(
        "a ref is written in full: \"refs/heads/main\" for a branch, \"refs/tags/v1\" for "
        "a tag");
}

static struct literal_fix review_path(struct literal literal, const char *text, struct arena *arena)
{
    bool names_a_file = literal.starts && file_policy_is_relative(text);
    if (literal.owner == OF_FILE || (literal.owner == OF_EITHER && names_a_file))
        return file_policy_review_path(literal, text, arena);
    if (names_a_file)
        return advise("this is a URL's path; for a file's, name the action, as in `action == "
                      "Action::\"" FS_WRITE "\"`");
    if (literal.starts && string_equal(text, "*"))
        return no_fix;
    if (literal.starts && *text != '/')
        return advise("a path starts with /; test `scheme` and `host` apart");
    if (strpbrk(text, "?#"))
        return advise("a path has no query or fragment; test `query`, or write %3F or %23 for the "
                      "character itself");
    if (strchr(text, '*'))
        return advise("only `like` takes * for any text; write %2A for a star");
    const char *path = judged_path(span_of(text), arena);
    const char *closed = literal.ends ? arena_printf(arena, "%s/", path) : path;
    if (strstr(closed, "/./") || strstr(closed, "/../") || strstr(text, "%00"))
        return advise("a path is judged with . and .. resolved, and never has %00");
    return respell(text, text_from_bytes(arena, path));
}

struct literal_fix spelling_review_network(struct literal literal, struct arena *arena)
{
    static const struct {
        const char *field;
        struct literal_fix (*review)(struct literal literal, const char *text, struct arena *arena);
    } checks[] = {
        {"host", review_host},         {"method", review_method}, {"scheme", review_scheme},
        {"detected", review_detected}, {"refs", review_ref},      {"path", review_path},
    };
    for (size_t i = 0; i < COUNT_OF(checks) && literal.text.size; i++)
        if (span_is(literal.field, checks[i].field))
            return checks[i].review(literal, arena_span(arena, literal.text), arena);
    return no_fix;
}
