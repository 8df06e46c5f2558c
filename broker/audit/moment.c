#include "broker/audit/moment.h"

#include <sys/param.h>

#include "broker/audit/duration.h"
#include "broker/audit/typed.h"
#include "common/memory.h"

static bool is_now(const char *at)
{
    return take_word(&at, "now") && !*at;
}

static bool is_time_ago(const char *at, int64_t now, struct moment *moment)
{
    bool is_last = take_word(&at, "last") || take_word(&at, "past");
    int64_t duration;
    take_char(&at, "-");
    if (!duration_take(&at, !is_last, &duration))
        return false;
    take_word(&at, "ago");
    *moment = (struct moment){now - duration, now - duration};
    return !*at;
}

/* Seconds after an @, or a number that is too long for a date: 10 digits, or 13 of milliseconds. */
static bool is_epoch(const char *at, struct moment *moment)
{
    bool is_marked = take_char(&at, "@");
    size_t digits = count_digits(at);
    if (digits == 0 || digits > 13 || (!is_marked && digits != 10 && digits != 13))
        return false;
    int64_t step = 1000, start = take_digits(&at, digits) * step;
    if (digits < 13)
        start = start * 1000 + take_fraction(&at, ".", &step);
    *moment = (struct moment){start, start + step};
    skip_spaces(&at);
    return !*at;
}

/* What has been read of a date and a time of day, which come in any order. */
struct parts {
    struct {
        int year, month, day; /* each from 1, or 0 if it was not given */
        bool is_relative;
        int days_ahead;
        int weekday; /* from 1 for Sunday */
        bool is_last;
    } date;
    bool has_clock;
    int hour, minute, second;
    int64_t fraction, step; /* microseconds */
    bool has_zone;
    int offset; /* seconds east of UTC */
};

static int take_name(const char **at, const char *const *names)
{
    for (int i = 0; names[i]; i++) {
        if (take_start_of(at, names[i], 3))
            return i + 1;
    }
    return 0;
}

static bool take_day_word(const char **at, struct parts *parts)
{
    static const char *const near[] = {"yesterday", "today", "tomorrow", NULL};
    static const char *const weekdays[] = {"sunday",   "monday", "tuesday",  "wednesday",
                                           "thursday", "friday", "saturday", NULL};
    if (parts->date.is_relative || parts->date.weekday)
        return false;
    int found = take_name(at, near);
    if (found) {
        parts->date.days_ahead = found - 2;
        return parts->date.is_relative = true;
    }
    parts->date.is_last = take_word(at, "last");
    return (parts->date.weekday = take_name(at, weekdays));
}

static bool take_month_name(const char **at, struct parts *parts)
{
    static const char *const months[] = {"january",  "february", "march",  "april",     "may",
                                         "june",     "july",     "august", "september", "october",
                                         "november", "december", NULL};
    return !parts->date.month && (parts->date.month = take_name(at, months));
}

/* 2027-01-02, 2027/1/2, 20270102 or 2027-01. */
static bool take_date(const char **at, struct parts *parts)
{
    if (parts->date.year || parts->date.month || parts->date.day)
        return false;
    if (count_digits(*at) == 8) {
        parts->date.year = (int)take_digits(at, 4);
        parts->date.month = (int)take_digits(at, 2);
        if (!(parts->date.day = (int)take_digits(at, 2)))
            return false;
    } else if (!take_number(at, 4, 4, &parts->date.year) || !take_char(at, "-/.") ||
               !take_number(at, 1, 2, &parts->date.month) ||
               (take_char(at, "-/.") &&
                !(take_number(at, 1, 2, &parts->date.day) && parts->date.day))) {
        return false;
    }
    return parts->date.year && parts->date.month;
}

static bool take_half_of_day(const char **at, struct parts *parts)
{
    const char *next = *at;
    skip_spaces(&next);
    bool is_pm = take_word(&next, "pm");
    if ((!is_pm && !take_word(&next, "am")) || parts->hour < 1 || parts->hour > 12)
        return false;
    parts->hour = parts->hour % 12 + 12 * is_pm;
    *at = next;
    return true;
}

