/* The record of which of a workspace's own files the user has accepted, and how the files that are
 * there now differ from it. */
#pragma once

#include <stdio.h>

#include "broker/command/command.h"
#include "broker/config/source.h"

struct trust_entry {
    struct source source; /* its text has NULL for data if the file is gone */
    const char *hash;
};

/* Set `workspace` and `arena`, and zero the rest. */
struct trust {
    const struct workspace *workspace;
    struct arena *arena;
    VEC(struct trust_entry) recorded;
    VEC(struct trust_entry) present;
    bool damaged; /* the record is malformed, and so vouches for nothing */
};

void trust_free(struct trust *trust);
#define cleanup_trust CLEANUP(trust_free)

const char *trust_record_path(const struct workspace *workspace, struct arena *arena);
bool trust_read_record(struct trust *trust, struct error *err) MUST_CHECK;
/* The accepted version of a file, or NULL. */
const struct source *trust_recorded(const struct trust *trust, const char *path);

/* Each says what is there now. */
void trust_add(struct trust *trust, const struct source *source);
void trust_add_missing(struct trust *trust, const char *path);
/* For files that are not in use this time: whatever was accepted of them stays so. */
void trust_keep(struct trust *trust, struct string_list paths);

bool trust_differs(const struct trust *trust);
/* Whether messages may quote the file. Whoever wrote weir.json or a link could otherwise have any
 * of the user's files printed. */
bool trust_may_quote(const struct trust *trust, const struct source *source);
void trust_describe_difference(const struct trust *trust, struct buffer *out);
void trust_show_difference(const struct trust *trust, FILE *out);

/* Replaces the record with what was added. */
bool trust_write_record(const struct trust *trust, struct error *err) MUST_CHECK;
