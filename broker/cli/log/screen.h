/* What stdout is, and how text lies on a terminal. Text must have been made printable. */
#pragma once

#include "common/buffer.h"

struct screen {
    size_t columns; /* or 0 if it is no terminal */
    bool has_colour;
};

struct screen screen_of_stdout(void);
/* Those of the terminal on stdout, or a usual number. */
size_t screen_columns(void);

/* Each is a parameter of SGR. */
enum ink {
    INK_PLAIN = 0,
    INK_BOLD = 1,
    INK_FAINT = 2,
    INK_RED = 31,
    INK_GREEN = 32,
    INK_YELLOW = 33,
};

/* Adds the text, and spaces up to `width` columns. */
void screen_add(const struct screen *screen, struct buffer *out, enum ink ink, struct span text,
                size_t width);
/* Adds at most `room` columns of it. An ellipsis marks a cut. */
void screen_add_within(const struct screen *screen, struct buffer *out, enum ink ink,
                       struct span text, size_t room);

size_t screen_width(struct span text);
/* Moves `rest`, which is wider than `room` columns, past a line that fits, and returns that. It
 * ends after a space if one is near. */
struct span screen_take_line(struct span *rest, size_t room);
