#include "broker/limits/hits.h"

#include <sys/param.h>

#include "broker/api/api.h"
#include "broker/history/encoding.h"
#include "common/clock.h"
#include "common/text/text.h"
#include "shell-shim/process/tell.h"

enum {
    BURST = 10, /* records for each limit, and then one in each PACE */
    PACE_MILLISECONDS = 60000,
    MOST_WHAT_BYTES = 400,
};

struct hit {
    enum ceiling ceiling;
    int64_t action;
    const char *message;
    bool ends;
};

static const char *describe(const struct hits *hits, enum ceiling ceiling, const char *what,
                            struct arena *arena)
{
    cleanup_buffer struct buffer text = {0};
    buffer_printf(&text, "limits.%s", ceiling_name(ceiling));
    if (hits->ceilings.most[ceiling]) {
        buffer_add_string(&text, " (");
        ceiling_add_amount(&text, ceiling, hits->ceilings.most[ceiling]);
        buffer_add_char(&text, ')');
    }
    buffer_add_string(&text, " was hit: ");
    text_add_printable(&text, (struct span){what, strnlen(what, MOST_WHAT_BYTES)}, ESCAPE_NEWLINES);
    buffer_add_string(&text, ". The operator can change that limit in weir.json");
    return arena_span(arena, buffer_span(&text));
}

/* If that fails, they stay counted for the next record. */
static void record(struct loop *loop, const struct hit *hit)
{
    struct hit_tally *tally = &loop->hits.tallies[hit->ceiling];
    cleanup_arena struct arena arena = {0};
    struct value body = RECORD_OF(
        &arena, FIELD("count", value_long(tally->unrecorded)), FIELD("ends", value_bool(hit->ends)),
        FIELD("message", value_from_bytes(hit->message, &arena)),
        FIELD("most", value_long(loop->hits.ceilings.most[hit->ceiling])));
    struct record entry = {
        .kind = RECORD_LIMIT, .link = hit->action, .name = span_of(ceiling_name(hit->ceiling))};
    struct error ignored;
    if (decider_append(loop->api->decider, &entry, body, &ignored))
        tally->unrecorded = 0;
}

static bool is_due(struct hit_tally *tally)
{
    int64_t now = steady_milliseconds();
    if (tally->paid_until - now > (BURST - 1) * PACE_MILLISECONDS)
        return false;
    tally->paid_until = MAX(tally->paid_until, now) + PACE_MILLISECONDS;
    return true;
}

/* The sandbox may name any number. */
static bool is_own_command(struct decider *decider, int64_t id)
{
    struct action found = {0};
    struct error ignored;
    bool is_own = decider_running_command(decider, id) ||
                  decider_look_up_command(decider, id, &found, &ignored);
    arena_free(&found.arena);
    return is_own;
}

static void note(struct loop *loop, enum ceiling ceiling, int64_t action, const char *what,
                 bool tells)
{
    struct decider *decider = loop->api->decider;
    cleanup_arena struct arena arena = {0};
    const char *message = describe(&loop->hits, ceiling, what, &arena);
    struct action *command = decider_running_command(decider, action);
    if (command && !command->limit_hit)
        command->limit_hit = arena_string(&command->arena, message);
    if (tells)
        run_calls_tell_hit(loop->api, command ? command->run : 0, ceiling, message);

    struct hit_tally *tally = &loop->hits.tallies[ceiling];
    tally->unrecorded++;
    if (!is_due(tally))
        return;
    record(loop, &(struct hit){ceiling, is_own_command(decider, action) ? action : 0, message});
    if (!tells)
        return;
    /* The command may have filled that stream, and the broker must not wait for its reader. */
    tell_session(span_of(
        arena_printf(&arena, "weir: %s%s\n", message, loop->terminal->engaged ? "\r" : "")));
}

void hits_note(struct loop *loop, enum ceiling ceiling, int64_t action, const char *what)
{
    note(loop, ceiling, action, what, true);
}

void hits_end_session(struct loop *loop, enum ceiling ceiling, const char *what)
{
    struct hits *hits = &loop->hits;
    if (hits->is_ending)
        return;
    hits->is_ending = true;
    hits->ended_by = ceiling;
    loop->api->decider->ended_by = ceiling_name(ceiling);
    cleanup_arena struct arena arena = {0};
    error_set(&hits->ending, "%s",
              describe(hits, ceiling, arena_printf(&arena, "%s, so it was ended", what), &arena));
    const char *message = hits->ending.message;
    if (ceiling == CEILING_TIME)
        loop_stop(loop);
    else
        loop_kill(loop);
    VEC_EACH (running, &loop->api->decider->running)
        (*running)->limit_hit = message;
    run_calls_tell_hit(loop->api, 0, ceiling, message);
    hits->tallies[ceiling].unrecorded++;
    record(loop, &(struct hit){ceiling, 0, message, .ends = true});
}

static void on_log_hit(void *loop, bool is_full, const char *what)
{
    if (is_full)
        hits_end_session(loop, CEILING_LOG, what);
    else /* the refusal says it */
        note(loop, CEILING_LOG, 0, what, false);
}

void hits_start(struct loop *loop)
{
    loop->api->decider->log_room =
        (struct log_room){loop->hits.ceilings.most[CEILING_LOG], on_log_hit, loop};
}

bool hits_on_shim(struct loop *loop, struct reader *payload)
{
    enum ceiling ceiling = reader_below(payload, CEILING_COUNT);
    int64_t action = reader_int(payload);
    const char *what = reader_string(payload);
    if (!reader_finished(payload))
        return false;
    hits_note(loop, ceiling, action, what);
    return true;
}

int hits_finish(struct loop *loop)
{
    struct hits *hits = &loop->hits;
    loop->api->decider->log_room.most = 0;
    cleanup_arena struct arena arena = {0};
    for (enum ceiling ceiling = 0; ceiling < CEILING_COUNT; ceiling++) {
        if (!hits->tallies[ceiling].unrecorded)
            continue;
        bool ends = hits->is_ending && hits->ended_by == ceiling;
        const char *message = ends ? hits->ending.message
                                   : describe(hits, ceiling, "too often to record each", &arena);
        record(loop, &(struct hit){ceiling, 0, message, ends});
    }
    if (!hits->is_ending)
        return loop->exit_status;
    return hits->ended_by == CEILING_TIME ? EXIT_OUT_OF_TIME : 128 + SIGKILL;
}
