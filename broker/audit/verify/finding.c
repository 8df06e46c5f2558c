#include "broker/audit/verify/finding.h"

#include <stdarg.h>
#include <stdio.h>

static int64_t rank(const struct finding *finding)
{
    if (finding->flaw == FLAW_NONE)
        return INT64_MAX;
    /* It may only mean that a key was not given, so it must not hide anything else. */
    if (finding->flaw == FLAW_UNKNOWN_KEY)
        return INT64_MAX - 1;
    return finding->last ?: INT64_MAX - 2;
}

void finding_merge(struct finding *finding, const struct finding *other)
{
    if (finding->flaw == FLAW_NONE || rank(other) < rank(finding))
        *finding = *other;
}

void finding_add(struct finding *finding, enum flaw flaw, int64_t first, int64_t last,
                 const char *format, ...)
{
    struct finding found = {flaw, first, last};
    va_list args;
    va_start(args, format);
    vsnprintf(found.message, sizeof found.message, format, args);
    va_end(args);
    finding_merge(finding, &found);
}

const char *flaw_name(enum flaw flaw)
{
    static const char *const names[] = {
        [FLAW_NONE] = "none",         [FLAW_CHANGED] = "changed",
        [FLAW_REMOVED] = "removed",   [FLAW_REORDERED] = "reordered",
        [FLAW_INSERTED] = "inserted", [FLAW_REWRITTEN] = "rewritten",
        [FLAW_UNSEALED] = "unsealed", [FLAW_REPLACED] = "replaced",
        [FLAW_CUT] = "cut",           [FLAW_SCHEMA] = "schema",
        [FLAW_DAMAGED] = "damaged",   [FLAW_UNKNOWN_KEY] = "unknown-key",
    };
    return names[flaw];
}
