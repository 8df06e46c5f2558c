#include "broker/review/tenancy.h"

#include <sys/file.h>
#include <sys/mman.h>

#include "broker/git/layout.h"
#include "broker/review/changes/conflicts.h"
#include "broker/review/durability.h"
#include "broker/review/fork.h"
#include "broker/review/git/base.h"
#include "broker/review/git/commits.h"
#include "broker/review/rewind.h"
#include "broker/review/snapshots.h"
#include "broker/review/store.h"
#include "broker/session/registry.h"
#include "common/file.h"

/* Whether the sandbox gets it is for git/session.c to say. */
static const char *find_outside_git(const struct workspace *workspace, struct arena *arena)
{
    const char *folder = git_folder_of(arena, workspace->root);
    if (!folder || !git_is_folder(arena, folder))
        return NULL;
    const char *common = git_common_of(arena, folder);
    return common && !path_below(common, workspace->root) && !path_below(workspace->home, common)
               ? common
               : NULL;
}

static bool has_same_folders(const struct review *review, const struct workspace *workspace)
{
    const struct review_layer *layers = review->layers.items;
    return string_equal(layers[0].real, workspace->root) &&
           string_equal(review->layers.count > 1 ? layers[1].real : "",
                        workspace->reviewed_git ?: "");
}

/* Files are stamped by the coarse clock or, lately, by a finer one. What the host wrote just before
 * the start must not look later than it, so the time is read off a file that is stamped now. */
static bool begin_now(struct review *review, struct error *err)
{
    struct stat status;
    if (fstat(review->lock, &status) < 0 || futimens(review->lock, NULL) < 0 ||
        fstat(review->lock, &status) < 0)
        return fail_errno(err, "cannot stamp %s", review->folder);
    review->began = status.st_ctim;
    return git_base_record(review, err) && review_save(review, err);
}

static bool create(struct tenancy *tenancy, struct error *err)
{
    struct review *review = &tenancy->review;
    review_add_layers(review, &tenancy->workspace, &tenancy->arena);
    return review_renew_tree(review, NULL, err) && begin_now(review, err);
}

static bool explain_mismatch(const struct review *review, const char *root, struct error *err)
{
    const char *real = review->layers.items[0].real;
    error_set(err, "%s is a review of %s", review->name, real);
    if (string_equal(real, root))
        error_append(err, ", from when its git folder was another");
    error_append(err, ". Choose another name, or drop it with `weir session discard %s`",
                 review->name);
    return false;
}

static bool make_or_resume(struct tenancy *tenancy, const char *name, struct error *err)
{
    struct review *review = &tenancy->review;
    const struct workspace *workspace = &tenancy->workspace;
    if (!review_claim(review, workspace->state_root, name, &tenancy->arena, err))
        return false;
    if (!review->layers.count)
        return create(tenancy, err);
    if (review->is_running)
        return fail(err, "a session is still working in the review %s", name);
    bool is_blank = review_has(review, REVIEW_BLANK);
    if (has_same_folders(review, workspace)) {
        if (!is_blank)
            conflicts_carry_over(review);
        if (!snapshot_finish_restoring(review, err))
            return false;
        if (is_blank)
            return begin_now(review, err);
        commits_catch_up(review);
        return true;
    }
    if (!is_blank)
        return explain_mismatch(review, workspace->root, err);
    bool removed = review_remove(review, err);
    review_close(review);
    return removed && make_or_resume(tenancy, name, err);
}