static bool take_clock(const char **at, struct parts *parts)
{
    if (parts->has_clock)
        return false;
    parts->has_clock = true;
    if (take_word(at, "noon"))
        return (parts->hour = 12);
    if (take_word(at, "midnight"))
        return true;
    bool is_marked = take_char(at, "Tt");
    if (is_marked && count_digits(*at) == 6) {
        parts->hour = (int)take_digits(at, 2);
        parts->minute = (int)take_digits(at, 2);
        parts->second = (int)take_digits(at, 2);
        parts->fraction = take_fraction(at, ".,", &parts->step);
        return true;
    }
    if (!take_number(at, 1, 2, &parts->hour))
        return false;
    if (!take_char(at, ":"))
        return is_marked || take_half_of_day(at, parts);
    if (!take_number(at, 2, 2, &parts->minute))
        return false;
    if (take_char(at, ":")) {
        if (!take_number(at, 2, 2, &parts->second))
            return false;
        parts->fraction = take_fraction(at, ".,", &parts->step);
    }
    take_half_of_day(at, parts);
    return true;
}

static bool take_offset(const char **at, struct parts *parts)
{
    int sign = **at == '-' ? -1 : 1, hours, minutes = 0;
    if (!take_char(at, "+-"))
        return false;
    if (count_digits(*at) == 4) {
        hours = (int)take_digits(at, 2);
        minutes = (int)take_digits(at, 2);
    } else if (!take_number(at, 1, 2, &hours) ||
               (take_char(at, ":") && !take_number(at, 2, 2, &minutes))) {
        return false;
    }
    parts->offset = sign * (hours * HOUR + minutes * MINUTE);
    return hours < 24 && minutes < 60;
}

static bool take_zone(const char **at, struct parts *parts)
{
    if (parts->has_zone)
        return false;
    parts->has_zone = true;
    if (take_word(at, "z") || take_word(at, "utc") || take_word(at, "gmt"))
        return (**at != '+' && **at != '-') || take_offset(at, parts);
    if (parts->has_clock && (**at == '+' || **at == '-'))
        return take_offset(at, parts);
    /* The local zone's own names, as `date` prints them. Others mean different things to others. */
    parts->has_zone = false;
    return count_letters(*at) && (take_word(at, tzname[0]) || take_word(at, tzname[1]));
}

/* Beside a month's name. */
static bool take_day_or_year(const char **at, struct parts *parts)
{
    if (count_digits(*at) == 4)
        return !parts->date.year && take_number(at, 4, 4, &parts->date.year) && parts->date.year;
    if (parts->date.day || !take_number(at, 1, 2, &parts->date.day))
        return false;
    (void)(take_word(at, "st") || take_word(at, "nd") || take_word(at, "rd") ||
           take_word(at, "th"));
    return parts->date.day;
}

static bool take_filler(const char **at, struct parts *parts)
{
    (void)parts;
    return take_word(at, "at") || take_word(at, "on") || take_word(at, "of");
}

static bool take_part(const char **at, struct parts *parts)
{
    static bool (*const takers[])(const char **, struct parts *) = {
        take_date, take_clock,       take_day_word, take_month_name,
        take_zone, take_day_or_year, take_filler,
    };
    for (size_t i = 0; i < COUNT_OF(takers); i++) {
        const char *next = *at;
        struct parts tried = *parts;
        if (takers[i](&next, &tried)) {
            *at = next;
            *parts = tried;
            skip_spaces(at);
            return true;
        }
    }
    return false;
}

static bool are_whole(const struct parts *parts)
{
    __auto_type date = &parts->date;
    if (date->is_relative || !date->month)
        return !date->month && !date->day &&
               (date->year ? !date->is_relative && !date->weekday && !parts->has_clock
                           : date->is_relative || date->weekday || parts->has_clock);
    return date->day || (!parts->has_clock && !date->weekday);
}

