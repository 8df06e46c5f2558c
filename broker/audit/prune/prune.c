#include "broker/audit/prune/prune.h"

#include "broker/audit/prune/claims.h"
#include "broker/audit/prune/erase.h"
#include "broker/audit/prune/sweep.h"
#include "broker/audit/verify/verify.h"
#include "broker/history/encoding.h"
#include "broker/history/seal/seals.h"
#include "broker/history/sessions.h"

enum {
    MOST_PLANS = 5
};

/* A prune signs for what it keeps and hides what it drops, so it must not be handed another past.
 * Planning checks the chain up to `verified`. */
static bool check_unchanged(struct history *history, const struct head *verified, struct error *err)
{
    struct origin origin;
    struct finding finding = {0};
    if (!origin_find(history, &origin, &finding, err) || !history_seek(history, verified->seq, err))
        return false;
    return (!finding.flaw && !memcmp(history->head.hash, verified->hash, DIGEST_BYTES)) ||
           fail(err, "the history %s was changed or pruned while it was being read; try again",
                history->database.path);
}

static bool make_plan(struct history *history, const struct prune_request *request,
                      const struct head *verified, struct prune_plan *plan, struct arena *arena,
                      struct error *err)
{
    bool planned = database_run(&history->database, "BEGIN", NULL, err) &&
                   check_unchanged(history, verified, err) &&
                   prune_plan_make(plan, history, request, arena, err);
    database_roll_back(&history->database);
    return planned;
}

struct review {
    const struct prune_plan *plan;
    bool is_outdated;
};

/* For the records that came after the plan. */
static bool review_record(const struct record *record, void *context, struct error *err)
{
    (void)err;
    struct review *review = context;
    review->is_outdated |= record->kind == RECORD_PRUNED || claims_miss(review->plan, record) ||
                           (record->session && record->session <= review->plan->next.through.seq);
    return true;
}

/* What the former prune kept is not in the chain, so what is no longer kept of it goes at once. */
static bool append_plan(struct history *history, const struct prune_plan *plan, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer note = {0};
    remnant_add_note(&note, &plan->kept);
    struct record record = {.kind = RECORD_PRUNED,
                            .link = plan->next.through.seq,
                            .name = SPAN(PRUNED_NAME),
                            .note = buffer_span(&note)};
    struct value body = pruned_describe(&plan->next, sessions_user(&arena), &arena);
    return history_set_clock(history, err) && history_append_value(history, &record, body, err) &&
           erase_records(&history->database, &plan->kept, 0, plan->former.through.seq, err) &&
           remnant_save_progress(history, &plan->next, &plan->former.through, err);
}

/* Unless `review` finds it outdated. */
static bool record_plan(struct history *history, struct review *review, struct error *err)
{
    const struct prune_plan *plan = review->plan;
    struct head progress;
    history->head = plan->read;
    history->head_is_own = false;
    bool read = history_lock(history, review_record, review, err) &&
                remnant_read_progress(history, &plan->former, &progress, err);
    review->is_outdated |= read ? progress.seq < plan->former.through.seq : err->code == ESTALE;
    if (read && !review->is_outdated && append_plan(history, plan, err) &&
        history_commit(history, err))
        return true;
    history_abandon(history);
    return review->is_outdated;
}

bool prune_perform(struct history *history, const struct prune_request *request,
                   const struct head *verified, struct prune_plan *plan, struct arena *arena,
                   struct error *err)
{
    if (!database_run(&history->database, "PRAGMA secure_delete = ON", NULL, err) ||
        (!history->simulated_time && !seals_load_key(history, request->state_root, err)))
        return false;
    struct review review = {plan, true};
    for (int attempts = 0; review.is_outdated; attempts++) {
        if (attempts == MOST_PLANS)
            return fail(err, "sessions keep changing what the history %s needs; try again later",
                        history->database.path);
        prune_plan_free(plan);
        review.is_outdated = false;
        if (!sweep_records(history, err) ||
            !make_plan(history, request, verified, plan, arena, err) ||
            (prune_plan_drops(plan) && !record_plan(history, &review, err)))
            return false;
    }
    return sweep_records(history, err) &&
           (!plan->next.through.seq || sweep_checkpoints(history, err));
}

static bool foresee(const char *path, const struct prune_request *request,
                    const struct head *verified, struct prune_plan *plan, struct arena *arena,
                    struct error *err)
{
    struct history history = {.wal = -1};
    bool planned = database_open_read_only(&history.database, path, err);
    if (planned)
        history.wal = sessions_open_locks(&history.database);
    planned = planned && make_plan(&history, request, verified, plan, arena, err);
    database_close(&history.database);
    close_fd(&history.wal);
    return planned;
}

static bool perform(const char *path, const struct prune_request *request,
                    const struct head *verified, struct prune_plan *plan, struct arena *arena,
                    struct error *err)
{
    if (access(path, W_OK) < 0)
        return fail_errno(err, "cannot prune the history %s", path);
    struct history history;
    bool pruned = history_open(&history, path, err) &&
                  prune_perform(&history, request, verified, plan, arena, err);
    if (pruned && plan->next.through.seq && !sweep_settle(&history))
        report("another program is reading the history, so what was dropped may still be in its "
               "files; prune again once that has ended");
    struct error late;
    return history_close(&history, pruned ? err : &late) && pruned;
}

bool prune_file(const char *path, const struct prune_request *request, struct prune_plan *plan,
                struct arena *arena, struct error *err)
{
    const struct verify_request check = {request->key_files,
                                         .shows_progress = isatty(STDERR_FILENO)};
    struct verification verified;
    if (!verify_history(path, &check, &verified, arena, err))
        return false;
    if (verified.finding.flaw == FLAW_NONE)
        return (request->is_dry ? foresee : perform)(path, request, &verified.head, plan, arena,
                                                     err);
    error_set(err, "nothing was pruned, since %s does not verify: %s", path,
              verified.finding.message);
    err->code = PRUNE_UNVERIFIED;
    return false;
}
