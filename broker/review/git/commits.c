#include "broker/review/git/commits.h"

#include <stdio.h>

#include "broker/git/settings.h"
#include "broker/review/git/run.h"
#include "broker/review/store.h"
#include "common/text/text.h"

struct commits_plan {
    repository_vec repositories;
};

/* Its branch comes back with the repository that has the refs, and its files as any others. */
static bool pass_over_worktree(struct repository *repository, struct error *err)
{
    const char *head = refs_value(&repository->inside, "HEAD");
    bool has_name = ref_target(head);
    VEC_EACH (ref, &repository->inside)
        has_name |= !string_equal(ref->name, "HEAD") && string_equal(ref->value, head);
    repository->is_new = false;
    vec_push(&repository->notes, "this new worktree comes back as a plain folder");
    return has_name || fail(err, "it has a detached HEAD. Put its commits on a branch");
}

static void note_hooks(struct repository *repository)
{
    cleanup_inside struct inside common =
        inside_open(repository->review, repository->inside_common);
    bool has_any = inside_has_changed(&common, "hooks.disarmed");
    cleanup_inside struct inside hooks = inside_enter(&common, "hooks");
    struct string_list names = inside_list(&(struct inside){hooks.upper, -1}, repository->arena);
    VEC_EACH (name, &names)
        has_any |= !git_key_matches(*name, "*.sample");
    if (has_any && repository->owns_refs)
        vec_push(&repository->notes,
                 "changes to .git/hooks would run on the host, and do not come back");
    if (inside_has_changed(&common, "config.disarmed") && repository->owns_refs)
        vec_push(&repository->notes,
                 "settings in .git/config that may run programs do not come back");
}

static bool is_reviewed(const struct review *review, const char *path)
{
    VEC_EACH (layer, &review->layers) {
        if (path_below(path, layer->real))
            return true;
    }
    return false;
}

static bool read_refs(struct repository *repository, struct error *err)
{
    const struct review *review = repository->review;
    if (!is_reviewed(review, repository->folder) || !is_reviewed(review, repository->common))
        return fail(err, "the real one leads to %s, outside the workspace", repository->common);
    cleanup_inside struct inside folder = inside_open(review, repository->inside_folder);
    cleanup_inside struct inside common = inside_open(review, repository->inside_common);
    return repository_read_real(repository, err) &&
           refs_read(&repository->inside, &folder, &common, repository->arena, err);
}

static bool examine(struct repository *repository, const struct workspace *surroundings,
                    struct error *err)
{
    /* Objects are read last: a running session writes them before what names them. */
    if (!read_refs(repository, err))
        return false;
    if (repository->is_new && !repository->owns_refs)
        return pass_over_worktree(repository, err);
    if (!base_load(repository, err) || !config_read(repository, err))
        return false;
    note_hooks(repository);
    moves_find(repository);
    return staging_read(repository, err) && objects_verify(repository, err) &&
           moves_classify(repository, err) && staging_find_uncommitted(repository, err) &&
           log_read(repository, surroundings, err);
}

static bool is_skipped(const struct repository *repository, struct string_list skipped)
{
    return list_contains(&skipped,
                         path_below(repository->tree, repository->review->layers.items[0].real));
}

/* A fault in one repository leaves the others, and the files, to be seen and applied. */
static bool examine_all(repository_vec *repositories, const struct review *review,
                        const struct workspace *surroundings, struct string_list skipped,
                        struct arena *arena, struct error *err)
{
    if (!repositories_find(repositories, review, arena, err))
        return false;
    if (!repositories->count)
        return true;
    scratch_remove_all(review);
    VEC_EACH (repository, repositories) {
        if (is_skipped(repository, skipped) || examine(repository, surroundings, err))
            continue;
        repository->fault = arena_string(arena, err->message);
        repository->moves.count = repository->settings.count = repository->commits.count = 0;
        repository->has_index = repository->repoints_remote = false;
    }
    return true;
}

bool commits_describe(const struct review *review, const struct workspace *surroundings,
                      struct string_list skipped, struct commits_summary *summary,
                      struct arena *arena, struct error *err)
{
    CLEANUP(repositories_free) repository_vec repositories = {0};
    if (!examine_all(&repositories, review, surroundings, skipped, arena, err))
        return false;
    VEC_EACH (repository, &repositories)
        summary_add(repository, summary);
    scratch_remove_all(review);
    return true;
}

static bool catch_up(struct repository *repository, struct error *err)
{
    if (repository->is_new || !read_refs(repository, err) || !base_load(repository, err))
        return false;
    const char *head = refs_head_commit(&repository->real);
    if (!string_equal(head, refs_head_commit(&repository->inside)) ||
        string_equal(head, refs_head_commit(&repository->base)))
        return true;
    if (!config_read(repository, err) || !staging_read(repository, err) ||
        (repository->has_index && !staging_catch_up(repository, err)))
        return false;
    /* A restore could bring the old index back. */
    if (review_has(repository->review, REVIEW_SNAPSHOTS) ||
        string_equal(refs_head_commit(&repository->base), UNKNOWN_VALUE))
        return true;
    cleanup_vec VEC(struct ref) refs = {0};
    VEC_EACH (ref, &repository->base)
        vec_push(&refs, *ref);
    VEC_EACH (ref, &repository->real) {
        if (string_equal(ref->value, refs_value(&repository->inside, ref->name)))
            vec_push(&refs, *ref);
    }
    repository->base = refs_from(refs.items, refs.count, repository->arena);
    return base_save(repository, err);
}