/* A wall time is in seconds, counted as if its zone were UTC. */
static int64_t wall_time_of(int year, int month, int day)
{
    return timegm(&(struct tm){.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day});
}

static int64_t offset_at(const struct parts *parts, int64_t seconds)
{
    struct tm local = {0};
    if (parts->has_zone)
        return parts->offset;
    localtime_r(&(time_t){seconds}, &local);
    return local.tm_gmtoff;
}

/* When clocks show `wall`. If they skip it, when they would have. */
static struct moment when_shown(const struct parts *parts, int64_t wall)
{
    int64_t before = wall - offset_at(parts, wall - DAY),
            after = wall - offset_at(parts, wall + DAY);
    if (after + offset_at(parts, after) != wall)
        after = before;
    else if (before + offset_at(parts, before) != wall)
        before = after;
    return (struct moment){MIN(before, after) * MICROSECONDS_PER_SECOND,
                           MAX(before, after) * MICROSECONDS_PER_SECOND};
}

/* The wall times at which the day, month or year starts and ends. What is left out is filled in
 * with the latest that is not in the future. False if there is no such date. */
static bool find_days(const struct parts *parts, int64_t now, int64_t *first, int64_t *next)
{
    __auto_type date = &parts->date;
    struct tm today = {0};
    gmtime_r(&(time_t){now + offset_at(parts, now)}, &today);
    int year = date->year ?: today.tm_year + 1900;
    int64_t midnight = wall_time_of(today.tm_year + 1900, today.tm_mon + 1, today.tm_mday);
    if (!date->year && !date->month) {
        int back = date->weekday ? (today.tm_wday - date->weekday + 8) % 7 : -date->days_ahead;
        *first = midnight - (int64_t)(back == 0 && date->is_last ? 7 : back) * DAY;
        *next = *first + DAY;
        return true;
    }
    if (!date->year && wall_time_of(year, date->month, date->day ?: 1) > midnight)
        year--;
    int64_t month_end = wall_time_of(year, (date->month ?: 12) + 1, 1);
    *first = wall_time_of(year, date->month ?: 1, date->day ?: 1);
    *next = date->day ? *first + DAY : month_end;
    return date->month <= 12 && *first < month_end;
}

static bool place(const struct parts *parts, int64_t now, struct moment *moment)
{
    int64_t first, next, clock = parts->hour * HOUR + parts->minute * MINUTE + parts->second;
    if (!find_days(parts, now / MICROSECONDS_PER_SECOND, &first, &next) || clock > DAY ||
        parts->minute > 59 || parts->second > 60)
        return false;
    if (!parts->has_clock) {
        *moment = (struct moment){when_shown(parts, first).start, when_shown(parts, next).start};
        return true;
    }
    *moment = when_shown(parts, first + clock);
    moment->start += parts->fraction;
    moment->end += parts->fraction + parts->step;
    return true;
}

static bool has_day_and_month_in_doubt(const char *at)
{
    int number;
    return take_number(&at, 1, 2, &number) && take_char(&at, "/.-") &&
           take_number(&at, 1, 2, &number) && !count_letters(at);
}

bool moment_parse(const char *typed, int64_t now, struct moment *moment, struct error *err)
{
    const char *at = typed;
    skip_spaces(&at);
    *moment = (struct moment){now, now};
    if (is_now(at) || is_time_ago(at, now, moment) || is_epoch(at, moment))
        return true;
    if (has_day_and_month_in_doubt(at))
        return fail(err,
                    "'%.80s' could have its day or its month first; put the year first, as in "
                    "2027-01-31, or name the month, as in '31 Jan'",
                    typed);
    tzset();
    struct parts parts = {0};
    while (*at && take_part(&at, &parts)) {
    }
    if (*at || !are_whole(&parts))
        return fail(err,
                    "'%.80s' is not a time; write one as 15m, '2 days ago', yesterday, 'monday "
                    "14:00', 2027-01-31 or 2027-01-31T14:00:00+01:00",
                    typed);
    return place(&parts, now, moment) || fail(err, "there is no such time as '%.80s'", typed);
}
