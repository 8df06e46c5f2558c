#include "shell-shim/process/attempt.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "common/path.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/sandbox/mount.h"

enum {
    MAX_ARGUMENTS = 32,
    MAX_STRING = 512,
};

/* execveat's are those of execve, after a descriptor. */
static uint64_t argument_of(const struct call *call, size_t index)
{
    return call->args[index + (call->number == SYS_execveat)];
}

/* Reads up to the first page that is not mapped, and leaves the rest of `bytes` as it is. */
static void read_some(pid_t thread, uint64_t address, void *bytes, size_t size)
{
    size_t in_page = SMALLEST_PAGE - address % SMALLEST_PAGE;
    size_t first = size < in_page ? size : in_page;
    struct iovec there[] = {{(void *)address, first}, {(void *)(address + first), size - first}};
    process_vm_readv(thread, &(struct iovec){bytes, size}, 1, there, COUNT_OF(there), 0);
}

static const char *read_string(pid_t thread, uint64_t address, size_t limit, struct arena *arena)
{
    char *text = arena_new(arena, char, limit + 1);
    read_some(thread, address, text, limit);
    return text;
}

const char *attempt_string(pid_t thread, uint64_t address, struct arena *arena)
{
    const char *start = read_string(thread, address, MAX_STRING, arena);
    return strlen(start) < MAX_STRING ? start : read_string(thread, address, PATH_MAX, arena);
}

int attempt_open(pid_t thread, int dir, const char *path)
{
    cleanup_arena struct arena arena = {0};
    const char *base = dir == AT_FDCWD ? "cwd" : arena_printf(&arena, "fd/%d", dir);
    errno = ENOENT;
    if (!*path)
        return -1;
    if (path[0] != '/')
        path = arena_printf(&arena, "%s/%s", proc_path(thread, base).text, path);
    struct path_walk walk = {.proc_self = thread};
    struct error err;
    if (path_resolve(&walk, "/", path, &err))
        return open_without_links(AT_FDCWD, walk.resolved);
    errno = err.code;
    return -1;
}

bool attempt_is_check(const struct call *call)
{
    enum {
        ONLY_CHECK = 0x10000 /* AT_EXECVE_CHECK */
    };
    return call->number == SYS_execveat && call->args[4] & ONLY_CHECK;
}

const char *attempt_path(const struct call *call, struct arena *arena)
{
    return attempt_string(call->thread, argument_of(call, 0), arena);
}

bool attempt_arguments(const struct call *call, const char ***argv, size_t *argc,
                       struct arena *arena)
{
    uint64_t addresses[MAX_ARGUMENTS + 1] = {0};
    read_some(call->thread, argument_of(call, 1), addresses, sizeof addresses);
    *argv = arena_new(arena, const char *, MAX_ARGUMENTS);
    for (*argc = 1; *argc < MAX_ARGUMENTS && addresses[*argc];)
        ++*argc;
    /* Arguments usually lie together, so one read brings several. */
    const char *block = NULL;
    uint64_t start = 0;
    bool whole = true;
    for (size_t i = 0; i < *argc; i++) {
        size_t offset = addresses[i] - start;
        if (!block || offset >= MAX_STRING || offset + strlen(block + offset) == MAX_STRING) {
            block = read_string(call->thread, start = addresses[i], MAX_STRING, arena);
            offset = 0;
        }
        (*argv)[i] = block + offset;
        whole = whole && strlen((*argv)[i]) < MAX_STRING;
    }
    return whole && addresses[0] && !addresses[*argc];
}
