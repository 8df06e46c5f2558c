/* Git's part of a review: all that lies in the `.git` of a repository, and in the layers after the
 * first. The list of changes leaves that out. */
#pragma once

#include "broker/config/json.h"
#include "broker/review/consent.h"
#include "broker/review/review.h"

/* Whether the `.git` in that folder of the workspace is one, and not just so named. */
bool commits_has_repository(const struct review *review, const char *path);
/* The workspace's real git folder, relative to it, or NULL if that is not in there. */
const char *commits_own_folder(const struct review *review, struct arena *arena);

/* When a session ends: records where the nested repositories that it has touched stand. */
void commits_note_bases(const struct review *review);
/* Before a session resumes: puts what the user has committed since into the review's index, or
 * the agent's next commit would undo it. */
void commits_catch_up(const struct review *review);

/* All zeroes if git has nothing to bring back. */
struct commits_summary {
    struct buffer text; /* whole lines for a person, safe on a terminal */
    json_t *json;       /* the "git" member of `diff --json` */
    /* Bytes that differ whenever an apply would bring something else. They go into the digest. */
    struct buffer identity;
};

/* `skipped` are the working trees, relative to the workspace, of repositories to leave out. */
bool commits_describe(const struct review *review, const struct workspace *surroundings,
                      struct string_list skipped, struct commits_summary *summary,
                      struct arena *arena, struct error *err) MUST_CHECK;

/* Set the first five, and zero the rest. */
struct commits_application {
    const struct review *review;
    const struct workspace *surroundings;
    const struct consent *consent;
    struct arena *arena;
    struct string_list skipped;
    /* Results. Each item is a line for a person, as raw text. */
    string_vec conflicts; /* what has changed on the host meanwhile */
    string_vec held;      /* what lacks its yes, and stays in the review */
    string_vec applied;
    bool is_unfinished;        /* a rebase or merge can be continued only in the review */
    struct commits_plan *plan; /* commits.c's own */
};

/* For a whole apply, before any file is written. It changes nothing real, fills `conflicts` and
 * `held`, and asks what needs asking. */
bool commits_prepare(struct commits_application *application, struct error *err) MUST_CHECK;
/* After the files have been written. It does all that is neither held nor in conflict. */
bool commits_apply(struct commits_application *application, struct error *err) MUST_CHECK;
/* After all has been applied, in a review that stays and has no session: has the next one see the
 * real repository again, with what the user does to it meanwhile. */
void commits_uncover(const struct commits_application *application);
/* In place of commits_apply, for a dry run: only fills `applied`. */
void commits_foretell(struct commits_application *application);
void commits_application_free(struct commits_application *application);
