/* An export as a file or on standard output. */
#pragma once

#include "broker/audit/export/output.h"
#include "broker/audit/shelf/shelf.h"

enum export_format {
    EXPORT_JSONL,
    EXPORT_CSV,
    EXPORT_OTLP,
    EXPORT_HTML,
};

/* By those numbers, and then NULL. */
extern const char *const export_format_names[];

/* Writes one history after another, each as far as it reached when its turn came. `selection` is
 * unresolved, or NULL for everything. */
bool export_write(struct output *output, enum export_format format, struct shelf *shelf,
                  const struct selection *selection, struct error *err) MUST_CHECK;
