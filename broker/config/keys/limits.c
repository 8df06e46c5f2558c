#include "broker/config/keys/limits.h"

#define MIB (INT64_C(1) << 20)
#define TIB (INT64_C(1) << 40)

/* "8G", "8 GiB", "8gb" and "1.5G" are all in powers of 1024. Returns bytes, or -1. */
static int64_t size_of(const json_t *value)
{
    static const char digits[] = "0123456789", units[] = "kmgt";
    const char *text = json_string_value(value) ?: "";
    const char *rest = text + strspn(text, digits);
    if (rest == text)
        return -1;
    size_t decimals = *rest == '.' ? strspn(rest + 1, digits) : 0;
    if (decimals == 1 || decimals == 2) /* "1.024G" could as well be a thousand and more */
        rest += 1 + decimals;
    rest += *rest == ' ';
    const char *unit = *rest ? strchr(units, *rest | 0x20) : NULL;
    if (!unit || (rest[1] && strcasecmp(rest + 1, "B") != 0 && strcasecmp(rest + 1, "i") != 0 &&
                  strcasecmp(rest + 1, "iB") != 0))
        return -1;
    double bytes = strtod(text, NULL) * (double)(INT64_C(1) << 10 * (unit - units + 1));
    return bytes < (double)INT64_MAX ? (int64_t)bytes : -1;
}

/* Container tools write 2 as 2.0 or "2". Returns -1 for anything but a whole number. */
static int64_t count_of(const json_t *value)
{
    int64_t count;
    if (json_is_string(value))
        return span_to_number(span_of(json_string_value(value)), 10, &count) ? count : -1;
    double number = json_number_value(value);
    return number > 0 && number <= INT32_MAX && number == (int32_t)number ? (int32_t)number : -1;
}

static const struct {
    int64_t (*parse)(const json_t *value);
    int64_t least, most;
    const char *form;
} ranges[CEILING_COUNT] = {
    [CEILING_MEMORY] = {size_of, 16 * MIB, 64 * TIB, "a size from \"16M\" to \"64T\""},
    [CEILING_PROCESSES] = {count_of, 1, 4000000, "a whole number from 1 to 4000000"},
    [CEILING_CPUS] = {count_of, 1, 1024, "a whole number from 1 to 1024"},
    [CEILING_DISK] = {size_of, MIB, 1024 * TIB, "a size from \"1M\" to \"1024T\""},
    [CEILING_TIME] = {duration_of, 1, INT64_C(3650) * 24 * 60 * 60,
                      "a whole number of s, m, h or d from \"1s\" to \"3650d\""},
    [CEILING_LOG] = {size_of, MIB, 1024 * TIB, "a size from \"1M\" to \"1024T\""},
};

static bool read_limit(const struct parser *parser, const struct node *node)
{
    enum ceiling ceiling = (enum ceiling)(node->key - limits_keys);
    bool none = string_equal(json_string_value(node->value) ?: "", "none");
    int64_t most = none ? 0 : ranges[ceiling].parse(node->value);
    if (!none && (most < ranges[ceiling].least || most > ranges[ceiling].most))
        return reject(parser, node, "\"%s\" must be %s, such as %s, or \"none\"", node->name,
                      ranges[ceiling].form, node->key->example);
    struct ceilings *limits = &parser->settings->isolation.limits;
    limits->most[ceiling] = most;
    limits->asked[ceiling] = true;
    return true;
}

const struct key limits_keys[] = {
    [CEILING_MEMORY] = {"memory", ANY_TYPE, "\"8G\"", read_limit},
    [CEILING_PROCESSES] = {"processes", ANY_TYPE, "4096", read_limit},
    [CEILING_CPUS] = {"cpus", ANY_TYPE, "2", read_limit},
    [CEILING_DISK] = {"disk", ANY_TYPE, "\"10G\"", read_limit},
    [CEILING_TIME] = {"time", ANY_TYPE, "\"8h\"", read_limit},
    [CEILING_LOG] = {"log", ANY_TYPE, "\"4G\"", read_limit},
    [CEILING_COUNT] = {0},
};
