#include "net-gateway/upstream/pools.h"

#include "common/clock.h"
#include "net-gateway/heap.h"

enum {
    IDLE_CONNECTIONS = 256,
    /* libcurl reads one TLS record for each call. Several in a row make one write to the client. */
    READS_IN_A_ROW = 16,
};

struct socket_watch {
    struct event *event; /* or NULL */
    struct pool *pool;   /* NULL while no transfer waits for it */
    bool is_kept;
};

static void act(struct pool *pool, curl_socket_t socket, int events)
{
    int running, queued;
    curl_multi_socket_action(pool->multi, socket, events, &running);
    for (const CURLMsg *message; (message = curl_multi_info_read(pool->multi, &queued));) {
        struct pool_member *member;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &member);
        member->finish(member, message->data.result);
    }
}

static void stop_watching(struct socket_watch *watch)
{
    if (watch->event)
        event_free(take_pointer(&watch->event));
}

static void on_socket(int fd, short what, void *argument)
{
    struct socket_watch *watch = argument;
    struct pool *pool = watch->pool;
    if (!pool) {
        stop_watching(watch);
        return;
    }
    int events = (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0);
    int reads = 0;
    do {
        pool->all->more_waiting = false;
        act(pool, fd, events);
    } while (pool->all->more_waiting && ++reads < READS_IN_A_ROW);
}

static void on_timer(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct pool *pool = argument;
    pool->due = true;
}

static struct socket_watch *watch_of(struct pools *pools, int socket)
{
    while (pools->watches.count <= (size_t)socket)
        vec_push(&pools->watches, NULL);
    struct socket_watch **watch = &pools->watches.items[socket];
    return *watch = *watch ?: allocate(sizeof **watch);
}

void pools_keep_watching(struct pools *pools, int socket)
{
    watch_of(pools, socket)->is_kept = true;
}

int pools_close_socket(void *pools, curl_socket_t socket)
{
    struct socket_watch *watch = watch_of(pools, socket);
    stop_watching(watch);
    *watch = (struct socket_watch){0};
    return close(socket);
}

static int watch_socket(CURL *easy, curl_socket_t socket, int wanted, void *context, void *unused)
{
    (void)easy, (void)unused;
    struct pool *pool = context;
    struct socket_watch *watch = watch_of(pool->all, socket);
    watch->pool = wanted == CURL_POLL_REMOVE ? NULL : pool;
    if (!watch->pool) {
        if (!watch->is_kept)
            stop_watching(watch);
        return 0;
    }
    short what = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0) |
                 EV_PERSIST;
    if (watch->event && event_get_events(watch->event) == what)
        return 0;
    stop_watching(watch);
    watch->event = event_new(pool->all->base, socket, what, on_socket, watch);
    return watch->event ? event_add(watch->event, NULL) : -1;
}

static int set_timer(CURLM *multi, long milliseconds, void *context)
{
    (void)multi;
    struct pool *pool = context;
    pool->due = milliseconds == 0;
    if (milliseconds <= 0)
        return evtimer_del(pool->timer);
    return evtimer_add(pool->timer, &MILLISECONDS(milliseconds));
}

static bool open_pool(struct pool *pool)
{
    pool->timer = evtimer_new(pool->all->base, on_timer, pool);
    if (!pool->timer || !(pool->multi = curl_multi_init()))
        return false;
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETDATA, pool);
    curl_multi_setopt(pool->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(pool->multi, CURLMOPT_TIMERDATA, pool);
    curl_multi_setopt(pool->multi, CURLMOPT_MAXCONNECTS, (long)IDLE_CONNECTIONS);
    /* On a shared connection, one slow reader would stall the rest or be buffered without bound. */
    return curl_multi_setopt(pool->multi, CURLMOPT_PIPELINING, CURLPIPE_NOTHING) == CURLM_OK;
}

bool pools_open(struct pools *pools, struct event_base *base, struct error *err)
{
    pools->base = base;
    if (curl_global_sslset(CURLSSLBACKEND_OPENSSL, NULL, NULL) != CURLSSLSET_OK)
        return fail(err, "this libcurl was not built with OpenSSL; install one that was");
    bool opened =
        curl_global_init_mem(CURL_GLOBAL_DEFAULT, heap_allocate, free, realloc, strdup, calloc) ==
            CURLE_OK &&
        (pools->shared = curl_share_init()) &&
        curl_share_setopt(pools->shared, CURLSHOPT_SHARE, CURL_LOCK_DATA_DNS) == 0 &&
        curl_share_setopt(pools->shared, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION) == 0;
    for (size_t i = 0; opened && i < POOL_COUNT; i++) {
        pools->each[i].all = pools;
        opened = open_pool(&pools->each[i]);
    }
    return opened || fail(err, "cannot start libcurl");
}

bool pools_are_due(const struct pools *pools)
{
    bool due = false;
    for (size_t i = 0; i < POOL_COUNT; i++)
        due |= pools->each[i].due;
    return due;
}

void pools_retire(struct pools *pools, CURL *easy)
{
    curl_easy_cleanup(pools->spent);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, NULL);
    pools->spent = easy;
}

void pools_run_due(struct pools *pools)
{
    curl_easy_cleanup(take_pointer(&pools->spent));
    for (struct pool *pool = pools->each; pool < pools->each + POOL_COUNT; pool++) {
        if (pool->due) {
            pool->due = false;
            act(pool, CURL_SOCKET_TIMEOUT, 0);
        }
    }
}
