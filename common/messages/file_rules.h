/* Which files a policy's rules mention. Only access to those becomes an action. This says nothing
 * of verdicts, so the sandbox may hold it. */
#pragma once

#include "common/arena.h"
#include "common/buffer.h"

enum file_access {
    FILE_READ,
    FILE_WRITE,
    FILE_DELETE,
    FILE_ACCESS_COUNT,
};

struct file_pattern {
    /* For a path as rules see it. `*` matches anything, slashes too, and a backslash makes the next
     * character plain. */
    const char *glob;
    /* Otherwise it only tells mentioned paths apart, as an exception to a rule does. */
    bool selects;
    /* So many of the patterns straight after it take their paths out of what it selects. */
    size_t exceptions;
};

struct file_patterns {
    VEC(struct file_pattern) all;
};

struct file_rules {
    struct file_patterns of[FILE_ACCESS_COUNT];
    const char *workspace; /* these two are resolved */
    const char *home;
    bool is_reviewed; /* so renames go through the shim whatever the rules; see files/lift.h */
};

static inline bool file_rules_name(const struct file_rules *rules, enum file_access access)
{
    return rules->of[access].all.count > 0;
}

/* Whether the sandbox's changes to files must go through the shim. */
static inline bool file_rules_judge_changes(const struct file_rules *rules)
{
    return file_rules_name(rules, FILE_WRITE) || file_rules_name(rules, FILE_DELETE) ||
           rules->is_reviewed;
}

/* For a path as rules see it. */
bool file_glob_matches(const char *glob, const char *spelt);
bool file_patterns_select(const struct file_patterns *patterns, const char *spelt);

/* The paths below are resolved, as the sandbox sees them. */
bool file_rules_mention(const struct file_rules *rules, enum file_access access, const char *path);
/* Whether anything inside `folder`, at any depth, could be mentioned. */
bool file_rules_reach_into(const struct file_rules *rules, enum file_access access,
                           const char *folder);
/* Whether each pattern matches both paths or neither. */
bool file_rules_alike(const struct file_rules *rules, enum file_access access, const char *first,
                      const char *second);

void file_rules_put(struct buffer *out, const struct file_rules *rules);
/* The strings stay in the payload, and the patterns are in `arena`. */
void file_rules_read(struct reader *payload, struct file_rules *rules, struct arena *arena);
