/* Works out which refs the agent has moved, and which of those need a yes. */
#include "broker/git/layout.h"
#include "broker/review/git/run.h"

static bool is_head(const char *name)
{
    return string_equal(name, "HEAD");
}

static bool is_remote(const char *name)
{
    return starts_with(name, "refs/remotes/");
}

/* Others, such as refs/replace, change what the host's git shows or does. */
static bool may_come_back(const struct ref *ref, const char *real)
{
    const char *target = ref_target(ref->value);
    if (is_head(ref->name))
        return ref->value[0] && (!target || starts_with(target, "refs/heads/"));
    if (target || ref_target(real))
        return target && is_remote(ref->name) && is_remote(target) && !real[0];
    if (starts_with(ref->name, STASH_ENTRY))
        return string_equal(ref->name + strlen(STASH_ENTRY), ref->value);
    return starts_with(ref->name, "refs/heads/") || starts_with(ref->name, "refs/tags/") ||
           starts_with(ref->name, "refs/notes/") || is_remote(ref->name);
}

static void note_left(struct repository *repository, const struct ref *ref)
{
    if (string_equal(ref->name, "refs/stash"))
        return;
    const char *note =
        starts_with(ref->name, STASH_ENTRY) && !ref->value[0]
            ? arena_printf(repository->arena, "the stash entry %.12s was dropped, but you keep it",
                           ref->name + strlen(STASH_ENTRY))
            : arena_printf(repository->arena, "the change to %s does not come back", ref->name);
    vec_push(&repository->notes, note);
}

static void compare(struct repository *repository, const struct ref *ref)
{
    const char *real = refs_value(&repository->real, ref->name);
    const char *base = refs_value(&repository->base, ref->name);
    if (string_equal(ref->value, real) || string_equal(ref->value, base) ||
        (!repository->owns_refs && !is_head(ref->name)))
        return;
    if (!may_come_back(ref, real)) {
        note_left(repository, ref);
        return;
    }
    /* What the user made meanwhile can be hidden inside, by the agent's copy of packed-refs. */
    if (!ref->value[0] && string_equal(base, UNKNOWN_VALUE))
        return;
    vec_push(&repository->moves, (struct move){ref, real});
}

static int compare_moves(const void *a, const void *b)
{
    return strcmp(((const struct move *)a)->ref->name, ((const struct move *)b)->ref->name);
}

static void sort_moves(struct repository *repository)
{
    if (repository->moves.count)
        qsort(repository->moves.items, repository->moves.count, sizeof(struct move), compare_moves);
}

void moves_find(struct repository *repository)
{
    VEC_EACH (ref, &repository->inside)
        compare(repository, ref);
    VEC_EACH (ref, &repository->real) {
        if (refs_value(&repository->inside, ref->name)[0])
            continue;
        struct ref *deleted = arena_new(repository->arena, struct ref, 1);
        *deleted = (struct ref){ref->name, "", ""};
        compare(repository, deleted);
    }
    sort_moves(repository);
}

struct move *moves_get(const struct repository *repository, const char *name)
{
    struct move key = {&(struct ref){name}};
    return repository->moves.count ? bsearch(&key, repository->moves.items, repository->moves.count,
                                             sizeof key, compare_moves)
                                   : NULL;
}

static const char *value_after(const struct repository *repository, const char *name,
                               bool only_accepted)
{
    const struct move *move = moves_get(repository, name);
    /* A further worktree's branch moves with the repository that has its refs. */
    if (!repository->owns_refs && !is_head(name) && !only_accepted)
        return refs_value(&repository->inside, name);
    if (move && (!only_accepted || (move->is_accepted && move->kind != MOVE_CONFLICT)))
        return move->ref->value;
    return refs_value(&repository->real, name);
}

const char *moves_head_commit(const struct repository *repository, bool only_accepted)
{
    const char *value = value_after(repository, "HEAD", only_accepted);
    if (ref_target(value))
        value = value_after(repository, ref_target(value), only_accepted);
    return ref_target(value) ? "" : value;
}

const char *move_aside_name(const struct repository *repository, const struct move *move)
{
    const char *name = move->ref->name;
    bool is_tag = starts_with(name, "refs/tags/");
    const char *rest = is_head(name) ? "detached" : strchr(name + strlen("refs/"), '/') + 1;
    return arena_printf(repository->arena, "refs/%s/%s-%.8s", is_tag ? "tags" : "heads", rest,
                        move->ref->value);
}

