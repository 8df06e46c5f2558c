#include <stdio.h>
#include <string.h>

#include "broker/audit/duration.h"
#include "broker/audit/moment.h"
#include "common/clock.h"
#include "common/memory.h"
#include "tests/unit/check.h"

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"

/* Wednesday 3 March 2027, 10:20:30 UTC. */
static const int64_t now = 1804069230LL * MICROSECONDS_PER_SECOND;

static void use_zone(const char *zone)
{
    setenv("TZ", zone, 1);
    tzset();
}

/* Its start in UTC, and its length in seconds; or the error. */
static const char *read_as(const char *typed)
{
    static struct error err;
    struct moment moment;
    if (!moment_parse(typed, now, &moment, &err))
        return err.message;
    struct tm start;
    gmtime_r(&(time_t){moment.start / MICROSECONDS_PER_SECOND}, &start);
    size_t size = strftime(err.message, sizeof err.message, "%F %T", &start);
    snprintf(err.message + size, sizeof err.message - size, " +%.9g",
             (moment.end - moment.start) / 1e6);
    return err.message;
}

static void check_all(const char *const (*cases)[2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(read_as(cases[i][0]), cases[i][1]) != 0)
            FAIL("'%s' is %s, not %s", cases[i][0], read_as(cases[i][0]), cases[i][1]);
    }
}

TEST(times_are_read_as_people_type_them)
{
    static const char *const cases[][2] = {
        {" Now\r\n", "2027-03-03 10:20:30 +0"},
        {"15m", "2027-03-03 10:05:30 +0"},
        {"2027-03-01 08:00:05,250Z", "2027-03-01 08:00:05 +0.001"},
        {"-15 mins", "2027-03-03 10:05:30 +0"},
        {"1h30m", "2027-03-03 08:50:30 +0"},
        {"1.5h", "2027-03-03 08:50:30 +0"},
        {"an hour and 30 minutes ago", "2027-03-03 08:50:30 +0"},
        {"2 days ago", "2027-03-01 10:20:30 +0"},
        {"last week", "2027-02-24 10:20:30 +0"},
        {"last month", "2027-02-01 10:20:30 +0"},
        {"today", "2027-03-02 23:00:00 +86400"},
        {"Yesterday", "2027-03-01 23:00:00 +86400"},
        {"wednesday", "2027-03-02 23:00:00 +86400"},
        {"last wed", "2027-02-23 23:00:00 +86400"},
        {"last mon", "2027-02-28 23:00:00 +86400"},
        {"thursday", "2027-02-24 23:00:00 +86400"},
        {"31 Jan", "2027-01-30 23:00:00 +86400"},
        {"Dec 24th", "2026-12-23 23:00:00 +86400"},
        {"20270131", "2027-01-30 23:00:00 +86400"},
        {"2027/1/31", "2027-01-30 23:00:00 +86400"},
        {"2027-02", "2027-01-31 23:00:00 +2419200"},
        {"2026", "2025-12-31 23:00:00 +31536000"},
        {"9:05", "2027-03-03 08:05:00 +0"},
        {"12am", "2027-03-02 23:00:00 +0"},
        {"12:30 PM", "2027-03-03 11:30:00 +0"},
        {"yesterday at noon", "2027-03-02 11:00:00 +0"},
        {"2pm on monday", "2027-03-01 13:00:00 +0"},
        {"2026-07-01 14:30:05", "2026-07-01 12:30:05 +1"},
        {"2027-01-31T14:30:05.123Z", "2027-01-31 14:30:05 +0.001"},
        {"20270131T143005Z", "2027-01-31 14:30:05 +1"},
        {"2027-01-31T14:30-05:30", "2027-01-31 20:00:00 +0"},
        {"Sun Jan 31 14:30:05 CET 2027", "2027-01-31 13:30:05 +1"},
        {"Sun Jan 31 14:30:05 2027 -0800", "2027-01-31 22:30:05 +1"},
        {"Sun, 31 Jan 2027 14:30:05 GMT", "2027-01-31 14:30:05 +1"},
        {"@1801405805\n", "2027-01-31 14:30:05 +1"},
        {"1801405805123", "2027-01-31 14:30:05 +0.001"},
    };
    use_zone(BERLIN);
    check_all(cases, COUNT_OF(cases));
}

TEST(a_change_of_the_clocks_loses_no_hour)
{
    static const char *const cases[][2] = {
        {"2026-03-29", "2026-03-28 23:00:00 +82800"},
        {"2026-10-25", "2026-10-24 22:00:00 +90000"},
        {"2026-03-29 02:30", "2026-03-29 01:30:00 +0"},
        {"2026-10-25 02:30", "2026-10-25 00:30:00 +3600"},
    };
    use_zone(BERLIN);
    check_all(cases, COUNT_OF(cases));
}

TEST(what_is_in_doubt_is_refused)
{
    use_zone(BERLIN);
    EACH_STRING (typed, "", "15", "1M", "soon", "last", "13pm", "14:30 IST", "today tomorrow",
                 "Jan 14:30", "99999999999999999999d", "20000y", "now now", "2027-01-31x")
        CHECK_CONTAINS(read_as(typed), "is not a time; write one as");
    EACH_STRING (typed, "2027-02-29", "2027-13-01", "31 Apr", "25:00", "10:61")
        CHECK_CONTAINS(read_as(typed), "there is no such time");
    EACH_STRING (typed, "01/02/2027", "1.2.27", "3/4")
        CHECK_CONTAINS(read_as(typed), "its day or its month first");
}

TEST(a_time_that_the_c_library_prints_is_read_back)
{
    uint64_t seed = 1;
    static const char *const zones[] = {"UTC0", BERLIN, "NST3:30NDT,M3.2.0,M11.1.0", "<+13>-13"};
    for (const char *const *zone = zones; zone < zones + COUNT_OF(zones); zone++) {
        use_zone(*zone);
        EACH_STRING (format, "%F %T", "%FT%T%z", "%a, %d %b %Y %T %z", "%B %e, %Y %I:%M:%S %p",
                     "@%s") {
            for (int i = 0; i < 500; i++) {
                time_t seconds = check_random(&seed, 4000000000);
                char typed[80];
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
                strftime(typed, sizeof typed, format, localtime_r(&seconds, &(struct tm){0}));
                struct moment moment;
                struct error err;
                CHECK_OK(moment_parse(typed, now, &moment, &err), err);
                int64_t exact = seconds * MICROSECONDS_PER_SECOND;
                if (moment.start != exact && moment.end != exact + MICROSECONDS_PER_SECOND)
                    FAIL("'%s' in %s is %s", typed, *zone, read_as(typed));
            }
        }
    }
}

TEST(a_duration_needs_its_amount_and_unit)
{
    int64_t microseconds;
    struct error err;
    CHECK_OK(duration_read("1w 2d", &microseconds, &err), err);
    CHECK_INT(microseconds, 9 * 86400LL * MICROSECONDS_PER_SECOND);
    EACH_STRING (typed, "", "90", "d", "-1d", "1d ago")
        CHECK(!duration_read(typed, &microseconds, &err));
}