static bool note_base(struct repository *repository, struct error *err)
{
    return !repository->prefix[0] || repository->is_new ||
           (read_refs(repository, err) && base_load(repository, err) && base_save(repository, err));
}

/* A failure keeps no session from starting or ending. */
static void try_each(const struct review *review, bool (*step)(struct repository *, struct error *))
{
    cleanup_arena struct arena arena = {0};
    CLEANUP(repositories_free) repository_vec repositories = {0};
    struct error ignored;
    if (!repositories_find(&repositories, review, &arena, &ignored))
        return;
    VEC_EACH (repository, &repositories)
        (void)step(repository, &ignored);
}

void commits_note_bases(const struct review *review)
{
    try_each(review, note_base);
}

void commits_catch_up(const struct review *review)
{
    try_each(review, catch_up);
    scratch_remove_all(review);
}

static bool hazards_are_allowed(const struct repository *repository, const struct move *move,
                                const struct consent *consent)
{
    for (size_t i = 0; i <= repository->hazards.count; i++) {
        if (move->hazards >> i & 1 &&
            (i == MAX_HAZARDS ||
             !consent_covers(consent, repository->hazards.items[i], repository->hazard_from[i])))
            return false;
    }
    return true;
}

static const char *with_remedy(struct arena *arena, const char *line, const char *reason,
                               const char *name)
{
    cleanup_buffer struct buffer word = {0};
    text_add_shell_word(&word, name);
    return arena_printf(arena, "%s: %s. To apply it, add --allow %s", line, reason, word.data);
}

static void decide_move(struct commits_application *application, struct repository *repository,
                        struct move *move)
{
    struct arena *arena = repository->arena;
    const char *name = summary_name(repository, move->ref->name);
    const char *line = summary_of_move(repository, move), *reason = move->caution;
    if (move->kind == MOVE_BROKEN) {
        vec_push(&application->conflicts, arena_printf(arena, "%s: %s", line, reason));
        return;
    }
    if (move->kind == MOVE_CONFLICT)
        reason = arena_printf(arena, "%s, so %s", reason,
                              move_brings_objects(move)
                                  ? arena_printf(arena, "it can only come back as %s",
                                                 move_aside_name(repository, move))
                                  : "applying it can only leave it as it is");
    if (!hazards_are_allowed(repository, move, application->consent))
        reason = arena_printf(arena, "%s%s%s", reason ?: "", reason ? ", and " : "",
                              summary_of_hazards(repository, move->hazards));
    move->is_accepted =
        !reason || consent_obtain(application->consent, name, arena_printf(arena, "(%s)", reason),
                                  span_of(arena_printf(arena, "%s\n", line)));
    if (!move->is_accepted)
        vec_push(move->kind == MOVE_CONFLICT ? &application->conflicts : &application->held,
                 with_remedy(arena, line, reason, name));
}

static void settle(struct commits_application *application, struct repository *repository)
{
    bool *was_accepted = arena_new(repository->arena, bool, repository->moves.count + 1);
    for (size_t i = 0; i < repository->moves.count; i++)
        was_accepted[i] = repository->moves.items[i].is_accepted;
    moves_settle(repository);
    VEC_EACH (move, &repository->moves) {
        if (*was_accepted++ && !move->is_accepted)
            vec_push(&application->held,
                     arena_printf(repository->arena, "%s: %s", summary_of_move(repository, move),
                                  move->caution));
    }
}

/* In a merge HEAD has not moved. With only its index, the user's next commit would lack a parent.
 */
static void decide_unfinished(struct commits_application *application,
                              struct repository *repository)
{
    struct arena *arena = repository->arena;
    const char *name = summary_name(repository, "HEAD"), *reason = repository->unfinished;
    application->is_unfinished = true;
    if (moves_get(repository, "HEAD") ||
        consent_obtain(application->consent, name, arena_printf(arena, "(%s)", reason), SPAN("")))
        return;
    repository->index_is_held = true;
    vec_push(&application->held, with_remedy(arena, name, reason, name));
}

static void decide(struct commits_application *application, struct repository *repository)
{
    struct arena *arena = repository->arena;
    if (repository->fault)
        vec_push(&application->conflicts, arena_printf(arena, "%s.git: cannot come back: %s",
                                                       repository->prefix, repository->fault));
    VEC_EACH (move, &repository->moves)
        decide_move(application, repository, move);
    if (repository->unfinished)
        decide_unfinished(application, repository);
    if (repository->owns_refs)
        settle(application, repository);
    VEC_EACH (staged, &repository->staged) {
        staged->is_withheld =
            staged->hazard_from &&
            !consent_covers(application->consent,
                            arena_printf(arena, "%s%s", repository->prefix, staged->path),
                            staged->hazard_from);
    }

    static const char reason[] = "makes a remote point elsewhere";
    const char *name = arena_printf(arena, "%s.git/config", repository->prefix);
    const char *line = summary_of_settings(repository);
    repository->settings_accepted =
        !repository->repoints_remote ||
        consent_obtain(application->consent, name, reason, repository->config);
    if (!repository->settings_accepted)
        vec_push(&application->held, with_remedy(arena, line, reason, name));
}

