#include "broker/authoring/scenario/stage.h"

#include <sys/param.h>

bool stage_open(struct stage *stage, const struct config *config, int64_t time, struct error *err)
{
    *stage = (struct stage){config, time, .calls.config = config};
    return history_open_simulated(&stage->decider.history, &stage->time, err);
}

void stage_close(struct stage *stage)
{
    struct error ignored;
    bool closed = decider_close(&stage->decider, 0, &ignored);
    (void)closed; /* nothing of it is kept */
    VEC_EACH (seat, &stage->seats)
        lineages_free(&(*seat)->lineages);
    free(stage->seats.items);
    permits_free(&stage->permits);
    arena_free(&stage->calls.advice.arena);
    arena_free(&stage->arena);
}

int64_t stage_now(const struct stage *stage)
{
    return MAX(stage->time, stage->decider.history.head.clock);
}

static struct seat *find_seat(const struct stage *stage, struct cast cast)
{
    VEC_EACH (seat, &stage->seats) {
        struct cast other = (*seat)->cast;
        if (string_equal(cast.agent, other.agent) && string_equal(cast.session, other.session) &&
            string_equal(cast.tree, other.tree))
            return *seat;
    }
    return NULL;
}

/* The sessions take turns at one decider, since they would all see the same history. */
static bool start_session(struct stage *stage, struct seat *seat, struct error *err)
{
    struct decider *decider = &stage->decider;
    if (stage->seat)
        return history_lock(&decider->history, NULL, NULL, err) &&
               sessions_start(&decider->history, &seat->facts, &seat->record, err) &&
               history_commit(&decider->history, err);
    bool started = decider_start(decider, &seat->facts, stage->config->policy, err);
    seat->record = decider->session;
    return started;
}

static struct seat *add_seat(struct stage *stage, struct cast cast)
{
    struct arena *arena = &stage->arena;
    struct seat *seat = arena_new(arena, struct seat, 1);
    vec_push(&stage->seats, seat);
    seat->cast = cast;
    seat->facts = (struct session_facts){.id = arena_printf(arena, "%016zx", stage->seats.count),
                                         .agent = cast.agent,
                                         .workspace = SCENARIO_WORKSPACE,
                                         .isolation = "",
                                         .accel = "",
                                         .isolation_reason = ""};
    seat->lineages = (struct lineages){&stage->decider, digest_hex(arena, span_of(cast.tree), 16)};
    return seat;
}

bool stage_enter(struct stage *stage, struct cast cast, struct error *err)
{
    struct seat *seat = find_seat(stage, cast);
    if (!seat && stage->seats.count == MAX_STAGED_SESSIONS)
        return fail(err, "the scenario is past the limit of %d sessions", MAX_STAGED_SESSIONS);
    if (!seat && !start_session(stage, seat = add_seat(stage, cast), err))
        return false;
    stage->seat = seat;
    stage->decider.facts = seat->facts;
    stage->decider.session = seat->record;
    stage->calls.lineages = &seat->lineages;
    return true;
}
