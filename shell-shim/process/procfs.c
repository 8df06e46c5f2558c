#include "shell-shim/process/procfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

const char *proc_stat_field(const char *line, int number)
{
    const char *field = strrchr(line, ')'); /* ends the second, which the process chooses */
    for (int passed = 2; field && passed < number; passed++)
        field = strchr(field + 1, ' ');
    return field;
}

int64_t proc_bytes(const char *value)
{
    uint64_t kilobytes = strtoull(value, NULL, 10);
    return 1024 * MIN(kilobytes, UINT64_C(1) << 36);
}

/* It starts "START-END rw-s". */
bool mapping_is_shared(const char *line)
{
    const char *modes = strchrnul(line, ' ');
    return strnlen(modes, 5) == 5 && modes[4] == 's';
}

/* A line starts "ID PARENT MAJOR:MINOR". */
dev_t mountinfo_device(const char *text, uint64_t mount)
{
    for (const char *line = text; line && *line; line = strchr(line + 1, '\n')) {
        char *field;
        if (strtoull(line, &field, 10) != mount || *field != ' ')
            continue;
        unsigned major_number = strtoul(strchrnul(field + 1, ' '), &field, 10);
        return *field == ':' ? makedev(major_number, strtoul(field + 1, NULL, 10)) : 0;
    }
    return 0;
}

/* The kernel escapes newlines in the process's name, so that cannot imitate a line. */
const char *proc_value(const struct buffer *text, const char *key)
{
    char start[32];
    snprintf(start, sizeof start, "\n%s:", key);
    const char *line = strstr(buffer_string(text), start);
    return line ? line + strlen(start) : NULL;
}

uint64_t proc_signals(const struct buffer *status, const char *key)
{
    return strtoull(proc_value(status, key) ?: "0", NULL, 16);
}