bool commits_prepare(struct commits_application *application, struct error *err)
{
    application->plan = arena_new(application->arena, struct commits_plan, 1);
    repository_vec *repositories = &application->plan->repositories;
    if (!examine_all(repositories, application->review, application->surroundings,
                     application->skipped, application->arena, err))
        return false;
    VEC_EACH (repository, repositories)
        decide(application, repository);
    return true;
}

/* What has been applied is no longer a change, even if the user then moves it on. */
static bool advance_base(struct repository *repository, struct error *err)
{
    cleanup_vec VEC(struct ref) refs = {0};
    VEC_EACH (ref, &repository->inside)
        vec_push(&refs, *ref);
    VEC_EACH (move, &repository->moves) {
        const char *name = move->ref->name;
        if (!move->is_accepted)
            vec_push(&refs, (struct ref){name, refs_value(&repository->base, name)});
    }
    repository->base = refs_from(refs.items, refs.count, repository->arena);
    return base_save(repository, err);
}

static void tell(struct commits_application *application, const struct repository *repository)
{
    struct arena *arena = repository->arena;
    VEC_EACH (move, &repository->moves) {
        if (string_equal(move->from, move->ref->value)) /* a new repository starts so */
            continue;
        if (move->is_accepted && move->kind != MOVE_CONFLICT)
            vec_push(&application->applied, summary_of_move(repository, move));
        else if (move->is_accepted && move_brings_objects(move))
            vec_push(&application->applied, arena_printf(arena, "%s: came back as %s",
                                                         summary_name(repository, move->ref->name),
                                                         move_aside_name(repository, move)));
    }
    if (repository->settings.count && repository->settings_accepted)
        vec_push(&application->applied, summary_of_settings(repository));
    VEC_EACH (note, &repository->notes)
        vec_push(&application->applied,
                 arena_printf(arena, "%s.git: %s", repository->prefix, *note));
}

/* Each step can be repeated. The index goes before the refs, since once HEAD has moved, nothing
 * says what the real index was relative to. */
static bool apply(struct commits_application *application, struct repository *repository,
                  struct error *err)
{
    if (repository->fault ||
        (!repository->moves.count && !repository->settings.count && !repository->has_index))
        return true;
    if (repository->is_new && !update_create_repository(repository, err))
        return false;
    struct repository now = *repository;
    if (!repository->owns_refs) {
        if (!repository_read_real(&now, err))
            return false;
        settle(application, &now);
    }
    return objects_import(repository, err) &&
           (!repository->has_index ||
            staging_apply(repository, moves_head_commit(&now, true), err)) &&
           update_refs(repository, err) &&
           (!repository->settings.count || !repository->settings_accepted ||
            config_apply(repository, err)) &&
           advance_base(repository, err);
}

bool commits_apply(struct commits_application *application, struct error *err)
{
    VEC_EACH (repository, &application->plan->repositories) {
        bool is_applied = apply(application, repository, err);
        if (!repository->fault && !is_skipped(repository, application->skipped))
            update_hand_over(repository);
        if (!is_applied)
            return fail_within(err, "cannot bring back %s.git", repository->prefix);
        tell(application, repository);
    }
    return true;
}

void commits_uncover(const struct commits_application *application)
{
    const repository_vec *all = &application->plan->repositories;
    struct repository *own = all->items;
    if (!all->count || own->prefix[0] || own->is_new || application->is_unfinished)
        return;
    /* A new worktree or submodule keeps its git folder in there. */
    VEC_EACH (other, all) {
        if (other != own && path_below(other->inside_folder, own->common) &&
            (!string_equal(other->inside_folder, other->folder) ||
             is_skipped(other, application->skipped)))
            return;
    }
    /* All at once, as a ref must not outlast its objects. */
    struct error ignored;
    if (!git_scratch_make(own, &ignored))
        return;
    const char *aside = scratch_path(own, "applied");
    const struct review *review = application->review;
    cleanup_inside struct inside top = inside_open(review, own->tree);
    if (S_ISDIR(inside_type(&top, ".git")))
        renameat(top.upper, ".git", AT_FDCWD, aside);
    else if (review->layers.count > 1 && mkdir(aside, 0700) == 0)
        renameat2(AT_FDCWD, review->layers.items[1].upper, AT_FDCWD, aside, RENAME_EXCHANGE);
}

void commits_foretell(struct commits_application *application)
{
    VEC_EACH (repository, &application->plan->repositories)
        tell(application, repository);
}

void commits_application_free(struct commits_application *application)
{
    if (application->plan) {
        repositories_free(&application->plan->repositories);
        scratch_remove_all(application->review);
    }
    free(application->conflicts.items);
    free(application->held.items);
    free(application->applied.items);
}
