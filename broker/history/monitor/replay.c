#include "broker/history/monitor/replay.h"

#include <sys/param.h>

#include "broker/history/monitor/counterfactual.h"
#include "broker/history/pruned.h"
#include "policy-lang/explain/reliance.h"

enum {
    /* The hashes of this many of the latest records are checked at every start. */
    RECORDS_ALWAYS_READ = 32,
    RECORDS_BETWEEN_CHECKPOINTS = 32,
    /* While a session runs, it waits for this many, or until so many pieces have changed. */
    RECORDS_UNTIL_OVERDUE = 2000,
    PIECES_UNTIL_OVERDUE = 250,
    /* After more than this many, saving may take too long to keep the lock throughout. */
    RECORDS_IN_BULK = 2 * RECORDS_UNTIL_OVERDUE,
    /* A long replay saves its progress in stages, each of which outweighs the last one's saving. */
    RECORDS_PER_STAGE = 50000,
    RECORDS_PER_CHANGE = 4,
    MOST_REBUILDS = 100,
    /* Of up to 4 KB each. Past this, the monitor sheds them. */
    MOST_RESIDENT_PIECES = 100,
    RESIDENT_PIECES_PER_FORMULA = 8,
};

static size_t formula_count(const struct replay *replay)
{
    return replay->monitor ? monitor_formula_count(replay->monitor) : 0;
}

static int64_t unsaved(const struct replay *replay)
{
    bool can_save = formula_count(replay) && !replay->unsavable;
    return can_save ? replay->history->head.seq - replay->saved_at : 0;
}

static bool save(struct replay *replay, struct checkpoint_writer *writer)
{
    replay->saved_at = replay->history->head.seq;
    for (size_t formula = 0; formula < formula_count(replay); formula++)
        checkpoint_save(&replay->checkpoints[formula], writer);
    return checkpoint_writer_finish(writer);
}

/* In transactions of its own. Failing only makes the next start slower. Returns how many pieces it
 * wrote or deleted. */
static size_t save_bulk(struct replay *replay)
{
    if (unsaved(replay) <= RECORDS_IN_BULK)
        return 0;
    struct error ignored;
    struct database *database = &replay->history->database;
    struct checkpoint_writer writer = {replay->history, true, &ignored};
    replay->unsavable = !database_run(database, "BEGIN IMMEDIATE", NULL, &ignored) ||
                        !save(replay, &writer) || !database_commit(database, &ignored);
    if (replay->unsavable)
        database_roll_back(database);
    return writer.changes;
}

/* Sets the record up to which the formula knows the past. */
static bool restore(struct replay *replay, size_t formula, int64_t last, int64_t *known,
                    struct error *err)
{
    struct checkpoint *checkpoint = &replay->checkpoints[formula];
    int64_t irrelevant = 0;
    if (!checkpoint_open(checkpoint, &replay->set, formula, last, err))
        return false;
    bool recent = checkpoint->seq && last - checkpoint->seq <= 4 * RECORDS_BETWEEN_CHECKPOINTS;
    if (!recent &&
        !history_seq_before(replay->history, monitor_formula_horizon(replay->monitor, formula),
                            &irrelevant, err))
        return false;
    *known = MAX(checkpoint->seq, irrelevant);
    return true;
}

/* A prune spares the windows that it knows of. One that has been lengthened since must not take the
 * missing events for none, which would refill a budget. */
static void mark_pruned_windows(struct replay *replay, const struct pruned *pruned,
                                struct arena *arena)
{
    struct lookbacks lookbacks = policy_lookbacks(replay->policy, arena);
    const struct policy_event lost = verdict_event(
        event_of(&(struct record){pruned->event_seq, .clock = pruned->event_clock}), true);
    VEC_EACH (lookback, &lookbacks) {
        if (replay->checkpoints[lookback->formula].seq < pruned->event_seq &&
            pruned_reaches(pruned, lookback->action, pruned->clock, lookback->horizon))
            monitor_miss(replay->monitor, lookback->formula, &lost,
                         "it was pruned from the history before the rule had a window this long");
    }
}

static bool restore_all(struct replay *replay, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct pruned pruned = {0};
    int64_t last;
    if (!history_last_seq(replay->history, &last, err) ||
        (formula_count(replay) && !pruned_read(replay->history, &pruned, &arena, err)))
        return false;
    replay->started_at = last;
    for (size_t formula = 0; formula < formula_count(replay); formula++) {
        int64_t known;
        if (!restore(replay, formula, last, &known, err))
            return false;
        replay->started_at = MIN(replay->started_at, known);
    }
    if (replay->started_at <= pruned.through.seq && pruned.seq) {
        replay->started_at = pruned.through.seq;
        mark_pruned_windows(replay, &pruned, &arena);
    }
    replay->saved_at = replay->started_at;
    int64_t first_read = MIN(replay->started_at, MAX(0, last - RECORDS_ALWAYS_READ));
    return history_seek(replay->history, first_read, err);
}

static bool is_spent(const struct replay *replay)
{
    return replay->set.outdated || replay->set.missed;
}

