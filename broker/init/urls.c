#include "broker/init/urls.h"

#include <ctype.h>
#include <regex.h>
#include <sys/param.h>

#include "common/text/text.h"
#include "common/text/tokens.h"
#include "net-gateway/http/target.h"

enum {
    MAX_URL = 2048,
    MAX_CONTEXT = 200, /* bytes of a line that an expression is tried on */
};

static const struct scheme {
    const char *name;
    int port;
} schemes[] = {{"https", 443}, {"http", 80}, {"ssh", 22}, {"git", 9418}, {0}};

static const struct scheme *find_scheme(const char *name)
{
    const struct scheme *scheme = schemes;
    while (scheme->name && strcasecmp(scheme->name, name) != 0)
        scheme++;
    return scheme;
}

static bool holds_token(const char *text)
{
    for (const char *c = text; *c; c++) {
        if ((c == text || !isalnum((unsigned char)c[-1])) && known_token_length(c))
            return true;
    }
    return false;
}

static bool read_path(struct span written, struct url *url, struct arena *arena)
{
    if (span_has(written, "%00"))
        return false;
    char *path = arena_printf(arena, "%s/", judged_path(written, arena));
    if (strstr(path, "/./") || strstr(path, "/../") || holds_token(path))
        return false;
    size_t size = strlen(path);
    while (size && path[size - 1] == '/')
        size--;
    cleanup_buffer struct buffer encoded = {0};
    percent_encode(&encoded, (struct span){path, size}, "/@+:");
    url->path = arena_span(arena, buffer_span(&encoded));
    url->is_git |= size >= 4 && starts_with(path + size - 4, ".git");
    return true;
}

/* Moves `*rest` past any user name and password. */
static bool skip_user(const char **rest, struct url *url)
{
    size_t size = strcspn(*rest, "/?#");
    const char *at = memrchr(*rest, '@', size), *later = strchr(*rest + size, '@');
    url->had_credential = at && url_is_web(url);
    /* Then what looks like a port may be the start of a password with a slash in it. */
    if (!at && later && later[-1] != '/' && memchr(*rest, ':', size))
        return false;
    *rest = at ? at + 1 : *rest;
    return true;
}

static bool parse_scp_style(const char *text, struct url *url, struct arena *arena)
{
    const char *at = memrchr(text, '@', strcspn(text, ":"));
    const char *host = at ? at + 1 : text;
    size_t size =
        *host == '[' ? strcspn(host, "]") + (strchr(host, ']') != NULL) : strcspn(host, ":");
    *url = (struct url){"ssh", .path = "", .is_git = true};
    /* Two colons name a remote helper. */
    if (host[size] != ':' || host[size + 1] == ':' || memchr(text, '/', host + size - text) ||
        !endpoint_parse((struct span){host, size}, &url->to, arena))
        return false;
    url->to.port = find_scheme("ssh")->port;
    return true;
}

bool url_parse(const char *text, struct url *url, struct arena *arena)
{
    const char *rest = strstr(text, "://");
    if (strlen(text) > MAX_URL)
        return false;
    if (!rest)
        return parse_scp_style(text, url, arena);
    const char *plus = memrchr(text, '+', rest - text), *name = plus ? plus + 1 : text;
    const struct scheme *scheme = find_scheme(arena_span(arena, (struct span){name, rest - name}));
    rest += strlen("://");
    *url = (struct url){scheme->name, .path = "", .is_git = starts_with(text, "git+")};
    if (!scheme->name || !skip_user(&rest, url))
        return false;
    size_t size = strcspn(rest, "/?#");
    if (!endpoint_parse((struct span){rest, size}, &url->to, arena))
        return false;
    url->to.port = url->to.port ?: scheme->port;
    rest += size;
    /* pip names a revision after an @. */
    const char *ends = url->is_git ? "?#@" : "?#";
    return !url_is_web(url) || read_path((struct span){rest, strcspn(rest, ends)}, url, arena);
}

bool url_is_web(const struct url *url)
{
    return starts_with(url->scheme, "http");
}

const char *url_origin(const struct url *url, struct arena *arena)
{
    return arena_printf(arena, "%s://%s", url->scheme,
                        endpoint_text(url->to, find_scheme(url->scheme)->port, arena));
}

struct expression {
    bool given;
    regex_t compiled;
};

static void expression_compile(struct expression *expression, const char *text)
{
    expression->given = text != NULL;
    if (text && regcomp(&expression->compiled, text, REG_EXTENDED | REG_NOSUB) != 0)
        abort();
}

static void expression_free(struct expression *expression)
{
    if (expression->given)
        regfree(&expression->compiled);
}

static bool matches(const struct expression *expression, const char *text, size_t size)
{
    char part[MAX_CONTEXT + 1] = {0};
    memcpy(part, text, MIN(size, (size_t)MAX_CONTEXT));
    return expression->given && regexec(&expression->compiled, part, 0, NULL, 0) == 0;
}

static bool is_comment(const char *line)
{
    line += strspn(line, " \t");
    return *line == '#' || *line == ';' || starts_with(line, "//") || starts_with(line, "<!--");
}

/* Java's properties and some JSON put a backslash before : and /. */
static void unescape(char *line)
{
    char *out = line;
    for (; *line; line++) {
        if (*line != '\\' || (line[1] != ':' && line[1] != '/'))
            *out++ = *line;
    }
    *out = 0;
}

static void find_in_line(const char *line, const struct expression *before, string_vec *found,
                         struct arena *arena)
{
    for (const char *rest = line, *mark; (mark = strstr(rest, "://"));) {
        const char *start = mark;
        while (start > rest && (isalnum((unsigned char)start[-1]) || start[-1] == '+'))
            start--;
        rest = mark + strcspn(mark, " \t\"'<>");
        size_t size = rest - start, lead = MIN((size_t)(start - line), (size_t)MAX_CONTEXT);
        while (strchr(",})", start[size - 1]))
            size--;
        if (!before->given || matches(before, start - lead, lead))
            vec_push(found, arena_span(arena, (struct span){start, size}));
    }
}

void urls_find(const char *text, struct url_context context, string_vec *found, struct arena *arena)
{
    CLEANUP(expression_free) struct expression before, opens, closes;
    expression_compile(&before, context.before);
    expression_compile(&opens, context.opens);
    expression_compile(&closes, context.closes);
    cleanup_free char *copy = copy_string(text + (starts_with(text, BYTE_ORDER_MARK) ? 3 : 0));
    bool inside = !opens.given;
    for (char *rest = copy, *line; (line = strsep(&rest, "\r\n"));) {
        if (is_comment(line))
            continue;
        size_t size = strlen(line);
        if (opens.given)
            inside = matches(&opens, line, size) || (inside && !matches(&closes, line, size));
        unescape(line);
        if (inside)
            find_in_line(line, &before, found, arena);
    }
}
