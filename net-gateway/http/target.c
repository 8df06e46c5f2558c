#include "net-gateway/http/target.h"

#include <ctype.h>
#include <strings.h>

/* A target as it came. */
struct parts {
    struct span scheme; /* empty unless it is a whole URL */
    struct span authority;
    struct span path;
    const char *query; /* with its "?", or "" */
};

static bool is_unreserved(unsigned char c)
{
    return isalnum(c) || c == '-' || c == '.' || c == '_' || c == '~';
}

/* The byte of the %XX that starts `text`, or -1. */
static int escaped_byte(struct span text)
{
    int64_t byte;
    bool escaped = text.size >= 3 && text.data[0] == '%' &&
                   span_to_number((struct span){text.data + 1, 2}, 16, &byte);
    return escaped ? byte : -1;
}

static void decode(struct buffer *out, struct span text, bool only_unreserved)
{
    char *next = buffer_reserve(out, text.size);
    while (text.size) {
        int byte = escaped_byte(text);
        bool decoded = byte >= 0 && (!only_unreserved || is_unreserved(byte));
        *next++ = decoded ? byte : text.data[0];
        text = span_after(text, decoded ? 3 : 1);
    }
    buffer_resize(out, next - out->data);
}

void percent_decode(struct buffer *out, struct span text)
{
    decode(out, text, false);
}

void percent_encode(struct buffer *out, struct span bytes, const char *spared)
{
    static const char digits[] = "0123456789ABCDEF";
    for (size_t i = 0; i < bytes.size; i++) {
        unsigned char c = bytes.data[i];
        if (is_unreserved(c) || (c && strchr(spared, c)))
            buffer_add_char(out, c);
        else
            buffer_add(out, (char[]){'%', digits[c >> 4], digits[c & 15]}, 3);
    }
}

static struct parts split(const char *text)
{
    struct parts parts = {0};
    size_t size = strcspn(text, ":/?");
    if (size && starts_with(text + size, "://")) {
        parts.scheme = (struct span){text, size};
        text += size + strlen("://");
        parts.authority = (struct span){text, strcspn(text, "/?")};
        text += parts.authority.size;
    }
    size = strcspn(text, "?");
    parts.path = size == 0 && parts.scheme.size ? SPAN("/") : (struct span){text, size};
    parts.query = text + size;
    return parts;
}

static bool check_form(const struct request *request, struct span path, struct error *err)
{
    if (string_equal(request->method, "CONNECT"))
        return fail_http(err, 403,
                         "CONNECT is not carried: Weir is transparent, so drop the proxy setting "
                         "and connect directly; for a protocol other than HTTP, list the host and "
                         "port in `network.tunnels`");
    for (const char *c = request->target; *c; c++) {
        if (*c == ' ' || iscntrl((unsigned char)*c))
            return fail_http(err, 400,
                             "the URL has a space or a control character; percent-encode it");
        if (*c == '#')
            return fail_http(err, 400, "the URL has a fragment; leave it out, or write # as %%23");
    }
    if (string_equal(request->target, "*") && string_equal(request->method, "OPTIONS"))
        return true;
    return span_skip(&path, "/") ||
           fail_http(err, 400, "the request's target is not a path; start it with /");
}

/* A name below localhost is not the same, since a server may take it for another site. */
static bool is_same_host(const char *named, struct endpoint dialled)
{
    struct address address;
    return string_equal(named, dialled.host) ||
           (endpoint_is_local_port(dialled) && address_parse(named, &address) &&
            address_classify(address) == ADDRESS_LOOPBACK);
}

/* `usual_port` is what an authority without a port means. */
static bool check_authority(const char *what, struct span authority, int usual_port,
                            struct endpoint dialled, struct arena *arena, struct error *err)
{
    struct endpoint named;
    if (memchr(authority.data, '@', authority.size))
        return fail_http(err, 400, "%s has a user name; send credentials in Authorization", what);
    if (!endpoint_parse(authority, &named, arena))
        return fail_http(err, 400, "%s names no valid host; write `host` or `host:port`, in ASCII",
                         what);
    if (is_same_host(named.host, dialled) && (named.port ?: usual_port) == dialled.port)
        return true;
    return fail_http(err, 403,
                     "%s names %s, but the connection was made to %s; connect to the host that "
                     "the request is for, with no proxy or address override",
                     what, endpoint_text(named, 0, arena), endpoint_text(dialled, 0, arena));
}