/* Sets `*holds` if all the history of the commit `older` is in that of `newer`. */
static bool contains(const struct repository *repository, const char *newer, const char *older,
                     bool *holds, struct error *err)
{
    *holds = false;
    if (!is_object_id(span_of(newer)) || !is_object_id(span_of(older)))
        return true;
    cleanup_buffer struct buffer lacking = {0};
    if (!run_git(repository, ((struct git_run){IN_VERIFIED, .output = &lacking}), err, "rev-list",
                 "--max-count=1", "--ignore-missing", older, "--not", newer, "--"))
        return false;
    *holds = !lacking.size;
    return true;
}

static bool list_differing(const struct repository *repository, const char *one, const char *other,
                           struct buffer *paths, struct error *err)
{
    return run_git(repository, ((struct git_run){IN_VERIFIED, .output = paths}), err, "diff-tree",
                   "-r", "-z", "--name-only", "--no-renames", one, other, "--");
}

/* A running session can see the user's new commit under its old index, and so commit the old files
 * on top. No patch shows that, as the working tree has the user's. */
static bool caution_if_undoing(const struct repository *repository, struct move *move,
                               const char *base, struct error *err)
{
    cleanup_buffer struct buffer users = {0}, kept = {0};
    if (!list_differing(repository, base, move->from, &users, err) ||
        !list_differing(repository, base, move->ref->value, &kept, err))
        return false;
    struct span others = buffer_span(&kept), path, other = SPAN("");
    for (struct span rest = buffer_span(&users); span_cut(&rest, '\0', &path);) {
        while (others.size && strcmp(other.data, path.data) < 0)
            span_cut(&others, '\0', &other);
        if (!span_equal(other, path)) {
            move->caution = arena_printf(
                repository->arena, "it undoes what you have committed meanwhile to %s", path.data);
            break;
        }
    }
    return true;
}

/* `*is_needless` says that the real ref already has all that the move would bring. */
static bool classify(const struct repository *repository, struct move *move, bool *is_needless,
                     struct error *err)
{
    const char *name = move->ref->name, *to = move->ref->value;
    const char *base = refs_value(&repository->base, name);
    bool has_history = !starts_with(name, "refs/tags/");
    bool advances = false;
    if (has_history && !contains(repository, to, move->from, &advances, err))
        return false;
    if (!string_equal(move->from, base)) {
        /* The sandbox sees the real ref until it writes its own, so it may have built on the move.
         * If that took commits away, going on would bring them back. */
        bool user_advanced = !base[0] || string_equal(base, UNKNOWN_VALUE);
        if ((!user_advanced && !contains(repository, move->from, base, &user_advanced, err)) ||
            (has_history && !contains(repository, move->from, to, is_needless, err)))
            return false;
        bool takes_back = false;
        if (advances && !user_advanced && !contains(repository, to, base, &takes_back, err))
            return false;
        if (!advances || takes_back) {
            /* The next fetch settles a remote's. */
            *is_needless |= is_remote(name) || starts_with(name, STASH_ENTRY);
            move->kind = MOVE_CONFLICT;
            move->caution = "it has also changed in the real repository";
            return true;
        }
        if (starts_with(name, "refs/heads/") && is_object_id(span_of(base)) &&
            !caution_if_undoing(repository, move, base, err))
            return false;
    }
    move->kind = is_head(name)    ? MOVE_SWITCHED
                 : !to[0]         ? MOVE_DELETED
                 : !move->from[0] ? MOVE_CREATED
                 : advances       ? MOVE_ADVANCED
                                  : MOVE_REWRITTEN;
    if (move->kind == MOVE_DELETED || move->kind == MOVE_REWRITTEN)
        move->caution = to[0] ? "its history was rewritten" : "it was deleted";
    return true;
}

static void caution_if_checked_out(struct repository *repository, const char *folder)
{
    struct arena *arena = repository->arena;
    const char *tree = git_tree_of(arena, folder);
    cleanup_buffer struct buffer head = {0};
    struct error ignored;
    if (!tree || path_below(tree, repository->review->layers.items[0].real) ||
        string_equal(folder, repository->folder) ||
        !file_read(AT_FDCWD, git_join(arena, folder, "HEAD"), PATH_MAX, &head, &ignored) ||
        !ref_target(buffer_string(&head)))
        return;
    head.data[strcspn(head.data, "\n")] = '\0';
    struct move *move = moves_get(repository, ref_target(head.data));
    if (move && !move->caution)
        move->caution = arena_printf(arena, "it is checked out in %s, whose files stay", tree);
}

