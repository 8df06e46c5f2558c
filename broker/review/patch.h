/* Writes changes in the format that `git apply` takes. */
#pragma once

#include "broker/config/diff.h"
#include "broker/review/changes/changes.h"

enum patch_style {
    PATCH_EXACT,
    PATCH_TO_READ, /* safe on a terminal, and without the data of binary files */
};

struct patch_format {
    enum patch_style style;
    bool has_sha256_ids; /* as the real repository has, since git checks those of binary files */
    const char *prefix;  /* the workspace's path in the repository that it is a part of, or NULL */
};

struct patch_facts {
    struct diff_totals lines;
    bool is_binary;
    bool is_too_large;
    const char *absence; /* why a change to a file or link is not in the patch, or NULL */
};

struct patch_format patch_format_for(const struct changes *changes, enum patch_style style);

/* Pins the change to the very bytes that it adds. One that a running session has taken back
 * meanwhile is left. */
bool patch_add(struct buffer *out, const struct changes *changes, struct change *change,
               struct patch_format format, struct patch_facts *facts, struct error *err) MUST_CHECK;

/* Bare if it can be, else quoted as git does. Either is safe on a terminal. */
void patch_add_name(struct buffer *out, const char *prefix, const char *path);