static bool resolve_authority(struct request *request, const struct parts *parts,
                              const char *scheme, struct endpoint dialled, struct arena *arena,
                              struct error *err)
{
    int usual_port = usual_port_of(scheme);
    if (parts->scheme.size) {
        if (!check_authority("the URL", parts->authority, usual_port, dialled, arena, err))
            return false;
        if (strcasecmp(arena_span(arena, parts->scheme), scheme) != 0)
            return fail_http(err, 403,
                             "the URL's scheme is not %s, which the connection speaks; Weir is "
                             "transparent, so drop the proxy setting",
                             scheme);
    }
    if (request->authority)
        return check_authority("the Host header", span_of(request->authority), dialled.port,
                               dialled, arena, err);
    request->authority = endpoint_text(dialled, usual_port, arena);
    return true;
}

/* Servers differ on whether a decoded slash or a backslash parts segments, and whether a semicolon
 * ends one. */
static bool hides_dot_segment(const char *decoded)
{
    for (const char *piece = decoded;; piece++) {
        size_t dots = strspn(piece, ".");
        if ((dots == 1 || dots == 2) && (!piece[dots] || strchr("/\\;", piece[dots])))
            return true;
        piece += strcspn(piece, "/\\");
        if (!*piece)
            return false;
    }
}

static bool check_segment(const struct buffer *decoded, struct error *err)
{
    if (strlen(decoded->data) != decoded->size)
        return fail_http(err, 400, "the path has %%00, where some servers would end it; remove it");
    if (hides_dot_segment(decoded->data))
        return fail_http(err, 400,
                         "the path is ambiguous: it has a . or .. next to %%2f, a backslash or a "
                         "semicolon, which only some servers resolve; send it already resolved");
    return true;
}

static void drop_last_segment(struct buffer *path)
{
    const char *slash = memrchr(buffer_string(path), '/', path->size);
    if (slash)
        buffer_resize(path, slash - path->data);
}

/* As in RFC 3986, .. also cancels an empty segment. A server that merges slashes first would have
 * got another path, but it is only sent the result. */
static bool remove_dot_segments(struct span path, struct buffer *sent, struct error *err)
{
    cleanup_buffer struct buffer decoded = {0};
    for (bool more = span_skip(&path, "/"); more;) {
        struct span segment;
        more = span_cut(&path, '/', &segment);
        buffer_resize(&decoded, 0);
        percent_decode(&decoded, segment);
        bool up = span_is(buffer_span(&decoded), "..");
        if (up)
            drop_last_segment(sent);
        if (up || span_is(buffer_span(&decoded), ".")) {
            buffer_add_string(sent, more ? "" : "/");
            continue;
        }
        if (!check_segment(&decoded, err))
            return false;
        buffer_add_char(sent, '/');
        buffer_add(sent, segment.data, segment.size);
    }
    return true;
}

const char *judged_path(struct span sent, struct arena *arena)
{
    cleanup_buffer struct buffer path = {0};
    percent_decode(&path, sent);
    size_t kept = 0;
    for (size_t i = 0; i < path.size; i++) {
        if (path.data[i] != '/' || kept == 0 || path.data[kept - 1] != '/')
            path.data[kept++] = path.data[i];
    }
    return arena_span(arena, (struct span){path.data, kept});
}

static const char *judged_query(const char *query, struct arena *arena)
{
    if (!*query)
        return "";
    cleanup_buffer struct buffer decoded = {0};
    decode(&decoded, span_of(query + 1), true);
    return arena_span(arena, buffer_span(&decoded));
}

bool target_resolve(struct request *request, const char *scheme, struct endpoint dialled,
                    struct target *target, struct arena *arena, struct error *err)
{
    struct parts parts = split(request->target);
    *target = (struct target){arena_span(arena, parts.path), judged_query(parts.query, arena)};
    if (!check_form(request, parts.path, err) ||
        !resolve_authority(request, &parts, scheme, dialled, arena, err))
        return false;
    if (string_equal(request->target, "*"))
        return true;

    cleanup_buffer struct buffer sent = {0};
    if (!remove_dot_segments(parts.path, &sent, err))
        return false;
    target->path = judged_path(buffer_span(&sent), arena);
    buffer_add_string(&sent, parts.query);
    request->target = arena_span(arena, buffer_span(&sent));
    return true;
}
