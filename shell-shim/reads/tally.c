#include "shell-shim/reads/tally.h"

#include <search.h>

#include "common/clock.h"
#include "common/messages/file_rules.h"
#include "common/order.h"

struct told {
    const char *path;
    int64_t when; /* microseconds */
    bool is_outdated;
    char text[];
};

static void tell(const struct tally *tally, const char *path)
{
    queue_message(tally->out, MESSAGE_FS_SEEN, NUMBERS(0, FILE_READ), path);
}

void tally_add(struct tally *tally, const char *path)
{
    if (tally->is_idle)
        return;
    int64_t now = clock_microseconds(CLOCK_BOOTTIME);
    struct told **found = tfind(&path, &tally->told, order_strings_at);
    if (found) {
        (*found)->is_outdated = now - (*found)->when > MICROSECONDS_PER_SECOND;
        return;
    }
    size_t size = strlen(path) + 1;
    struct told *told = allocate(sizeof *told + size);
    told->path = memcpy(told->text, path, size);
    told->when = now;
    if (tsearch(told, &tally->told, order_strings_at)) {
        vec_push(&tally->unsent, told->path);
    } else {
        tell(tally, path);
        free(told);
    }
}

bool tally_has(const struct tally *tally, const char *path)
{
    return tfind(&path, &tally->told, order_strings_at);
}

static void send_up_to(struct tally *tally, size_t bytes)
{
    size_t sent = 0;
    while (sent < tally->unsent.count && tally->out->outgoing.size < bytes)
        tell(tally, tally->unsent.items[sent++]);
    tally->unsent.count -= sent;
    if (sent)
        memmove(tally->unsent.items, tally->unsent.items + sent,
                tally->unsent.count * sizeof *tally->unsent.items);
}

void tally_send(struct tally *tally)
{
    send_up_to(tally, SIZE_MAX);
}

void tally_send_some(struct tally *tally)
{
    enum {
        SURE_ROOM_BYTES = 32 << 10 /* in a socket that is writable */
    };
    if (tally->unsent.count && poll(&(struct pollfd){tally->out->fd, POLLOUT}, 1, 0) > 0)
        send_up_to(tally, SURE_ROOM_BYTES);
}

static void renew(const void *node, VISIT visit, void *tally)
{
    const struct told *told = *(const struct told *const *)node;
    if ((visit == postorder || visit == leaf) && told->is_outdated)
        tell(tally, told->path);
}

void tally_settle(struct tally *tally)
{
    tally_send(tally);
    twalk_r(tally->told, renew, tally);
    tdestroy(take_pointer(&tally->told), free);
}
