/* `weir session apply`. */
#pragma once

#include "broker/review/changes/selection.h"

struct apply_options {
    struct string_list allowed;     /* as typed, as is the next */
    struct string_list overwritten; /* paths where the review wins over the host */
    const char *expected;           /* a digest from `diff`, or NULL */
    bool skips_conflicts;
    bool is_dry_run;
    bool is_json;
};

/* Prints what it did. `*is_complete` is whether it did all that was selected. */
bool apply_selection(struct selection *selection, const struct apply_options *options,
                     bool *is_complete, struct error *err) MUST_CHECK;
