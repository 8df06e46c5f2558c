/* Works out which of the host's files a sandbox sees, as a plan for the shim. */
#pragma once

#include "broker/image/image.h"
#include "broker/workspace.h"
#include "shell-shim/plan.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"
#define SYSTEM_SETTINGS "/etc"

struct view {
    struct plan plan;
    const struct workspace *workspace;
    struct arena *arena;      /* holds the plan's strings */
    struct root_image *image; /* NULL if the sandbox has the host's system */
    bool adds_settings;       /* to SYSTEM_SETTINGS */
    bool is_survey;           /* it is made to answer a question, and nothing will run */
};

/* Shows the host's `path` at the same place, with the links that lead to it. Refuses a path that
 * leaves a writable place through a link, since an earlier session could have made that link. */
bool view_grant(struct view *view, enum mount_kind kind, const char *path,
                struct error *err) MUST_CHECK;
/* Adds a mount, link, file or folder as it is. `path` has no link in it. */
void view_add(struct view *view, enum mount_kind kind, const char *path, const char *source);

/* Adds a read-only file below SYSTEM_SETTINGS, where the host has none. */
void view_add_setting(struct view *view, const char *path, const char *text);

/* Guards `path`, which need not exist, and pins each writable folder and link on the way to it.
 * Does nothing where the sandbox could not do the harm anyway. Call it after all grants. */
bool view_guard(struct view *view, enum guard_kind kind, const char *path, const char *target,
                struct error *err) MUST_CHECK;

/* Covers the entry at `path`, which has no link before its last component and need not exist. */
void view_cover(struct view *view, enum guard_kind kind, const char *path, const char *target);

/* Whether the sandbox sees the host's file at the resolved `path`. */
bool view_shows(const struct view *view, const char *path);
/* Where the image has the host's file at the resolved `path`, or NULL. */
const char *view_image_path(const struct view *view, const char *path);
/* Whether a sandbox of this session could change what `path` leads to, or what is there, but for
 * guards. */
bool view_can_alter(const struct view *view, const char *path);
/* A value for PATH, without the folders of which that is true. */
const char *view_safe_path(const struct view *view, const char *search);

/* These put the plan in the form that the shim needs: first its mounts, then its guards. */
void view_finish_mounts(struct view *view);
void view_finish_guards(struct view *view);
void view_free(struct view *view);
