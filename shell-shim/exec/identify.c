#include "shell-shim/exec/identify.h"

#include <fnmatch.h>

#include "common/fault.h"
#include "common/file.h"
#include "common/path.h"
#include "shell-shim/process/inspect.h"

enum {
    SCRIPT_HEAD_BYTES = 256, /* what the kernel reads of a script */
    MAX_SCRIPT_DEPTH = 5,
};

struct lookup {
    const struct plan *plan;
    struct arena *arena;
    pid_t pid;
    const char *cwd;
    int *fault; /* if not NULL, gets the errno of one, which could make a program seem another */
};

static bool not_found(const struct lookup *lookup, int code)
{
    if (lookup->fault && is_fault(code))
        *lookup->fault = code;
    return false;
}

/* Where a path leads. */
struct program {
    const struct lookup *lookup;
    const char *path;
    const char *entry; /* the first of its names that lies in a read-only place, or NULL */
    bool movable;      /* the sandbox could make the path lead elsewhere */
    struct stat status;
};

static void note_step(const struct path_step *step, void *context)
{
    struct program *program = context;
    const struct lookup *lookup = program->lookup;
    if (!plan_is_fixed(lookup->plan, step->entry)) {
        program->movable = true;
        program->entry = NULL;
    } else if (step->last && !program->entry && plan_is_installed(lookup->plan, step->entry)) {
        program->entry = arena_string(lookup->arena, step->entry);
    }
}

static bool find_program(const struct lookup *lookup, const char *path, struct program *program)
{
    *program = (struct program){.lookup = lookup};
    program->movable = path[0] != '/' && !plan_is_installed(lookup->plan, lookup->cwd);
    struct path_walk walk = {.visit = note_step, .context = program, .proc_self = lookup->pid};
    struct error err;
    if (!path_resolve(&walk, lookup->cwd, path, &err))
        return not_found(lookup, err.code);
    if (lstat(walk.resolved, &program->status) < 0)
        return not_found(lookup, errno);
    program->path = arena_string(lookup->arena, walk.resolved);
    if (!plan_is_installed(lookup->plan, program->path))
        program->entry = NULL;
    return S_ISREG(program->status.st_mode);
}

/* Splits a "#!" line as the kernel does. `*argument` is "" if there is none. */
static bool read_script_line(const struct lookup *lookup, const char *path,
                             const char **interpreter, const char **argument)
{
    char *head = arena_new(lookup->arena, char, SCRIPT_HEAD_BYTES);
    cleanup_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || read(fd, head, SCRIPT_HEAD_BYTES - 1) < 0)
        return not_found(lookup, errno);
    if (!starts_with(head, "#!"))
        return false;
    char *end = strchrnul(head, '\n');
    while (end[-1] == ' ' || end[-1] == '\t')
        end--;
    *end = '\0';
    char *name = head + 2 + strspn(head + 2, " \t");
    char *after = name + strcspn(name, " \t");
    *interpreter = name;
    *argument = after + strspn(after, " \t");
    *after = '\0';
    return true;
}

/* `*program` is a script. If `image` is exactly what running that gives, this moves `*program` on
 * to the interpreter and returns how many arguments the kernel put before the script's path. Else
 * 0. */
static size_t match_script(const struct lookup *lookup, const struct image *image,
                           const struct stat *running, struct program *program)
{
    const char *reversed[2 * MAX_SCRIPT_DEPTH];
    size_t count = 0;
    for (int depth = 0; !same_file(&program->status, running); depth++) {
        const char *interpreter, *argument;
        if (depth == MAX_SCRIPT_DEPTH ||
            !read_script_line(lookup, program->path, &interpreter, &argument) ||
            !find_program(lookup, interpreter, program))
            return 0;
        if (*argument)
            reversed[count++] = argument;
        reversed[count++] = interpreter;
    }
    if (count >= image->argc || !string_equal(image->argv[count], image->exec_path))
        return 0;
    for (size_t i = 0; i < count; i++) {
        if (!string_equal(image->argv[i], reversed[count - 1 - i]))
            return 0;
    }
    return count;
}

