/* The steps of git.h, from a session's start to its end. */
#include "broker/git/finish/finish.h"
#include "broker/git/git.h"
#include "broker/git/guard.h"
#include "broker/git/home/home.h"
#include "broker/git/home/query.h"
#include "broker/git/layout.h"
#include "broker/probe.h"

struct git_session {
    struct arena arena;
    const char *common;
    struct git_sources global;
    struct git_query query;
    struct git_record record;
    bool guarded;
};

static void finish(const struct git_record *record)
{
    git_disarm(record);
    git_carry_back(record);
}

/* Anyone who could write the workspace could have written its `.git`, so what counts is that the
 * git folder, out of their reach, names the workspace. */
static bool points_back(struct git_session *git, const char *folder, const char *common)
{
    const char *tree = git_tree_of(&git->arena, folder);
    const char *owner = git_worktree_owner(&git->arena, folder);
    return !git_reach_covers(&git->record.reach, folder) && tree &&
           string_equal(tree, git->record.root) &&
           (string_equal(common, folder) || (owner && string_equal(common, owner)));
}

static bool find_repository(struct git_session *git, struct view *view, struct error *err)
{
    const char *folder = git_folder_of(&git->arena, git->record.root);
    const char *common = folder ? git_common_of(&git->arena, folder) : NULL;
    if (!common)
        return true;
    if (!git_reach_covers(&git->record.reach, common)) {
        if (!git_reach_covers(&git->record.reach, git->record.root) ||
            !git_is_folder(&git->arena, folder))
            return true;
        const struct workspace *workspace = view->workspace;
        /* The agent may have written a `.git` that leads past the review. */
        if (workspace->review && !string_equal(common, workspace->reviewed_git ?: ""))
            return true;
        if (!points_back(git, folder, common)) {
            if (!view_shows(view, common))
                report("git will not work in the sandbox: %s does not name this workspace as its "
                       "own. If it is, run `git worktree repair` or add it to files.write",
                       common);
            return true;
        }
        if (!view_grant(view, MOUNT_WRITE, arena_string(view->arena, common), err))
            return false;
    }
    git->common = common;
    return true;
}

struct git_session *git_session_begin(struct view *view, struct error *err)
{
    const struct workspace *workspace = view->workspace;
    if (!probes_were_sound(err)) /* or finishing would take the fault for its own */
        return NULL;
    git_record_each_abandoned(workspace, finish);

    struct git_session *git = allocate(sizeof *git);
    git->record = (struct git_record){
        .arena = &git->arena, .root = arena_string(&git->arena, workspace->root), .lock = -1};
    git->global = (struct git_sources){&git->arena, workspace->home, &git->record.reach};
    git_reach_add_mounts(&git->record.reach, &view->plan);
    if (!find_repository(git, view, err) || !git_sources_add_global(&git->global, err)) {
        git_session_end(git);
        return NULL;
    }
    if (git_home_needs_query(&git->global))
        git_query_start(&git->query, view);
    return git;
}

bool git_session_guard(struct git_session *git, struct view *view,
                       const struct network_settings *network, struct error *err)
{
    struct git_reach *reach = &git->record.reach;
    reach->places.count = 0;
    git_reach_add_mounts(reach, &view->plan);
    VEC_EACH (place, &reach->places) /* the view may be gone by the end */
        place->path = arena_string(&git->arena, place->path);

    bool sealed = false;
    if (!git_guard_all(view, &git->record, &git->global, &sealed, err))
        return fail_within(err, "cannot protect git's hooks and configuration");
    git->guarded = true;
    git_query_collect(&git->query, &git->global);
    git_home_add(view, &git->global, sealed, network);
    return true;
}

const char *git_session_common_dir(const struct git_session *git)
{
    return git->common;
}

void git_session_end(struct git_session *git)
{
    if (!git)
        return;
    git_query_cancel(&git->query);
    if (git->guarded)
        finish(&git->record);
    git_record_discard(&git->record);
    git_sources_free(&git->global);
    arena_free(&git->arena);
    free(git);
}
