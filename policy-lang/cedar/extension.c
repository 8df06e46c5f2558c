#include "policy-lang/cedar/extension.h"

#include <arpa/inet.h>

/* Once `failed` is set, what the functions return means nothing. */
struct scanner {
    struct span rest;
    bool failed;
};

static bool skip(struct scanner *scanner, const char *text)
{
    return span_skip(&scanner->rest, text);
}

static size_t digits_ahead(const struct scanner *scanner)
{
    size_t count = 0;
    while (count < scanner->rest.size && scanner->rest.data[count] >= '0' &&
           scanner->rest.data[count] <= '9')
        count++;
    return count;
}

static __int128 take_digits(struct scanner *scanner, size_t count)
{
    __int128 number = 0;
    scanner->failed |= !count || digits_ahead(scanner) < count;
    for (; count && !scanner->failed; count--, scanner->rest.size--) {
        number = number * 10 + (*scanner->rest.data++ - '0');
        scanner->failed = number > UINT64_MAX;
    }
    return number;
}

/* Exactly `count` digits after `prefix`, with a value of at most `most`. */
static int64_t take_part(struct scanner *scanner, const char *prefix, size_t count, int most)
{
    scanner->failed |= !skip(scanner, prefix);
    int64_t number = (int64_t)take_digits(scanner, count);
    scanner->failed |= number > most;
    return number;
}

static struct value finish(const struct scanner *scanner, enum value_type type, __int128 number)
{
    if (scanner->failed || scanner->rest.size || number < INT64_MIN || number > INT64_MAX)
        return (struct value){0};
    return (struct value){.type = type, .number = (int64_t)number};
}

/* In days since 1970. */
static int64_t take_date(struct scanner *scanner)
{
    static const int month_days[] = {0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    enum {
        DAYS_BEFORE_1970 = 719528
    };
    int64_t year = take_part(scanner, "", 4, 9999);
    int64_t month = take_part(scanner, "-", 2, 12);
    if (scanner->failed)
        return 0;
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    int64_t day = take_part(scanner, "-", 2, month_days[month] + (leap && month == 2));
    scanner->failed |= day == 0;

    int64_t days = year * 365 + (year + 3) / 4 - (year + 99) / 100 + (year + 399) / 400;
    for (int earlier = 1; earlier < month; earlier++)
        days += month_days[earlier] + (leap && earlier == 2);
    return days + day - 1 - DAYS_BEFORE_1970;
}

struct value datetime_parse(struct span text)
{
    struct scanner scanner = {text};
    int64_t time = take_date(&scanner) * DAY_MS;
    if (!scanner.rest.size)
        return finish(&scanner, VALUE_DATETIME, time);
    time += take_part(&scanner, "T", 2, 23) * HOUR_MS;
    time += take_part(&scanner, ":", 2, 59) * MINUTE_MS;
    time += take_part(&scanner, ":", 2, 59) * SECOND_MS;
    if (skip(&scanner, "."))
        time += take_part(&scanner, "", 3, 999);
    if (!skip(&scanner, "Z")) {
        bool west = skip(&scanner, "-");
        int64_t offset = take_part(&scanner, west ? "" : "+", 2, 23) * HOUR_MS;
        offset += take_part(&scanner, "", 2, 59) * MINUTE_MS;
        time += west ? offset : -offset;
    }
    return finish(&scanner, VALUE_DATETIME, time);
}

/* Returns the milliseconds in the unit that comes next, or 0. */
static int take_unit(struct scanner *scanner)
{
    static const struct {
        const char *name;
        int milliseconds;
    } units[] = {{"ms", 1}, {"s", SECOND_MS}, {"m", MINUTE_MS}, {"h", HOUR_MS}, {"d", DAY_MS}};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (skip(scanner, units[i].name))
            return units[i].milliseconds;
    return 0;
}

struct value duration_parse(struct span text)
{
    struct scanner scanner = {text};
    int sign = skip(&scanner, "-") ? -1 : 1, previous_unit = DAY_MS + 1;
    __int128 total = 0;
    do {
        __int128 amount = take_digits(&scanner, digits_ahead(&scanner));
        int unit = take_unit(&scanner);
        scanner.failed |= !unit || unit >= previous_unit;
        previous_unit = unit;
        total += amount * unit;
    } while (scanner.rest.size && !scanner.failed);
    return finish(&scanner, VALUE_DURATION, sign * total);
}

struct value decimal_parse(struct span text)
{
    enum {
        PLACES = 4,
        SCALE = 10000
    };
    struct scanner scanner = {text};
    int sign = skip(&scanner, "-") ? -1 : 1;
    __int128 whole = take_digits(&scanner, digits_ahead(&scanner));
    scanner.failed |= !skip(&scanner, ".");
    size_t places = digits_ahead(&scanner);
    scanner.failed |= places > PLACES;
    __int128 fraction = take_digits(&scanner, places);
    for (; places < PLACES; places++)
        fraction *= 10;
    return finish(&scanner, VALUE_DECIMAL, sign * (whole * SCALE + fraction));
}

struct value ip_parse(struct span text)
{
    char address[INET6_ADDRSTRLEN] = "";
    const char *slash = text.size ? memchr(text.data, '/', text.size) : NULL;
    size_t size = slash ? (size_t)(slash - text.data) : text.size;
    if (!size || size >= sizeof address)
        return (struct value){0};
    memcpy(address, text.data, size);

    bool v6 = strchr(address, ':');
    struct value value = {.type = VALUE_IP, .ip = {.size = v6 ? 16 : 4, .prefix = v6 ? 128 : 32}};
    struct scanner scanner = {{text.data + size, text.size - size}};
    if (skip(&scanner, "/")) {
        size_t digits = digits_ahead(&scanner);
        scanner.failed = digits > 3 || (digits > 1 && scanner.rest.data[0] == '0');
        value.ip.prefix = take_part(&scanner, "", digits, value.ip.prefix);
    }
    /* Cedar has no IPv4 address written inside an IPv6 one. */
    if (scanner.failed || scanner.rest.size || strlen(address) != size ||
        (v6 && strchr(address, '.')) ||
        inet_pton(v6 ? AF_INET6 : AF_INET, address, value.ip.address) != 1)
        return (struct value){0};
    return value;
}
