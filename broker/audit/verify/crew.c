#include "broker/audit/verify/crew.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

#include "broker/audit/verify/chain.h"
#include "common/clock.h"

#define LATEST_PRUNE "SELECT max(seq) FROM record WHERE kind <= 4 AND kind = -9"

enum {
    STRETCH_RECORDS = 65536,
    MOST_THREADS = 8,
    PROGRESS_MILLISECONDS = 200,
};

struct crew {
    struct crew_settings settings;
    const struct origin *origin;
    pthread_t leader;
    int64_t next_progress; /* only the leader shows it */

    atomic_bool stops;       /* nothing that is not yet begun can matter */
    _Atomic uint64_t taken;  /* records after the origin */
    _Atomic int64_t checked; /* of those */
};

struct hand {
    struct crew *crew;
    struct database *database;
    struct database own;
    pthread_t thread;
    bool has_thread;

    bool failed;
    struct error err;
    struct finding finding;
    struct census census;
    int64_t sessions, finished_sessions;
};

bool crew_allow_threads(void)
{
    return sqlite3_config(SQLITE_CONFIG_MULTITHREAD) == SQLITE_OK &&
           sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0) == SQLITE_OK &&
           sqlite3_initialize() == SQLITE_OK;
}

static int64_t record_count(const struct crew *crew)
{
    return MAX(crew->settings.last, crew->origin->seq) - crew->origin->seq;
}

static void show_progress(struct crew *crew)
{
    if (!crew->settings.shows_progress || !pthread_equal(pthread_self(), crew->leader) ||
        steady_milliseconds() < crew->next_progress)
        return;
    crew->next_progress = steady_milliseconds() + PROGRESS_MILLISECONDS;
    fprintf(stderr, "\r\033[KVerifying: %d%% of %lld records",
            (int)(100 * (double)crew->checked / (double)record_count(crew)),
            (long long)record_count(crew));
}

/* Of the records after the origin, those from `skipped` on. False if there are none. */
static bool check_stretch(struct hand *hand, uint64_t skipped)
{
    struct crew *crew = hand->crew;
    if (skipped >= (uint64_t)record_count(crew))
        return false;
    int64_t before = crew->origin->seq + (int64_t)skipped;
    int64_t count = MIN(STRETCH_RECORDS, crew->settings.last - before);
    struct stretch stretch = {before + 1, before + count, before + count == crew->settings.last};
    hand->failed = !chain_check(hand->database, crew->origin, &stretch, &hand->err);
    hand->sessions += stretch.sessions;
    hand->finished_sessions += stretch.finished_sessions;
    census_add(&hand->census, &stretch.census);
    finding_merge(&hand->finding, &stretch.finding);
    if (hand->failed || stretch.finding.first)
        crew->stops = true;
    crew->checked += count;
    show_progress(crew);
    return true;
}

/* Stretches are taken in order, so all before a flawed one are finished. */
static void *work(void *argument)
{
    struct hand *hand = argument;
    while (!hand->crew->stops &&
           check_stretch(hand, atomic_fetch_add(&hand->crew->taken, STRETCH_RECORDS)))
        ;
    return NULL;
}

/* What lies before the first stretch and after the last may differ in the others' transactions, so
 * the leader takes the first, and does the counting. */
static void lead(struct hand *hand, struct census *counted)
{
    check_stretch(hand, 0);
    if (!hand->crew->stops && !reach_count(hand->database, counted, &hand->finding, &hand->err)) {
        hand->failed = !hand->database->damaged;
        finding_add(&hand->finding, FLAW_DAMAGED, 0, 0, "%s", hand->err.message);
    }
    if (!hand->failed)
        work(hand);
}

/* Its transaction is later than the leader's, so it has the same records unless a prune has begun
 * in between. The others do without a hand that cannot start. */
static void hire(struct hand *hand, const char *path, int64_t latest_prune)
{
    hand->database = &hand->own;
    struct error ignored;
    int64_t prune;
    hand->has_thread = database_open_read_only(&hand->own, path, &ignored) &&
                       database_run(&hand->own, "BEGIN", NULL, &ignored) &&
                       database_run(&hand->own, LATEST_PRUNE, &prune, &ignored) &&
                       prune == latest_prune &&
                       pthread_create(&hand->thread, NULL, work, hand) == 0;
}

static int thread_count(const struct crew *crew)
{
    cpu_set_t allowed;
    if (!crew->settings.has_threads || record_count(crew) < STRETCH_RECORDS ||
        sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return 1;
    return MIN(CPU_COUNT(&allowed), MOST_THREADS);
}

bool crew_check(struct history *history, struct crew_settings settings, struct verification *result,
                struct finding *finding, struct error *err)
{
    struct crew crew = {settings, &result->origin, pthread_self(), .taken = STRETCH_RECORDS};
    crew.settings.shows_progress &= record_count(&crew) >= STRETCH_RECORDS;
    show_progress(&crew);
    struct hand hands[MOST_THREADS] = {{&crew, &history->database}};
    int64_t latest_prune;
    if (!database_run(&history->database, LATEST_PRUNE, &latest_prune, err))
        return false;
    int count = thread_count(&crew);
    for (int i = 1; i < count; i++) {
        hands[i].crew = &crew;
        hire(&hands[i], history->database.path, latest_prune);
    }
    struct census counted = {0}, found = {0};
    lead(&hands[0], &counted);
    bool failed = false;
    for (struct hand *hand = hands; hand < hands + count; hand++) {
        if (hand->has_thread)
            pthread_join(hand->thread, NULL);
        database_close(&hand->own);
        finding_merge(finding, &hand->finding);
        census_add(&found, &hand->census);
        result->sessions += hand->sessions;
        result->finished_sessions += hand->finished_sessions;
        if (hand->failed)
            *err = hand->err;
        failed |= hand->failed;
    }
    census_compare(&counted, &found, finding);
    if (crew.settings.shows_progress)
        fputs("\r\033[K", stderr);
    return !failed;
}
