#include "shell-shim/exec/foresight.h"

#include <elf.h>
#include <fcntl.h>

#include "common/path.h"
#include "shell-shim/exec/identify.h"
#include "shell-shim/exec/repository.h"

static const char *from_cwd(const struct exec_request *request, const char *path,
                            struct arena *arena)
{
    return *path == '/' ? path : arena_printf(arena, "%s/%s", request->cwd, path);
}

/* What the kernel cannot run, execvp gives to the shell. */
static const char *add_shell_if_needed(const char *path, struct exec_request *request,
                                       struct arena *arena)
{
    char head[SELFMAG + 1] = "";
    cleanup_fd int fd =
        open(from_cwd(request, path, arena), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || read(fd, head, SELFMAG) < 0 || starts_with(head, "#!") ||
        starts_with(head, ELFMAG))
        return path;
    const char **argv = arena_new(arena, const char *, request->argc + 2);
    memcpy(argv + 1, request->argv, request->argc++ * sizeof *argv);
    argv[1] = path;
    request->argv = argv;
    return argv[0] = "/bin/sh";
}

/* Returns an errno, or 0. */
static int imagine(const struct plan *plan, const struct image *environment,
                   struct exec_request *request, struct arena *arena)
{
    struct path_walk walk = {.proc_self = environment->pid};
    struct stat status;
    struct error ignored;
    if (!path_resolve(&walk, "/", request->cwd, &ignored) || stat(walk.resolved, &status) < 0 ||
        !S_ISDIR(status.st_mode))
        return ENOTDIR;
    request->cwd = arena_string(arena, walk.resolved);
    const char *search = image_getenv(environment, "PATH") ?: "/bin:/usr/bin";
    const char *path =
        request->argc ? path_find_program(arena, request->cwd, search, request->argv[0]) : NULL;
    return path && identify_imagined(plan, add_shell_if_needed(path, request, arena), request,
                                     arena)
               ? 0
               : ENOENT;
}

static const char *find_repository(const struct image *environment, const char *cwd,
                                   struct reader *payload, struct arena *arena)
{
    const char *git_dir = reader_string(payload);
    size_t count;
    const char **given = read_strings(payload, &count, arena);
    const char **directories = arena_new(arena, const char *, count + 1);
    directories[0] = cwd;
    for (size_t i = 0; i < count; i++)
        directories[i + 1] = given[i];
    return repository_find(environment, git_dir, directories, count + 1, arena);
}

void foresight_answer(const struct plan *plan, struct reader *payload, struct channel *broker)
{
    cleanup_arena struct arena arena = {0};
    const struct image environment = {getpid(), .env = (const char **)plan->env};
    struct exec_request request = {.ticket = reader_int(payload), .unverified = ""};
    request.cwd = reader_string(payload);
    request.argv = read_strings(payload, &request.argc, &arena);
    int code = imagine(plan, &environment, &request, &arena);

    cleanup_buffer struct buffer answer = {0};
    buffer_put_int(&answer, request.ticket);
    buffer_put_int(&answer, code);
    if (!code) {
        buffer_put_string(&answer, find_repository(&environment, request.cwd, payload, &arena));
        exec_request_put(&answer, &request);
    }
    channel_queue(broker, MESSAGE_FORESEEN, &answer);
}
