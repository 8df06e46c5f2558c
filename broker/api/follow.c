#include "broker/api/follow.h"

#include <sys/param.h>

#include "broker/api/api.h"
#include "broker/api/params.h"
#include "broker/cli/rows.h"
#include "common/clock.h"

enum {
    RECORDS_IN_A_TURN = 256,
    LOOK_MILLISECONDS = 100, /* between looks for other processes' records */
};

struct follower {
    struct rpc *rpc;
    int64_t after; /* all up to this record has been sent */
    bool all;
    bool is_behind; /* in reading, so it is sent nothing until it has caught up */
    struct event *due;
    LIST_ENTRY(follower) link;
};

static void look_in(struct follower *follower, int milliseconds)
{
    event_add(follower->due, &MILLISECONDS(milliseconds));
}

static void on_commit(void *argument)
{
    struct api *api = argument;
    struct follower *follower;
    LIST_FOREACH (follower, &api->followers, link)
        event_active(follower->due, EV_TIMEOUT, 0);
}

static void end(struct follower *follower, enum rpc_code code, const char *message)
{
    LIST_REMOVE(follower, link);
    event_free(follower->due);
    rpc_fail(follower->rpc, code, message, NULL);
}

/* The view shows how the action stands now, which may be past the record. It has no row for a
 * request that is held no more, whose verdict is a later action. */
static void turn_back(json_t *action, enum record_kind kind)
{
    if (kind != RECORD_ALLOWED || json_is_null(json_object_get(action, "ended")))
        return;
    json_object_set_new(action, "state", json_string("running"));
    json_object_set(action, "ended", json_null());
    json_object_set(action, "output", json_null());
    json_object_set(action, "reason", json_null());
}

static bool send_action(struct follower *follower, struct database *database, int64_t id,
                        enum record_kind kind, struct error *err)
{
    cleanup_query struct query query = query_start(database, "SELECT * FROM actions WHERE id = ?");
    query_bind_int(&query, id);
    if (query_row(&query)) {
        json_t *action = row_to_json(query.statement);
        turn_back(action, kind);
        rpc_notify(follower->rpc, "event",
                   json_pack("{s:I,s:o}", "seq", (json_int_t)follower->after, "action", action));
    }
    return query_done(&query, err);
}

/* Stops early if the client is behind. */
static bool send_through(struct follower *follower, int64_t last, struct error *err)
{
    struct decider *decider = ((struct api *)follower->rpc->context)->decider;
    struct database *database = &decider->history.database;
    cleanup_query struct query query =
        query_start(database, "SELECT seq, kind, iif(kind >= 7, link, seq) FROM record"
                              " WHERE seq > ? AND seq <= ? AND (+kind >= 5 OR +kind = -1)"
                              " AND (? OR session = ?) ORDER BY seq");
    query_bind_int(&query, follower->after);
    query_bind_int(&query, last);
    query_bind_int(&query, follower->all);
    query_bind_int(&query, decider->session);
    while (query_row(&query)) {
        if (rpc_is_backed_up(follower->rpc))
            return true;
        follower->after = query_int(&query, 0);
        if (!send_action(follower, database, query_int(&query, 2), query_int(&query, 1), err))
            return false;
    }
    follower->after = last;
    return query_done(&query, err);
}

static bool take_turn(struct follower *follower, struct error *err)
{
    struct api *api = follower->rpc->context;
    int64_t last;
    if (!history_last_seq(&api->decider->history, &last, err) ||
        (follower->after < last &&
         !send_through(follower, MIN(last, follower->after + RECORDS_IN_A_TURN), err)))
        return false;
    if (!rpc_is_backed_up(follower->rpc) && (follower->after < last || follower->all))
        look_in(follower, follower->after < last ? 0 : LOOK_MILLISECONDS);
    follower->is_behind = rpc_is_backed_up(follower->rpc);
    return true;
}

static void on_due(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct follower *follower = argument;
    struct error err;
    if (!follower->is_behind && !take_turn(follower, &err))
        end(follower, RPC_FAILED, err.message);
}

static void on_drained(struct rpc *rpc)
{
    struct follower *follower = rpc->detail;
    if (follower->is_behind)
        look_in(follower, 0);
    follower->is_behind = false;
}

static void on_cancel(struct rpc *rpc)
{
    end(rpc->detail, RPC_CANCELLED, "it was cancelled");
}

static bool start_follow(struct rpc *rpc, struct error *err)
{
    struct api *api = rpc->context;
    struct history *history = &api->decider->history;
    struct follower *follower = arena_new(&rpc->arena, struct follower, 1);
    int64_t after = -1, last;
    if (!params_read(rpc, PARAMS({"after", .number = &after}, {"all", .flag = &follower->all}),
                     err))
        return false;
    if (!history_last_seq(history, &last, err)) {
        rpc_fail(rpc, RPC_FAILED, err->message, NULL);
        return true;
    }
    if (after > last)
        return fail(err, "\"after\" is past the end of this history, which is at %lld",
                    (long long)last);
    follower->due = evtimer_new(api->loop->base, on_due, follower);
    after = after < 0 ? last : after;
    follower->rpc = rpc;
    follower->after = follower->all ? after : MAX(after, api->decider->session);
    LIST_INSERT_HEAD(&api->followers, follower, link);
    history->on_commit = on_commit;
    history->context = api;
    rpc->detail = follower;
    rpc->on_cancel = on_cancel;
    rpc->on_drained = on_drained;
    rpc_notify(rpc, "events.following", json_pack("{s:I}", "seq", (json_int_t)after));
    look_in(follower, 0);
    return true;
}

const struct rpc_method follow_methods[] = {
    {"events.follow", start_follow},
    {0},
};

void followers_stop(struct api *api)
{
    for (struct follower *follower = LIST_FIRST(&api->followers), *next; follower;
         follower = next) {
        next = LIST_NEXT(follower, link);
        struct error err;
        int64_t last;
        if (history_last_seq(&api->decider->history, &last, &err) &&
            send_through(follower, last, &err))
            end(follower, RPC_CANCELLED, "the session has ended");
        else
            end(follower, RPC_FAILED, err.message);
    }
}
