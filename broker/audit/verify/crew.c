#include "broker/audit/verify/crew.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

#include "broker/audit/verify/chain.h"
#include "broker/audit/verify/schema.h"
#include "common/clock.h"

#define LATEST_PRUNE "SELECT max(seq) FROM record WHERE kind <= 4 AND kind = -9"

enum {
    STRETCH_RECORDS = 65536,
    MOST_THREADS = 8,
    PROGRESS_MILLISECONDS = 200,
    STEPS_BETWEEN_LOOKS = 1000000, /* of SQLite's machine */
};

struct crew {
    struct crew_settings settings;
    const struct origin *origin;
    pthread_t leader;
    int64_t next_progress; /* only the leader shows it */

    atomic_bool pages_are_taken;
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
    struct finding in_chain, in_pages;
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
    return crew->settings.last - crew->origin->seq;
}

static void show_progress(struct crew *crew)
{
    if (!crew->settings.shows_progress || !pthread_equal(pthread_self(), crew->leader) ||
        steady_milliseconds() < crew->next_progress)
        return;
    crew->next_progress = steady_milliseconds() + PROGRESS_MILLISECONDS;
    long long checked = crew->checked, count = record_count(crew);
    if (checked < count)
        fprintf(stderr, "\r\033[KVerifying: %d%% of %lld records",
                (int)(100 * (double)checked / (double)count), count);
    else
        fprintf(stderr, "\r\033[KVerifying: pages and indexes");
}

static int should_interrupt(void *argument)
{
    struct crew *crew = argument;
    show_progress(crew);
    return crew->stops;
}

/* It cannot be shared, so the first to come takes it. */
static bool check_pages(struct hand *hand)
{
    struct crew *crew = hand->crew;
    if (atomic_exchange(&crew->pages_are_taken, true))
        return true;
    sqlite3_progress_handler(hand->database->handle, STEPS_BETWEEN_LOOKS, should_interrupt, crew);
    bool checked = schema_check_pages(hand->database, &hand->in_pages, &hand->err);
    sqlite3_progress_handler(hand->database->handle, 0, NULL, NULL);
    if (!checked && hand->database->damaged)
        finding_add(&hand->in_pages, FLAW_DAMAGED, 0, 0, "%s", hand->err.message);
    return checked || hand->database->damaged || crew->stops;
}

/* They are taken in order, so all before a flawed one are finished. */
static bool check_stretches(struct hand *hand)
{
    struct crew *crew = hand->crew;
    while (!crew->stops) {
        uint64_t taken = atomic_fetch_add(&crew->taken, STRETCH_RECORDS);
        if (taken >= (uint64_t)record_count(crew))
            break;
        int64_t before = crew->origin->seq + (int64_t)taken;
        int64_t count = MIN(STRETCH_RECORDS, crew->settings.last - before);
        struct stretch stretch = {before + 1, before + count,
                                  before + count == crew->settings.last};
        if (!chain_check(hand->database, crew->origin, &stretch, &hand->err))
            return false;
        hand->sessions += stretch.sessions;
        hand->finished_sessions += stretch.finished_sessions;
        hand->in_chain = stretch.finding;
        if (stretch.finding.flaw != FLAW_NONE)
            crew->stops = true;
        crew->checked += count;
        show_progress(crew);
    }
    return true;
}

static void *work(void *argument)
{
    struct hand *hand = argument;
    bool is_leader = pthread_equal(pthread_self(), hand->crew->leader);
    hand->failed =
        !((is_leader || check_pages(hand)) && check_stretches(hand) && check_pages(hand));
    if (hand->failed)
        hand->crew->stops = true;
    return NULL;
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

static void dismiss(struct hand *hand)
{
    while (hand->has_thread) {
        struct timespec soon = {time(NULL) + 1};
        hand->has_thread = pthread_timedjoin_np(hand->thread, NULL, &soon) == ETIMEDOUT;
        show_progress(hand->crew);
    }
    database_close(&hand->own);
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
                struct finding *in_chain, struct finding *in_pages, struct error *err)
{
    struct crew crew = {settings, &result->origin, pthread_self()};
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
    work(&hands[0]);
    bool failed = false;
    for (struct hand *hand = hands; hand < hands + count; hand++) {
        dismiss(hand);
        finding_merge(in_chain, &hand->in_chain);
        finding_merge(in_pages, &hand->in_pages);
        result->sessions += hand->sessions;
        result->finished_sessions += hand->finished_sessions;
        if (hand->failed)
            *err = hand->err;
        failed |= hand->failed;
    }
    if (crew.settings.shows_progress)
        fputs("\r\033[K", stderr);
    return !failed;
}
