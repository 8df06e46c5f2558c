#include "shell-shim/reads/tally.h"

#include <search.h>

#include "common/clock.h"
#include "common/file_rules.h"

struct told {
    const char *path;
    int64_t when; /* microseconds */
    bool is_outdated;
    char text[];
};

static int compare_paths(const void *first, const void *second)
{
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

static void tell(const struct tally *tally, const char *path)
{
    queue_message(tally->out, MESSAGE_FS_SEEN, NUMBERS(0, FILE_READ), path);
}

void tally_add(struct tally *tally, const char *path)
{
    if (tally->is_idle)
        return;
    int64_t now = clock_microseconds(CLOCK_BOOTTIME);
    struct told **found = tfind(&path, &tally->told, compare_paths);
    if (found) {
        (*found)->is_outdated = now - (*found)->when > MICROSECONDS_PER_SECOND;
        return;
    }
    size_t size = strlen(path) + 1;
    struct told *told = allocate(sizeof *told + size);
    told->path = memcpy(told->text, path, size);
    told->when = now;
    if (!tsearch(told, &tally->told, compare_paths))
        free(told); /* which costs only a repeated record */
    tell(tally, path);
}

static void renew(const void *node, VISIT visit, void *tally)
{
    const struct told *told = *(const struct told *const *)node;
    if ((visit == postorder || visit == leaf) && told->is_outdated)
        tell(tally, told->path);
}

void tally_settle(struct tally *tally)
{
    twalk_r(tally->told, renew, tally);
    tdestroy(take_pointer(&tally->told), free);
}
