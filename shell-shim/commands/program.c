#include "shell-shim/commands/program.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "common/span.h"

IN_CHILD static int try_exec(const char *path, char *const *argv, char *const *env)
{
    /* Each exec is a round trip to the shim, and most places on PATH lack the program. */
    if (access(path, F_OK) == 0)
        execvpe(path, argv, env);
    return errno;
}

IN_CHILD static const char *search_path_in(char *const *env)
{
    for (; *env; env++) {
        if (starts_with(*env, "PATH="))
            return *env + strlen("PATH=");
    }
    return "/bin:/usr/bin";
}

IN_CHILD int program_exec(char *const *argv, char *const *env)
{
    const char *name = argv[0];
    if (strchr(name, '/'))
        return try_exec(name, argv, env);
    size_t name_size = strlen(name) + 1;
    int failure = ENOENT;
    for (const char *folder = search_path_in(env), *end; *name; folder = end + 1) {
        char path[PATH_MAX] = ".";
        end = strchrnul(folder, ':');
        size_t size = end - folder;
        if (size + sizeof "./" + name_size <= sizeof path) {
            char *slash = size ? mempcpy(path, folder, size) : path + 1;
            *slash = '/';
            memcpy(slash + 1, name, name_size);
            int code = try_exec(path, argv, env);
            if (code != ENOENT && code != ENOTDIR && (failure = code) != EACCES)
                break;
        }
        if (!*end)
            break;
    }
    return failure;
}

bool program_names_entry(const char *program)
{
    return strchr(program, '/') && faccessat(AT_FDCWD, program, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int program_explain_failure(const char *program, int code, bool names_entry, struct error *err)
{
    err->message[0] = '\0';
    if (code == ENOENT && names_entry)
        error_set(err,
                  "%s: the file that it links to, or its interpreter, is not in the sandbox; grant "
                  "that with files.read",
                  program);
    else if (code == ENOENT && strchr(program, ' '))
        error_set(err,
                  "%s: command not found. No shell reads it, so give each word on its own, or run "
                  "it with sh -c",
                  program);
    else if (code == ENOENT)
        error_set(err,
                  "%s: command not found. Outside the workspace, the sandbox has the system's "
                  "programs and those on PATH, or else its image's, and what files.read grants",
                  program);
    else if (code != EPERM) /* which is a refusal that has been explained already */
        error_set(err, "cannot run %s: %s", program, strerror(code));
    return code == ENOENT ? EXIT_NOT_FOUND : EXIT_REFUSED;
}
