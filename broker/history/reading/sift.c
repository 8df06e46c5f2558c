#include "broker/history/reading/sift.h"

#include <sys/param.h>

#include "broker/history/encoding.h"
#include "broker/history/index/index.h"
#include "broker/history/inputs.h"
#include "broker/history/reading/marks.h"

/* A lookback, with each of its strings as a record's canonical JSON would hold it. */
struct mesh {
    const struct lookback *lookback;
    struct span *members;
};

struct sieve {
    struct mesh *meshes;
    size_t count;
    int64_t after;         /* the scan starts after this record */
    struct marks followed; /* the requests whose outcomes are wanted, counted from there */
    int64_t awaited;       /* how many of those have not ended */
    int64_t last_followed;
};

static struct mesh mesh_of(const struct lookback *lookback, struct arena *arena)
{
    struct value input = lookback->input;
    struct mesh mesh = {lookback, arena_new(arena, struct span, input.record.count)};
    for (size_t i = 0; i < input.record.count; i++) {
        cleanup_buffer struct buffer member = {0};
        mesh.members[i] = SPAN("");
        if (input_may_omit(input.record.fields[i]))
            continue;
        encode_string(&member, input.record.fields[i].name);
        buffer_add_char(&member, ':');
        encode_value(&member, input.record.fields[i].value);
        mesh.members[i] = span_of(arena_span(arena, buffer_span(&member)));
    }
    return mesh;
}

/* For the requests that it catches or follows. */
static const struct probe *probe_of(const struct lookback *lookback, struct arena *arena)
{
    struct wish wish = {{(const char **)&lookback->action, lookback->action != NULL},
                        WANT_ALLOWED | WANT_OVERLOOKED | WANT_DENIED,
                        .effect = string_field(lookback->input, "effect", arena)};
    if (lookback->action)
        wish.text = synopsis_text_of(lookback->action, lookback->input, arena);
    return probe_for(&wish, arena);
}

static bool has_members(const struct mesh *mesh, struct span body)
{
    for (size_t i = 0; i < mesh->lookback->input.record.count; i++)
        if (!memmem(body.data, body.size, mesh->members[i].data, mesh->members[i].size))
            return false;
    return true;
}

/* The row's columns are seq, kind, link, name and body. */
static bool catches(struct sieve *sieve, const struct query *row)
{
    int64_t kind = query_int(row, 1);
    if (kind > RECORD_DENIED) {
        int64_t request = query_int(row, 2) - sieve->after;
        bool followed = marks_have(&sieve->followed, request);
        sieve->awaited -= followed;
        return request <= 0 || followed;
    }
    if (kind < RECORD_ALLOWED)
        return false;
    struct span action = query_bytes(row, 3), body = query_bytes(row, 4);
    bool wanted = false, followed = kind == RECORD_DENIED;
    for (size_t i = 0; i < sieve->count && !(wanted && followed); i++) {
        const struct lookback *lookback = sieve->meshes[i].lookback;
        bool now =
            !wanted && (lookback_covers(lookback, action, EVENT_REQUEST) ||
                        lookback_covers(lookback, action,
                                        kind == RECORD_ALLOWED ? EVENT_ALLOWED : EVENT_DENIED));
        bool later = !followed && (lookback_covers(lookback, action, EVENT_RESPONSE) ||
                                   lookback_covers(lookback, action, EVENT_ERROR));
        if (!(now || later) || !has_members(&sieve->meshes[i], body))
            continue;
        wanted |= now;
        followed |= later;
        if (later) {
            sieve->last_followed = query_int(row, 0);
            sieve->awaited++;
            marks_add(&sieve->followed, sieve->last_followed - sieve->after);
        }
    }
    return wanted;
}

static bool find_start(struct snapshot *snapshot, const struct record *until, int64_t horizon,
                       int64_t *after, struct error *err)
{
    return history_seq_until(&snapshot->history, until->clock - horizon, after, err);
}

static bool is_followed(const struct sieve *sieve, const struct query *request)
{
    for (size_t i = 0; i < sieve->count; i++) {
        const struct lookback *lookback = sieve->meshes[i].lookback;
        if (lookback->near_horizon < lookback->horizon &&
            (!lookback->action || span_is(query_bytes(request, 1), lookback->action)) &&
            has_members(&sieve->meshes[i], query_bytes(request, 2)))
            return true;
    }
    return false;
}

/* Moves the start back, as far as `floor`, to the requests of wanted outcomes that come after it.
 */