/* It stops early if the monitor is spent. */
static bool build(struct replay *replay, struct error *err)
{
    struct history *history = replay->history;
    replay->monitor = monitor_new(replay->policy);
    replay->set = (struct checkpoint_set){history, replay->monitor, replay->counterfactual};
    replay->checkpoints = allocate(formula_count(replay) * sizeof *replay->checkpoints);
    /* One snapshot, so that no checkpoint is newer than the last record. */
    bool read = database_run(&history->database, "BEGIN", NULL, err) && restore_all(replay, err);
    for (size_t stage = RECORDS_PER_STAGE;;) {
        int64_t end = history->head.seq + (int64_t)stage;
        read = read && history_advance(history, end, replay_record, replay, err);
        database_roll_back(&history->database);
        if (!read)
            return false;
        stage = RECORDS_PER_STAGE + RECORDS_PER_CHANGE * save_bulk(replay);
        if (history->head.seq < end || is_spent(replay))
            return true;
        if (end - replay->started_at <= RECORDS_PER_STAGE && isatty(STDERR_FILENO))
            report("a rule is new to this long history, and is catching up; that happens once");
    }
}

/* A new monitor is then better: it starts from what others have saved, and saves in stages. */
static bool is_far_behind(const struct replay *replay)
{
    struct history *history = replay->history;
    int64_t last;
    struct error ignored;
    return formula_count(replay) && history_has_paused(history) &&
           history_last_seq(history, &last, &ignored) && last - history->head.seq > RECORDS_IN_BULK;
}

bool replay_prepare(struct replay *replay, struct error *err)
{
    if (is_far_behind(replay))
        replay_discard(replay);
    save_bulk(replay);
    for (int attempts = 0; !replay->monitor || is_spent(replay); attempts++) {
        replay_discard(replay);
        if (attempts == MOST_REBUILDS)
            return replay_fail_to_read(replay, err);
        if (!build(replay, err)) {
            replay_discard(replay);
            if (err->code != ESTALE) /* or else a prune has overtaken it */
                return false;
        }
    }
    return true;
}

bool replay_missed(const struct replay *replay)
{
    return replay->set.missed;
}

bool replay_fail_to_read(const struct replay *replay, struct error *err)
{
    return fail(err, "cannot read or remake the checkpoints in the history %s; run `weir doctor`",
                replay->history->database.path);
}

void replay_discard(struct replay *replay)
{
    for (size_t formula = 0; formula < formula_count(replay); formula++)
        checkpoint_close(&replay->checkpoints[formula]);
    monitor_free(take_pointer(&replay->monitor));
    free(take_pointer(&replay->checkpoints));
    session_cache_free(&replay->sessions);
    replay->set = (struct checkpoint_set){0};
    replay->unsavable = false;
}

void replay_verdict(struct replay *replay, struct policy_event request, bool allowed)
{
    struct policy_event verdict = verdict_event(request, allowed);
    monitor_observe(replay->monitor, &verdict);
}

bool replay_record(const struct record *record, void *context, struct error *err)
{
    struct replay *replay = context;
    if (record->kind < RECORD_ALLOWED || record->seq <= replay->started_at ||
        monitor_formula_count(replay->monitor) == 0)
        return true;

    cleanup_arena struct arena arena = {0};
    struct policy_event event;
    if (!events_read(&replay->sessions, replay->history, record, &event, &arena, err))
        return false;
    struct record request = *record;
    if (replay->counterfactual && event.kind != EVENT_REQUEST &&
        !history_get(replay->history, record->link, &request, &arena, err))
        return false;
    bool undone = replay->counterfactual && note_is_overlooked(request.note);
    if (undone && event.kind != EVENT_REQUEST)
        return true;
    monitor_observe(replay->monitor, &event);
    if (event.kind == EVENT_REQUEST)
        replay_verdict(replay, event, record->kind == RECORD_ALLOWED && !undone);
    return true;
}

static void shed_if_heavy(struct replay *replay)
{
    size_t count = formula_count(replay);
    if (replay->set.resident <= MOST_RESIDENT_PIECES + RESIDENT_PIECES_PER_FORMULA * (int64_t)count)
        return;
    for (size_t formula = 0; formula < count; formula++)
        monitor_shed(replay->monitor, formula);
    replay->set.resident = 0;
}

bool replay_checkpoint(struct replay *replay, struct error *err)
{
    if (unsaved(replay) < RECORDS_BETWEEN_CHECKPOINTS || unsaved(replay) > RECORDS_IN_BULK)
        return true;
    bool saved = save(replay, &(struct checkpoint_writer){replay->history, false, err});
    if (saved)
        shed_if_heavy(replay);
    return saved;
}

bool replay_checkpoint_overdue(const struct replay *replay)
{
    return unsaved(replay) > RECORDS_UNTIL_OVERDUE ||
           (unsaved(replay) >= RECORDS_BETWEEN_CHECKPOINTS &&
            replay->set.retired > PIECES_UNTIL_OVERDUE);
}