static void caution_for_other_worktrees(struct repository *repository)
{
    const char *path = git_join(repository->arena, repository->common, "worktrees");
    cleanup_inside struct inside worktrees = inside_open_real(path);
    struct string_list names = inside_list(&worktrees, repository->arena);
    caution_if_checked_out(repository, repository->common);
    VEC_EACH (name, &names)
        caution_if_checked_out(repository, git_join(repository->arena, path, *name));
}

/* Their state is not carried, since a rebase's can hold commands. */
static void note_unfinished(struct repository *repository)
{
    static const char *const marks[][2] = {{"rebase-merge", "rebase"},
                                           {"rebase-apply", "rebase"},
                                           {"MERGE_HEAD", "merge"},
                                           {"CHERRY_PICK_HEAD", "cherry-pick"},
                                           {"REVERT_HEAD", "revert"}};
    struct arena *arena = repository->arena;
    cleanup_inside struct inside folder =
        inside_open(repository->review, repository->inside_folder);
    struct move *head = moves_get(repository, "HEAD");
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        const char *mark = marks[i][0], *command = marks[i][1];
        if (!inside_has_changed(&folder, mark))
            continue;
        if (inside_type(&folder, mark)) {
            const char *note = arena_printf(
                arena, "a %s is unfinished, and can be continued only in the review", command);
            vec_push(&repository->notes, repository->unfinished = note);
            if (head && !head->caution)
                head->caution = note;
        } else if (git_exists(git_join(arena, repository->folder, mark))) {
            vec_push(&repository->notes,
                     arena_printf(arena,
                                  "your %s was ended inside. Once applied, run `git %s --quit`",
                                  command, command));
        }
    }
}

bool moves_classify(struct repository *repository, struct error *err)
{
    size_t kept = 0;
    VEC_EACH (move, &repository->moves) {
        bool is_needless = false;
        if (move->kind != MOVE_BROKEN && !classify(repository, move, &is_needless, err))
            return false;
        /* A shallow fetch leaves such a one. It must not hold up the rest. */
        if (move->kind == MOVE_BROKEN && is_remote(move->ref->name))
            note_left(repository, move->ref);
        else if (!is_needless)
            repository->moves.items[kept++] = *move;
    }
    repository->moves.count = kept;
    caution_for_other_worktrees(repository);
    note_unfinished(repository);
    return true;
}

static bool remains(const struct repository *repository, const char *name)
{
    return value_after(repository, name, true)[0];
}

/* A ref cannot be both a name and a folder of names. */
static bool has_room(const struct repository *repository, const char *name)
{
    char *prefix = arena_printf(repository->arena, "%s/", name);
    const struct refs *real = &repository->real;
    for (size_t at = refs_seek(real, prefix);
         at < real->count && starts_with(real->items[at].name, prefix); at++) {
        if (remains(repository, real->items[at].name))
            return false;
    }
    prefix[strlen(name)] = '\0';
    for (char *slash; (slash = strrchr(prefix, '/'));) {
        *slash = '\0';
        if (remains(repository, prefix))
            return false;
    }
    return true;
}

void moves_settle(struct repository *repository)
{
    VEC_EACH (move, &repository->moves) {
        if (move->is_accepted && move->kind == MOVE_CREATED &&
            !has_room(repository, move->ref->name)) {
            move->is_accepted = false;
            move->caution = "a ref that stays is in the way of its name";
        }
    }
    struct move *head = moves_get(repository, "HEAD");
    if (head && head->is_accepted && head->kind != MOVE_CONFLICT && !repository->is_new &&
        !string_equal(moves_head_commit(repository, true), moves_head_commit(repository, false))) {
        head->is_accepted = false;
        head->caution = "its branch stays in the review";
    }
    /* A rename whose new name stays behind must not leave HEAD on a branch that is gone. */
    const char *branch = ref_target(value_after(repository, "HEAD", true));
    struct move *current = branch ? moves_get(repository, branch) : NULL;
    if (head && current && current->is_accepted && current->kind == MOVE_DELETED) {
        current->is_accepted = false;
        current->caution = "HEAD stays on it";
    }
}
