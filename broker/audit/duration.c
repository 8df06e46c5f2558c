#include "broker/audit/duration.h"

#include "broker/audit/typed.h"
#include "common/memory.h"

enum {
    MOST_DIGITS = 16
};

#define LONGEST_SECONDS (365LL * DAY * 9999)

/* Returns its seconds, or 0. A lone M is minutes to some programs and months to others. */
static int64_t take_unit(const char **at)
{
    static const struct {
        const char *name, *short_name;
        size_t shortest;
        int seconds;
    } units[] = {
        {"seconds", "secs", 1, 1},      {"minutes", "mins", 1, MINUTE},
        {"hours", "hrs", 1, HOUR},      {"days", "days", 1, DAY},
        {"weeks", "wks", 1, 7 * DAY},   {"months", "mos", 2, 30 * DAY},
        {"years", "yrs", 1, 365 * DAY},
    };
    if (**at == 'M' && count_letters(*at) == 1)
        return 0;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (take_start_of(at, units[i].name, units[i].shortest) ||
            take_start_of(at, units[i].short_name, 2))
            return units[i].seconds;
    }
    return 0;
}

/* One amount and its unit, in microseconds, or -1. */
static int64_t take_term(const char **at, bool needs_amount)
{
    int64_t whole = 1, millionths = 0, step;
    size_t digits = count_digits(*at);
    if (digits && digits <= MOST_DIGITS) {
        whole = take_digits(at, digits);
        millionths = take_fraction(at, ".", &step);
        skip_spaces(at);
    } else if (!take_word(at, "a") && !take_word(at, "an") &&
               (needs_amount || take_word(at, "mon"))) { /* "last mon" is a Monday */
        return -1;
    }
    int64_t unit = take_unit(at);
    if (!unit || whole > LONGEST_SECONDS / unit)
        return -1;
    return (whole * MICROSECONDS_PER_SECOND + millionths) * unit;
}

bool duration_take(const char **at, bool needs_amount, int64_t *total)
{
    *total = take_term(at, needs_amount);
    while (*total >= 0 && *total <= LONGEST_SECONDS * MICROSECONDS_PER_SECOND) {
        const char *next = *at;
        take_word(&next, "and");
        int64_t term = take_term(&next, true);
        if (term < 0)
            return true;
        *total += term;
        *at = next;
    }
    return false;
}

bool duration_read(const char *typed, int64_t *microseconds, struct error *err)
{
    const char *at = typed;
    skip_spaces(&at);
    return (duration_take(&at, true, microseconds) && !*at) ||
           fail(err, "'%.80s' is not a duration; write one as 15m, 12h, 90d or '6 months'", typed);
}