static bool reach_requests(struct sieve *sieve, struct index_search search, int64_t floor,
                           struct error *err)
{
    const int64_t start = sieve->after;
    search.regardless = range_near(start);
    for (struct seq_range range; index_next(&search, &range, err);) {
        if (range_is_empty(range))
            return true;
        cleanup_query struct query query =
            query_start(search.database,
                        "SELECT r.seq, r.name, r.body FROM record o CROSS JOIN record r ON r.seq"
                        " = o.link WHERE o.seq BETWEEN ? AND ? AND +o.kind >= 7 AND +o.link <= ?");
        query_bind_int(&query, range.first);
        query_bind_int(&query, range.last);
        query_bind_int(&query, start);
        while (query_row(&query))
            if (is_followed(sieve, &query))
                sieve->after = MIN(sieve->after, MAX(floor, query_int(&query, 0) - 1));
        if (!query_done(&query, err))
            return false;
    }
    return false;
}

struct sifting {
    struct snapshot *snapshot;
    struct sieve sieve;
    entry_visitor *visit;
    void *context;
};

static bool scan(struct sifting *sifting, struct seq_range range, struct error *err)
{
    struct snapshot *snapshot = sifting->snapshot;
    cleanup_query struct query query = query_start(
        &snapshot->history.database,
        "SELECT seq, kind, link, name, body FROM record WHERE seq BETWEEN ? AND ? ORDER BY seq");
    query_bind_int(&query, range.first);
    query_bind_int(&query, range.last);
    /* Those that are caught are read in runs, each of which starts after one that is not. */
    int64_t passed = range.first - 1;
    while (query_row(&query)) {
        if (catches(&sifting->sieve, &query))
            continue;
        int64_t seq = query_int(&query, 0);
        if (seq - 1 > passed &&
            !snapshot_walk(snapshot, passed, seq - 1, sifting->visit, sifting->context, err))
            return false;
        passed = seq;
    }
    return query_done(&query, err) &&
           (passed == range.last ||
            snapshot_walk(snapshot, passed, range.last, sifting->visit, sifting->context, err));
}

/* The index finds requests and distant outcomes. The other outcomes are near their requests. */
static bool scan_with_index(struct sifting *sifting, struct index_search *search, struct error *err)
{
    struct sieve *sieve = &sifting->sieve;
    search->regardless = range_near(sieve->after);
    for (struct seq_range range; index_next(search, &range, err);) {
        if (range_is_empty(range))
            return true;
        if (!scan(sifting, range, err))
            return false;
        int64_t near = sieve->awaited ? range_near(sieve->last_followed).last : 0;
        search->regardless = (struct seq_range){range.last + 1, MIN(near, range.last + PARTS)};
    }
    return false;
}

static bool sift(struct snapshot *snapshot, const struct record *until, struct lookbacks wanted,
                 bool near, entry_visitor *visit, void *context, struct error *err)
{
    if (wanted.count == 0)
        return true;
    cleanup_arena struct arena arena = {0};
    struct mesh *meshes = arena_new(&arena, struct mesh, wanted.count);
    const struct probe **probes = arena_new(&arena, const struct probe *, wanted.count + 1);
    int64_t horizon = 0, near_horizon = 0, floor;
    for (size_t i = 0; i < wanted.count; i++) {
        meshes[i] = mesh_of(&wanted.items[i], &arena);
        probes[i] = probe_of(&wanted.items[i], &arena);
        horizon = MAX(horizon, wanted.items[i].horizon);
        near_horizon = near ? MAX(near_horizon, wanted.items[i].near_horizon) : horizon;
    }
    probes[wanted.count] = probe_for(&(struct wish){.distant_outcomes = true}, &arena);
    struct sifting sifting = {snapshot, {meshes, wanted.count}, visit, context};
    int64_t *after = &sifting.sieve.after;
    if (!find_start(snapshot, until, near_horizon, after, err))
        return false;
    struct index_search search = {
        &snapshot->history.database, &probes[wanted.count], 1, {*after + 1, until->seq - 1}};
    if (near_horizon < horizon && !(find_start(snapshot, until, horizon, &floor, err) &&
                                    reach_requests(&sifting.sieve, search, floor, err)))
        return false;
    search.probes = probes;
    search.probe_count = wanted.count + 1;
    search.left.first = *after + 1;
    bool read = scan_with_index(&sifting, &search, err);
    marks_free(&sifting.sieve.followed);
    return read;
}

bool snapshot_sift(struct snapshot *snapshot, const struct record *until, struct lookbacks wanted,
                   entry_visitor *visit, void *context, struct error *err)
{
    return sift(snapshot, until, wanted, false, visit, context, err);
}

bool snapshot_sift_near(struct snapshot *snapshot, const struct record *until,
                        struct lookbacks wanted, entry_visitor *visit, void *context,
                        struct error *err)
{
    return sift(snapshot, until, wanted, true, visit, context, err);
}
