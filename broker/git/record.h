/* What a session found at its start, which is all that is needed to finish it. It is kept in the
 * workspace's state, so that the next session can finish one that was killed. */
#pragma once

#include "broker/git/survey.h"
#include "broker/workspace.h"

struct git_known_config {
    const char *entry; /* in its git folder */
    const char *file;  /* where that leads */
    struct span text;
    bool redirected;       /* to a copy; else the agent could write the file itself */
    struct span copy_text; /* what that copy starts as */
};

/* Set `arena` and `root`, set `lock` to -1, and zero the rest. */
struct git_record {
    struct arena *arena;
    const char *root;
    struct git_reach reach;
    VEC(const char *) guarded_folders;
    VEC(struct git_pointer) pointers;
    VEC(struct git_known_config) configs;

    /* Once it is saved. */
    const char *path;
    const char *copies; /* a folder, which exists if any file is redirected */
    int lock;           /* held for as long as the session lives */
};

/* The name of a redirected file's copy. */
const char *git_record_copy_name(const struct git_record *record,
                                 const struct git_known_config *config);

/* Writes the record and the copies. */
bool git_record_save(struct git_record *record, const struct workspace *workspace,
                     struct error *err) MUST_CHECK;
/* Marks what was saved as finished, and frees. */
void git_record_discard(struct git_record *record);

/* Calls `finish` with each record whose session is dead, and discards it. */
void git_record_each_abandoned(const struct workspace *workspace,
                               void (*finish)(const struct git_record *record));
