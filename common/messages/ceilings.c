#include "common/messages/ceilings.h"

#include <sys/param.h>

#include "common/text/text.h"

void ceiling_add_amount(struct buffer *out, enum ceiling ceiling, int64_t amount)
{
    if (ceiling == CEILING_TIME) {
        text_add_duration(out, amount);
        return;
    }
    if (ceiling == CEILING_PROCESSES || ceiling == CEILING_CPUS) {
        buffer_printf(out, "%lld", (long long)amount);
        return;
    }
    const char *unit = "KMGT";
    double size = (double)amount / 1024;
    for (; size >= 1024 && unit[1]; unit++)
        size /= 1024;
    int64_t tenths = (int64_t)(size * 10 + 0.5);
    buffer_printf(out, "%.*f%c", tenths % 10 != 0, (double)tenths / 10, *unit);
}

int64_t disk_reserve(int64_t total, int64_t free)
{
    return MIN(MIN(total / 20, free / 2), INT64_C(2) << 30);
}