static bool share_tree(struct tenancy *tenancy, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    const char *path = review_path(&tenancy->review, REVIEW_TREE, &tenancy->arena);
    if (!file_read(AT_FDCWD, path, REVIEW_TREE_DIGITS, &text, err))
        return false;
    char *tree = mmap(NULL, REVIEW_TREE_DIGITS + 1, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (tree == MAP_FAILED)
        return fail_errno(err, "cannot name the tree");
    tenancy->workspace.id = tenancy->tree = tree;
    if (text.size < REVIEW_TREE_DIGITS) /* the machine lost power */
        return review_renew_tree(&tenancy->review, tree, err);
    memcpy(tree, text.data, text.size);
    return true;
}

static bool occupy(struct tenancy *tenancy, struct error *err)
{
    int folder = tenancy->review.lock;
    tenancy->running = openat(folder, REVIEW_RUNNING, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    return (tenancy->running >= 0 && flock(tenancy->running, LOCK_EX | LOCK_NB) == 0 &&
            (unlinkat(folder, REVIEW_BLANK, 0) == 0 || errno == ENOENT)) ||
           fail_errno(err, "cannot take up %s", tenancy->review.folder);
}

struct tenancy *tenancy_begin(const struct session_options *options, struct error *err)
{
    struct tenancy *tenancy = allocate(sizeof *tenancy);
    struct review *review = &tenancy->review;
    tenancy->running = -1;
    tenancy->overlay = NO_OVERLAY;
    tenancy->workspace = *options->workspace;
    tenancy->workspace.reviewed_git = find_outside_git(options->workspace, &tenancy->arena);
    bool begun = make_or_resume(tenancy, options->registration->name, err) &&
                 durability_mark(review, err) && occupy(tenancy, err) && share_tree(tenancy, err) &&
                 fork_save_settings(review, options, err) &&
                 overlay_enter(&tenancy->overlay, review, options->config->history, err);
    if (review->folder)
        close_fd(&review->lock);
    if (!begun) {
        tenancy_end(tenancy, options);
        return NULL;
    }
    tenancy->workspace.review = review->folder;
    tenancy->is_fork = review_has(review, FORK_MARK);
    return tenancy;
}

void tenancy_plan(struct tenancy *tenancy, struct plan *plan)
{
    if (!tenancy)
        return;
    tenancy->plan = plan;
    if (file_rules_name(&plan->file_rules, FILE_READ))
        plan->real_workspace = tenancy->overlay.read_only;
    lookout_plan(&tenancy->lookout, &tenancy->review, &tenancy->overlay, plan);
}

static bool holds_nothing(int upper, int real, int depth);

/* A folder is copied up for any file that was in it for a moment, such as a lock of git's. Weir
 * itself makes a missing folder of hooks. */
static bool is_no_change(int upper, int real, const char *name, int depth)
{
    struct stat own, base;
    if (fstatat(upper, name, &own, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    bool is_new = fstatat(real, name, &base, AT_SYMLINK_NOFOLLOW) < 0;
    if (is_new ? !(depth == 1 && string_equal(name, "hooks")) : own.st_mode != base.st_mode)
        return false;
    if (S_ISREG(own.st_mode))
        return layer_has_same_bytes(upper, real, name);
    cleanup_fd int inner = layer_open_folder(upper, name);
    cleanup_fd int inner_real = layer_open_folder(real, name);
    return depth < LAYER_MOST_DEPTH && (is_new || !layer_is_opaque(inner)) &&
           holds_nothing(inner, inner_real, depth + 1);
}

static bool holds_nothing(int upper, int real, int depth)
{
    cleanup_dir DIR *listing = layer_list(upper);
    for (const char *name; listing && (name = next_name(listing));) {
        if (!is_no_change(upper, real, name, depth))
            return false;
    }
    return listing && errno == 0;
}

static bool is_blank(const struct review *review)
{
    VEC_EACH (layer, &review->layers) {
        cleanup_fd int upper = layer_open_folder(AT_FDCWD, layer->upper);
        cleanup_fd int real = layer_open_folder(AT_FDCWD, layer->real);
        if (!holds_nothing(upper, real, 0))
            return false;
    }
    return !review_has(review, REVIEW_SNAPSHOTS);
}

/* A blank review stays for whoever knows its name, so that `diff` finds it and its tree lasts. */
static bool put_away_if_blank(const struct review *review, bool is_known, struct error *err)
{
    /* This notes what the changed files were, so that the host's later edits can be told exactly.
     */
    struct review ended = *review;
    ended.is_running = false;
    cleanup_arena struct arena arena = {0};
    CLEANUP(changes_free) struct changes changes;
    (void)!changes_find(&changes, &ended, &arena, err);
    if (is_blank(review))
        return is_known ? review_make_blank(review, err) : review_remove(review, err);
    commits_note_bases(review);
    return false;
}

static void leave(struct tenancy *tenancy, const struct session_options *options,
                  bool sees_real_files)
{
    const char *name = tenancy->review.name;
    CLEANUP(review_close) struct review review = {0};
    struct error err;
    bool is_locked = review_lock(&review, tenancy->workspace.state_root, name, FAIL_IF_LOCKED,
                                 &tenancy->arena, &err);
    if (is_locked && tenancy->was_rewound)
        rewind_drop_copies(&review);
    bool is_put_away =
        is_locked && sees_real_files && put_away_if_blank(&review, !options->is_nameless, &err);
    if (is_locked && !is_put_away)
        durability_settle(&review);
    close_fd(&tenancy->running);
    if (!is_put_away && options->argv && tenancy->workspace.review)
        report(REVIEW_IS_KEPT, name, name);
}

void tenancy_end(struct tenancy *tenancy, const struct session_options *options)
{
    if (!tenancy)
        return;
    lookout_stop(&tenancy->lookout);
    bool sees_real_files = overlay_close(&tenancy->overlay, &tenancy->review);
    if (tenancy->running >= 0)
        leave(tenancy, options, sees_real_files);
    if (tenancy->tree)
        munmap(tenancy->tree, REVIEW_TREE_DIGITS + 1);
    review_close(&tenancy->review);
    arena_free(&tenancy->arena);
    free(tenancy);
}

bool tenancy_check_name_is_free(const struct registration *claim, struct error *err)
{
    if (review_is_pending(claim->state_root, claim->name))
        return fail(err,
                    "%s is the name of a review. Add --review to go on with it, choose another "
                    "name, or drop it with `weir session discard %s`",
                    claim->name, claim->name);
    cleanup_arena struct arena arena = {0};
    CLEANUP(review_close) struct review blank = {0};
    const char *folder =
        arena_printf(&arena, "%s/" REVIEWS_FOLDER "/%s", claim->state_root, claim->name);
    return access(folder, F_OK) < 0 ||
           (review_claim(&blank, claim->state_root, claim->name, &arena, err) &&
            (!review_has(&blank, REVIEW_BLANK) || review_remove(&blank, err)));
}
