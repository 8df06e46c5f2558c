/* Reads a history as it stood at one moment. It takes no lock and writes nothing, so sessions may
 * be running and the file may be read-only. Its memory does not grow with the history. */
#pragma once

#include "broker/history/events.h"

struct snapshot {
    struct history history;
    struct session_cache sessions;
    int64_t last; /* its last record */
};

/* Call snapshot_close even if this fails. */
bool snapshot_open(struct snapshot *snapshot, const char *path, struct error *err) MUST_CHECK;
void snapshot_close(struct snapshot *snapshot);
#define cleanup_snapshot CLEANUP(snapshot_close)

/* A request with its verdict, or an outcome. */
struct past_event {
    const struct record *record; /* a request's `link` is its parent */
    struct policy_event event;   /* EVENT_REQUEST, EVENT_RESPONSE or EVENT_ERROR */
    bool allowed;                /* of a request */
    const struct past_session *session;
    struct arena *arena; /* holds the event, and is free for the visitor to use */
};

/* Visits the entries among the records after `after` up to `through`, checking the chain: from 0 to
 * `snapshot->last` for all. An entry lasts for its visit. */
typedef bool entry_visitor(const struct past_event *entry, void *context, struct error *err);
bool snapshot_walk(struct snapshot *snapshot, int64_t after, int64_t through, entry_visitor *visit,
                   void *context, struct error *err) MUST_CHECK;
/* The same for all the requests, and no outcome. */
bool snapshot_walk_requests(struct snapshot *snapshot, entry_visitor *visit, void *context,
                            struct error *err) MUST_CHECK;

/* A record with a request's `rules`, `reason` and so on, or an outcome's `reason`; or absent. */
struct value entry_note(const struct past_event *entry);
