/* Viewers differ in which escapes they undo and which characters they drop. So nothing is decoded:
 * a URL passes only if the part that decides where it leads is spelt plainly. */
#include <sys/param.h>

#include "common/text/text.h"
#include "mcp-proxy/sanitize/pass.h"

enum {
    LONGEST_PART = 300, /* of the padding, the scheme and the authority */
    LONGEST_REFERENCE = 34,
};

size_t reference_length(struct span text)
{
    if (text.size < 2 || text.data[0] != '&')
        return 0;
    if (text.data[1] == '#')
        return 2;
    size_t length = 1;
    while (length < MIN(text.size, LONGEST_REFERENCE) && is_alphanumeric(text.data[length]))
        length++;
    return length > 1 && length < text.size && text.data[length] == ';' ? length + 1 : 0;
}

static bool is_control(char c)
{
    return (uint8_t)c < ' ' || c == 0x7F;
}

/* White space of any script, quotes, angle brackets, and the marks of a block quote. */
static size_t padding_length(struct span text)
{
    if (!(text.data[0] & 0x80))
        return is_control(text.data[0]) || is_one_of(text.data[0], " <>\"'");
    uint32_t c = 0;
    size_t length = utf8_decode(text, &c);
    bool blank = is_white_space(c) || c == 0x180E || (c >= 0x200B && c <= 0x200F) ||
                 (c >= 0x202A && c <= 0x202E) || c == 0xFEFF;
    return blank ? length : 0;
}

static bool authority_is_allowed(struct span rest, int port, enum url_setting setting,
                                 struct endpoints allowed)
{
    size_t size = 0;
    while (size < MIN(rest.size, LONGEST_PART) &&
           (is_alphanumeric(rest.data[size]) || is_one_of(rest.data[size], ".-_:[]")))
        size++;
    bool ends = size == rest.size
                    ? setting == URL_WHOLE
                    : is_one_of(rest.data[size], setting == URL_IN_PARENS ? "/?#)" : "/?#");
    cleanup_arena struct arena arena = {0};
    struct endpoint endpoint;
    if (!allowed.count || !ends ||
        !endpoint_parse((struct span){rest.data, size}, &endpoint, &arena))
        return false;
    endpoint.port = endpoint.port ?: port;
    return endpoints_match(allowed, endpoint);
}

/* An SVG image is a document, and can load more. */
static bool is_raster_data(struct span url)
{
    static const char *const types[] = {"png",  "jpeg", "jpg", "gif",
                                        "webp", "avif", "bmp", "x-icon"};
    if (!begins_with(url, "data:image/"))
        return false;
    url = span_after(url, strlen("data:image/"));
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        size_t size = strlen(types[i]);
        if (url.size > size && begins_with(url, types[i]) && is_one_of(url.data[size], ";,"))
            return true;
    }
    return false;
}

/* Of what follows a first slash: whether it could be read as a second. */
static bool may_be_slash(struct span rest)
{
    return rest.size &&
           (is_one_of(rest.data[0], "/\\") || is_control(rest.data[0]) || reference_length(rest));
}

static bool is_in_scheme(char c)
{
    return is_alphanumeric(c) || is_one_of(c, "+-.") || is_control(c);
}

/* `*colon` is set if it has a scheme that is not escaped. */
static bool is_relative(struct span url, enum url_setting setting, const char **colon)
{
    if (url.data[0] == '/')
        return !may_be_slash(span_after(url, 1));
    size_t size = 0;
    while (size < url.size && is_in_scheme(url.data[size]))
        if (++size == LONGEST_PART)
            return false;
    struct span rest = span_after(url, size);
    if (span_skip(&rest, ":")) {
        *colon = url.data + size;
        return false;
    }
    if (span_skip(&rest, "\\"))
        return size && setting != URL_IN_CSS && !(rest.size && is_one_of(rest.data[0], ":+-.\\&"));
    return !reference_length(rest);
}

static bool is_harmless(struct span url, enum url_setting setting, struct endpoints allowed,
                        const char **colon)
{
    static const struct {
        const char *start;
        int port;
    } webs[] = {{"https://", 443}, {"http://", 80}, {"//", 443}};
    if (is_relative(url, setting, colon) || is_raster_data(url))
        return true;
    for (size_t i = 0; i < COUNT_OF(webs); i++)
        if (begins_with(url, webs[i].start))
            return authority_is_allowed(span_after(url, strlen(webs[i].start)), webs[i].port,
                                        setting, allowed);
    return false;
}

bool url_loads(struct pass *pass, struct span url, enum url_setting setting)
{
    const char *start = url.data, *colon = NULL;
    for (size_t length; url.size && (length = padding_length(url)); url = span_after(url, length)) {
        if (url.data - start > LONGEST_PART)
            return true;
        if (setting == URL_IN_PARENS && is_one_of(url.data[0], "<\"'"))
            setting = URL_OPEN;
    }
    if (!url.size || is_harmless(url, setting, pass->allowed, &colon))
        return false;
    if (pass->defanging)
        pass_mark(pass, colon ?: url.data, colon ? MARK_COLON : MARK_URL);
    return true;
}
