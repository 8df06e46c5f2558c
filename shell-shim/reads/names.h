/* The names of one watched file. Giving it one that the rules tell apart counts as reading it,
 * since a later session would not know it. */
#pragma once

#include <sys/stat.h>

#include "shell-shim/reads/regions.h"
#include "shell-shim/reads/tally.h"

/* The sandbox's files, as this process reaches them. */
struct files_view {
    const struct regions *regions;
    int root;
    const char *prefix; /* its path, or "" if it is the process's own root */
};

/* These return descriptors as O_PATH does, follow no link, and set errno. */
int open_folder_of(const struct files_view *view, const char *path);
int open_entry(int folder, const char *path);
/* For an entry that could not be watched for want of permission. Fails if the sandbox could give
 * itself that permission. */
bool check_stays_closed(int folder, const char *path, struct error *err) MUST_CHECK;

struct name {
    int fd; /* follows the entry wherever it moves, or -1 */
    bool is_gone;
    char *path;
    char *shown; /* the mentioned path that leads here, or did */
};

struct names {
    struct stat status; /* the file's, at the last check */
    VEC(struct name) all;
};

/* Takes `fd`. Without one, a name that is gone while its file lives counts as read. */
void names_add(struct names *names, int fd, const char *path, const char *shown);
void names_free(struct names *names);

struct name_check {
    struct files_view view;
    struct tally *tally;
    bool is_final; /* a decision follows */
};

/* After a change to the file's links, or a move. Returns false if it is too early to tell. */
bool names_check(struct names *names, struct name_check *check);
