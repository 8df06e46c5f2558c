/* The files that read rules mention. The watch is on the inode, so it sees every way to the
 * contents: links, descriptors, a new name, an exec. */
#pragma once

#include "shell-shim/reads/names.h"
#include "shell-shim/reads/queue.h"

/* How a file came to be found, and so what may have happened to it unseen. */
enum finding {
    FOUND_AT_START,
    FOUND_ON_ARRIVAL,     /* its folder was watched, which tells of all opens so far */
    FOUND_IN_NEW_FOLDER,  /* only its times can tell */
    FOUND_BEHIND_LINK,    /* likewise */
    FOUND_BY_OPEN,        /* of its name, in a folder that had not told of its arrival */
    FOUND_AFTER_OVERFLOW, /* anything may have */
};

struct linked_file {
    ino_t inode;
    char *path;
};

struct targets {
    struct files_view view;
    struct tally *tally;
    int most_fds; /* past which no name is held by a descriptor */
    struct watch_queue queue;
    void *all;        /* a tsearch tree, by watch */
    VEC(int) changed; /* the watches of those whose names are to be checked */
    bool any_is_held;
    size_t additions;   /* how often a file has been found there to watch */
    int64_t last_round; /* by the clock of files' times: what is older has been dealt with */
    /* Those with hard links on an overlay, where each name has an inode of its own to watch. */
    VEC(struct linked_file) linked;
    /* The mentioned symbolic links that lead to other names. Nothing tells when one comes to lead
     * to another file, so they are followed again before each decision, and when due. */
    string_vec links;
    bool links_are_due;
    int64_t last_followed; /* as last_round */
};

/* Watches the entry at `path`, whose folder `dir` is, and reports its reads as those of `shown`.
 * An entry that has gone is no failure. */
bool targets_add(struct targets *targets, int dir, const char *path, const char *shown,
                 enum finding finding, struct error *err) MUST_CHECK;
/* The same, by its path alone. */
bool targets_add_path(struct targets *targets, const char *path, enum finding finding,
                      struct error *err) MUST_CHECK;

/* Deals with the events that have been taken. `folders_moved` has it check every file's names, and
 * `is_final` says that a decision follows. */
bool targets_advance(struct targets *targets, bool folders_moved, bool is_final,
                     struct error *err) MUST_CHECK;
/* Reports a read of that file, if it is one of them. */
void targets_count_open(struct targets *targets, const struct stat *status);
/* When the sandbox stops being idle: reports those that the host has opened and not closed, as its
 * shell does for `weir session exec ... < FILE`. */
void targets_count_held(struct targets *targets);
