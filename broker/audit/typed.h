/* The words and numbers of a typed time. Each `take` moves `*at` past what it has read. */
#pragma once

#include <ctype.h>
#include <string.h>

#include "common/clock.h"

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
};

static inline void skip_spaces(const char **at)
{
    *at += strspn(*at, " \t\r\n,");
}

static inline size_t count_digits(const char *at)
{
    return strspn(at, "0123456789");
}

static inline size_t count_letters(const char *at)
{
    size_t count = 0;
    while (isalpha((unsigned char)at[count]))
        count++;
    return count;
}

static inline bool take_char(const char **at, const char *choices)
{
    bool found = **at && strchr(choices, **at);
    *at += found;
    return found;
}

/* Takes `word`, or at least its first `shortest` letters, in any case. */
static inline bool take_start_of(const char **at, const char *word, size_t shortest)
{
    size_t size = count_letters(*at);
    if (size < shortest || strncasecmp(*at, word, size) != 0)
        return false;
    *at += size;
    skip_spaces(at);
    return true;
}

static inline bool take_word(const char **at, const char *word)
{
    return take_start_of(at, word, strlen(word));
}

/* The next `count` digits, which must be there. */
static inline int64_t take_digits(const char **at, size_t count)
{
    int64_t number = 0;
    while (count--)
        number = number * 10 + (*(*at)++ - '0');
    return number;
}

static inline bool take_number(const char **at, size_t fewest, size_t most, int *number)
{
    size_t count = count_digits(*at);
    if (count < fewest || count > most)
        return false;
    *number = (int)take_digits(at, count);
    return true;
}

/* Returns millionths. `*step` is what its last digit is worth, or 1,000,000 if there is none. */
static inline int64_t take_fraction(const char **at, const char *points, int64_t *step)
{
    int64_t millionths = 0;
    *step = MICROSECONDS_PER_SECOND;
    if (!**at || !strchr(points, **at) || !count_digits(*at + 1))
        return 0;
    for (++*at; isdigit((unsigned char)**at); ++*at) {
        if (*step > 1)
            millionths += (*step /= 10) * (**at - '0');
    }
    return millionths;
}
