#include "broker/network/secrets/secret_sources.h"

#include <ctype.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "broker/network/secrets/secret_text.h"
#include "common/file.h"
#include "common/path.h"

#define BETWEEN_WORDS " \t\r\n;&|<>()`="

struct link_check {
    const struct view *view;
    struct error *err;
    bool failed;
};

static void check_link(const struct path_step *step, void *context)
{
    struct link_check *check = context;
    cleanup_arena struct arena arena = {0};
    if (check->failed || !step->link ||
        !view_can_alter(check->view, path_parent(&arena, step->entry)))
        return;
    check->failed = true;
    error_set(check->err, "the link %s could have been made from a sandbox; name the file itself",
              step->entry);
}

static bool resolve(const struct view *view, const char *path, struct path_walk *walk,
                    struct error *err)
{
    struct link_check check = {view, err};
    *walk = (struct path_walk){check_link, &check};
    bool resolved = path_resolve(walk, "/", path, err);
    walk->context = NULL;
    return resolved && !check.failed;
}

bool source_check_file(const struct view *view, const char *path, struct error *err)
{
    struct path_walk walk;
    return resolve(view, path, &walk, err);
}

static int open_without_links(const char *path)
{
    struct open_how how = {.flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
}

bool source_read_file(const struct view *view, const char *path, struct buffer *out,
                      struct error *err)
{
    cleanup_fd int fd = open_without_links(path);
    if (fd < 0 && errno == ELOOP) {
        struct path_walk walk;
        if (!resolve(view, path, &walk, err))
            return false;
        fd = open_without_links(walk.resolved);
    }
    buffer_reserve(out, 2 * MAX_SOURCE_BYTES); /* growing would leave copies behind */
    return file_read_opened(fd, path, MAX_SOURCE_BYTES, out, err);
}

/* Appends the value of the $NAME or ${NAME} at `at`, and returns what follows it. */
static const char *expand_variable(struct buffer *out, const char *at, struct arena *arena)
{
    bool braced = at[1] == '{';
    struct span name = {at + 1 + braced, 0};
    while (isalnum((unsigned char)name.data[name.size]) || name.data[name.size] == '_')
        name.size++;
    /* The command does not get Weir's own values of these two. */
    const char *value = span_is(name, "PWD")    ? "."
                        : span_is(name, "PATH") ? ""
                                                : getenv(arena_span(arena, name));
    buffer_add_string(out, value ? value : "");
    const char *end = name.data + name.size;
    return end + (braced && *end == '}');
}

/* Takes a word much as the shell would. With `split_quoted`, it also takes apart what is in quotes,
 * which may be a line for another shell. */
static const char *take_word(const char **line, bool split_quoted, const char *home,
                             struct arena *arena)
{
    cleanup_buffer struct buffer word = {0};
    const char *at = *line;
    for (char quote = 0; *at && (quote || !strchr(BETWEEN_WORDS, *at));) {
        if (*at == quote || (!quote && (*at == '"' || *at == '\''))) {
            quote = quote || split_quoted ? 0 : *at;
            at++;
        } else if (*at == '$') {
            at = expand_variable(&word, at, arena);
        } else if (*at == '~' && at[1] == '/' && word.size == 0) {
            buffer_add_string(&word, home);
            at++;
        } else {
            at += *at == '\\' && at[1];
            buffer_add_char(&word, *at++);
        }
    }
    *line = at + strspn(at, BETWEEN_WORDS);
    return arena_span(arena, buffer_span(&word));
}

static bool could_be_path(const char *word)
{
    for (const char *name = word; *name; name += strspn(name, "/")) {
        size_t length = strcspn(name, "/");
        if (length > NAME_MAX)
            return false;
        name += length;
    }
    return *word && strlen(word) < PATH_MAX;
}

/* What `word` may name that the sandbox can alter, or NULL. */
static const char *alterable_file(const struct view *view, const struct secret_source *source,
                                  const struct command_place *place, const char *word,
                                  struct arena *arena)
{
    const char *used = word[0] == '/' ? word : arena_printf(arena, "%s/%s", place->folder, word);
    if (view_can_alter(view, used))
        return path_absolute(arena, "/", used);
    /* Run from elsewhere, the command would not find this. A plain word is likelier an argument,
     * as in `aws configure`. */
    const char *meant = path_absolute(arena, source->folder, word);
    if (strpbrk(word, "./") && is_regular_file(meant) && view_can_alter(view, meant))
        return meant;
    struct path_search search = {strchr(word, '/') ? NULL : place->path, word};
    for (const char *program; (program = path_search_next(&search, arena));) {
        if (is_regular_file(program) && view_can_alter(view, program))
            return program;
    }
    return NULL;
}

bool source_check_command(const struct view *view, const struct secret_source *source,
                          struct command_place *place, struct error *err)
{
    place->view = view;
    place->folder = view_can_alter(view, source->folder) ? "/" : source->folder;
    place->path = view_safe_path(view, getenv("PATH") ?: "");
    for (int split_quoted = 0; split_quoted <= 1; split_quoted++) {
        for (const char *line = source->where; *line;) {
            cleanup_arena struct arena arena = {0};
            const char *word = take_word(&line, split_quoted, view->workspace->home, &arena);
            const char *file =
                could_be_path(word) ? alterable_file(view, source, place, word, &arena) : NULL;
            if (file)
                return fail(err,
                            "its command runs outside the sandbox, but names %s, which the sandbox "
                            "can change. Move that out of the workspace and of files.write",
                            file);
        }
    }
    return true;
}

static bool names_alterable_path(const struct view *view, const char *entry, struct arena *arena)
{
    for (char *rest = arena_string(arena, entry), *word;
         (word = strsep(&rest, BETWEEN_WORDS ":,'\""));) {
        if (word[0] == '/' && could_be_path(word) && view_can_alter(view, word))
            return true;
    }
    return false;
}

char **source_environment(struct command_place place, struct arena *arena)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **env = arena_new(arena, char *, count + 2), **next = env;
    *next++ = arena_printf(arena, "PATH=%s", place.path);
    for (char **entry = environ; *entry; entry++) {
        if (!starts_with(*entry, "PATH=") && !names_alterable_path(place.view, *entry, arena))
            *next++ = *entry;
    }
    return env;
}