static bool is_dynamic_loader(const char *path)
{
    return fnmatch("ld-*.so*", path_name(path), 0) == 0 || string_equal(path_name(path), "ld.so");
}

/* For `ld.so [options] program...`, returns the index of the program, or 0 if it runs none. */
static size_t find_loaded_program(const struct image *image, const char **argv0)
{
    static const char *const with_value[] = {
        "--library-path",         "--inhibit-rpath",     "--audit", "--preload", "--argv0",
        "--glibc-hwcaps-prepend", "--glibc-hwcaps-mask", NULL};
    static const char *const without_value[] = {"--inhibit-cache", "--", NULL};
    if (image_getenv(image, "LD_TRACE_LOADED_OBJECTS"))
        return 0; /* as ldd sets it, to list libraries */
    for (size_t i = 1; i < image->argc; i++) {
        const char *word = image->argv[i];
        if (!starts_with(word, "--"))
            return i;
        if (string_is_among(word, without_value))
            continue;
        if (!string_is_among(word, with_value) || ++i == image->argc)
            return 0;
        if (string_equal(word, "--argv0"))
            *argv0 = image->argv[i];
    }
    return 0;
}

/* The kernel has not opened the program at argv[index]: an interpreter or loader will, later. If
 * the path could be made to lead elsewhere by then, it is replaced with the installed one. */
static bool fix_late_path(struct image *image, size_t index, const struct program *program,
                          struct error *err)
{
    return !program->entry || !program->movable ||
           image_set_argument(image, index, program->entry, err);
}

/* On success `*program` and `*first` are those of what the loader runs, if it runs anything. */
static bool see_through_loader(const struct lookup *lookup, struct image *image,
                               struct program *program, size_t *first, struct error *err)
{
    const char *argv0 = NULL;
    size_t index = find_loaded_program(image, &argv0);
    if (index == 0)
        return true;
    const char *path = image->argv[index];
    /* Without a slash the loader searches for it as for a library. */
    if (!strchr(path, '/') || !find_program(lookup, path, program))
        return fail(err, "cannot tell which file the dynamic loader would run; give it a path");
    image->exec_path = path;
    *first = index;
    if (!fix_late_path(image, index, program, err))
        return false;
    if (argv0)
        image->argv[index] = argv0;
    return true;
}

/* What the kernel says is running. This is the answer whenever the path given to exec leads
 * elsewhere by now, so a lost race can at worst name the interpreter in place of its script. */
static bool find_running(const struct lookup *lookup, const struct stat *running,
                         struct program *program, struct error *err)
{
    const char *path = proc_link(lookup->pid, "exe", lookup->arena);
    if (!path)
        return fail_errno(err, "cannot find its file");
    if (!find_program(lookup, path, program) || !same_file(&program->status, running))
        *program = (struct program){.path = path};
    return true;
}

static struct known_binary *place_for(struct identifier *identifier, const char *exec_path)
{
    size_t hash = 0;
    for (const char *c = exec_path; *c; c++)
        hash = hash * 33 + *c;
    return &identifier->known[hash % COUNT_OF(identifier->known)];
}

/* The time tells a new file from an old one whose inode it has reused. */
static bool is_unchanged(const struct known_binary *known, const struct stat *status)
{
    return same_file(&known->status, status) &&
           memcmp(&known->status.st_ctim, &status->st_ctim, sizeof status->st_ctim) == 0;
}

bool identify_known(struct identifier *identifier, const char *exec_path,
                    struct exec_request *request)
{
    const struct known_binary *known = place_for(identifier, exec_path);
    if (!known->exec_path || !string_equal(known->exec_path, exec_path) ||
        is_dynamic_loader(known->path))
        return false;
    struct stat status;
    if (stat(exec_path, &status) < 0 || !is_unchanged(known, &status))
        return false;
    request->path = known->path;
    request->installed_as = path_name(known->entry);
    request->called_as = path_name(exec_path);
    return true;
}

