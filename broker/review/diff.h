/* `weir session diff`. */
#pragma once

#include "broker/review/changes/selection.h"

struct diff_options {
    bool is_stat; /* a list of files, without the patch */
    bool is_json;
};

/* Prints it on stdout, and what a person must know of it on stderr. `*is_whole` is false if some
 * file was too large for the patch. */
bool diff_print(struct selection *selection, struct diff_options options, bool *is_whole,
                struct error *err) MUST_CHECK;
