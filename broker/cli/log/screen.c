#include "broker/cli/log/screen.h"

#include <locale.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "common/text/text.h"

size_t screen_columns(void)
{
    struct winsize size;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

struct screen screen_of_stdout(void)
{
    if (!isatty(STDOUT_FILENO))
        return (struct screen){0};
    const char *kind = getenv("TERM") ?: "dumb", *refusal = getenv("NO_COLOR") ?: "";
    return (struct screen){screen_columns(), !*refusal && !string_equal(kind, "dumb")};
}

/* An unknown character counts as wide, so that no line runs over. */
static size_t width_of(uint32_t code_point)
{
    static locale_t unicode;
    if (code_point < 0x80)
        return 1;
    unicode = unicode ?: newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(unicode);
    int width = code_point == 0xFE0F ? 1 : wcwidth(code_point); /* it widens the one before it */
    uselocale(before);
    return width < 0 ? 2 : width;
}

static size_t skip_columns(struct span *rest, size_t room)
{
    size_t used = 0;
    uint32_t code_point;
    for (size_t length; (length = utf8_decode(*rest, &code_point));) {
        size_t width = width_of(code_point);
        if (width > room - used)
            break;
        used += width;
        *rest = span_after(*rest, length);
    }
    return used;
}

size_t screen_width(struct span text)
{
    return skip_columns(&text, SIZE_MAX);
}

static struct span take_columns(struct span *rest, size_t room)
{
    const char *start = rest->data;
    skip_columns(rest, room);
    return (struct span){start, rest->data - start};
}

struct span screen_take_line(struct span *rest, size_t room)
{
    struct span whole = *rest, line = take_columns(rest, room);
    const char *space = memrchr(line.data, ' ', line.size);
    if (space && space >= line.data + line.size / 2)
        line.size = space + 1 - line.data;
    *rest = span_after(whole, line.size);
    return line;
}

void screen_add(const struct screen *screen, struct buffer *out, enum ink ink, struct span text,
                size_t width)
{
    if (screen->has_colour && ink != INK_PLAIN && text.size)
        buffer_printf(out, "\033[%dm%.*s\033[0m", ink, SPAN_ARG(text));
    else
        buffer_add(out, text.data, text.size);
    for (size_t used = width ? screen_width(text) : 0; used < width; used++)
        buffer_add_char(out, ' ');
}

void screen_add_within(const struct screen *screen, struct buffer *out, enum ink ink,
                       struct span text, size_t room)
{
    bool fits = screen_width(text) <= room;
    screen_add(screen, out, ink, fits ? text : take_columns(&text, room ? room - 1 : 0), 0);
    if (!fits)
        screen_add(screen, out, INK_FAINT, SPAN("…"), 0);
}