/* As find_program for the path given to exec, which takes a system call for each of its parts. */
static bool find_called(struct identifier *identifier, const struct lookup *lookup,
                        const char *path, const struct stat *running, struct program *program)
{
    struct known_binary *known = place_for(identifier, path);
    if (known->exec_path && string_equal(known->exec_path, path) && is_unchanged(known, running)) {
        *program = (struct program){.path = known->path, .entry = known->entry, .status = *running};
        return true;
    }
    if (!find_program(lookup, path, program))
        return false;
    if (path[0] == '/' && program->entry && !program->movable &&
        same_file(&program->status, running)) {
        arena_free(&known->arena);
        known->exec_path = arena_string(&known->arena, path);
        known->path = arena_string(&known->arena, program->path);
        known->entry = arena_string(&known->arena, program->entry);
        known->status = *running;
    }
    return true;
}

static const char *installed_name(const struct program *program)
{
    return program->entry ? path_name(program->entry) : "";
}

bool identify_image(struct identifier *identifier, struct image *image,
                    struct exec_request *request, struct arena *arena, struct error *err)
{
    int fault = 0;
    struct lookup lookup = {identifier->plan, arena, image->pid,
                            proc_link(image->pid, "cwd", arena), &fault};
    struct stat running;
    if (!lookup.cwd || stat(proc_path(image->pid, "exe").text, &running) < 0)
        return fail_errno(err, "cannot find its file and working directory");

    struct program program;
    size_t first = 0;
    bool found = find_called(identifier, &lookup, image->exec_path, &running, &program);
    if (found && !same_file(&program.status, &running)) {
        struct program interpreter = program;
        size_t words = match_script(&lookup, image, &running, &interpreter);
        found = words && !is_dynamic_loader(interpreter.path);
        if (found) {
            first = request->interpreter.word_count = words;
            request->interpreter.words = image->argv;
            request->interpreter.path = interpreter.path;
            request->interpreter.installed_as = installed_name(&interpreter);
        }
    }
    if (!found && !find_running(&lookup, &running, &program, err))
        return false;
    if (first ? !fix_late_path(image, first, &program, err)
              : program.entry && is_dynamic_loader(program.path) &&
                    !see_through_loader(&lookup, image, &program, &first, err))
        return false;
    if ((errno = fault))
        return fail_errno(err, "cannot examine its file");

    request->path = program.path;
    request->installed_as = installed_name(&program);
    request->called_as = path_name(image->exec_path);
    request->cwd = lookup.cwd;
    request->argv = image->argv + first;
    request->argc = image->argc - first;
    return true;
}

/* As the kernel would, from the script to the binary at the end of its "#!" lines. */
static bool imagine_interpreter(const struct lookup *lookup, struct program program,
                                struct exec_request *request)
{
    const char **words = arena_new(lookup->arena, const char *, 2 * MAX_SCRIPT_DEPTH);
    size_t first = 2 * (size_t)MAX_SCRIPT_DEPTH, count = 0;
    for (const char *name, *argument; read_script_line(lookup, program.path, &name, &argument);) {
        if (first < 2 || !find_program(lookup, name, &program))
            return false;
        if (*argument)
            words[--first] = argument;
        words[--first] = name;
        count += 1 + (*argument != '\0');
    }
    request->interpreter.words = words + first;
    request->interpreter.word_count = count;
    request->interpreter.path = program.path;
    request->interpreter.installed_as = installed_name(&program);
    return true;
}

bool identify_imagined(const struct plan *plan, const char *path, struct exec_request *request,
                       struct arena *arena)
{
    const struct lookup lookup = {plan, arena, getpid(), request->cwd};
    struct program program;
    if (!find_program(&lookup, path, &program) || !imagine_interpreter(&lookup, program, request))
        return false;
    const struct image image = {
        .argv = request->argv, .argc = request->argc, .env = (const char **)plan->env};
    const char *argv0 = NULL;
    size_t loaded =
        program.entry && is_dynamic_loader(program.path) ? find_loaded_program(&image, &argv0) : 0;
    if (loaded && !find_program(&lookup, path = request->argv[loaded], &program))
        return false;
    request->argv += loaded;
    request->argc -= loaded;
    if (loaded || request->interpreter.word_count)
        request->argv[0] = argv0 ?: program.movable ? program.entry ?: path : path;
    request->path = program.path;
    request->installed_as = installed_name(&program);
    request->called_as = path_name(path);
    return true;
}
