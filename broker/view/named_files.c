#include "broker/view/named_files.h"

#include "broker/config/derived.h"
#include "broker/probe.h"
#include "common/file.h"
#include "common/path.h"

#define HOLDS_MORE "holds more than the agent (secrets, files or env.pass)"

static const char *resolved(const char *path, struct arena *arena)
{
    struct path_walk walk = {0};
    return probe_path_resolve(&walk, "/", path) ? arena_string(arena, walk.resolved) : path;
}

static void add_written(struct view *view, struct string_list paths)
{
    VEC_EACH (path, &paths)
        vec_push(&view->plan.written_elsewhere, resolved(*path, view->arena));
}

struct view view_of_writers(const struct workspace *workspace, const struct config *config,
                            const struct server_launch *but, struct arena *arena)
{
    const struct config *whole = config_whole(config);
    struct view view = {.workspace = workspace, .arena = arena};
    vec_push(&view.plan.written_elsewhere, workspace->root);
    add_written(&view, whole->files_write);
    for (size_t i = 0; i < whole->network.servers.count; i++) {
        if (&whole->launches[i] != but)
            add_written(&view, whole->launches[i].files_write);
    }
    return view;
}

static const char *folder_in_workspace(const struct view *writers,
                                       const struct server_launch *launch)
{
    const char *folder = resolved(launch->folder, writers->arena), *root = writers->workspace->root;
    return path_below(folder, root) ? folder : root;
}

const char *server_folder(const struct view *writers, const struct server_launch *launch)
{
    return launch->workspace == WORKSPACE_NONE ? writers->workspace->home
                                               : folder_in_workspace(writers, launch);
}

const char *search_path_of(struct string_list env_set)
{
    VEC_EACH (entry, &env_set) {
        if (starts_with(*entry, "PATH="))
            return *entry + strlen("PATH=");
    }
    return getenv("PATH") ?: DEFAULT_PATH;
}

const char *server_search_path(const struct view *writers, const struct server_launch *launch)
{
    const char *search = search_path_of(launch->env_set);
    return launch->workspace == WORKSPACE_NONE ? view_safe_path(writers, search) : search;
}

/* Where it is found only in a folder that the server's PATH lacks, that is still what was meant. */
static const char *program_of(const struct view *writers, const struct server_launch *launch)
{
    const char *name = launch->command.items[0], *base = server_folder(writers, launch);
    struct arena *arena = writers->arena;
    const char *found =
        path_find_program(arena, base, server_search_path(writers, launch), name)
            ?: path_find_program(arena, base, search_path_of(launch->env_set), name);
    return found ? path_absolute(arena, base, found) : NULL;
}

/* A name is taken from the configuration's folder, or else from where the server starts. A plain
 * word is likelier an argument, as in `uv run`, unless the server would find that file itself. */
static const char *file_of(const char *name, const char *folder, const char *start,
                           struct arena *arena)
{
    if (strlen(name) >= PATH_MAX)
        return NULL;
    const char *path = path_absolute(arena, folder, name);
    if (strpbrk(name, "./") && is_regular_file(path))
        return path;
    path = start ? path_absolute(arena, start, name) : NULL;
    return path && is_regular_file(path) ? path : NULL;
}

static size_t name_offset(const char *word)
{
    const char *equals = strchr(word, '=');
    return *word == '-' && equals ? equals + 1 - word : 0;
}

struct named_files server_files(const struct view *writers, const struct server_launch *launch)
{
    struct arena *arena = writers->arena;
    struct named_files files = {arena_new(arena, struct named_file, launch->command.count)};
    const char *start = launch->workspace == WORKSPACE_NONE ? NULL : server_folder(writers, launch);
    for (size_t i = 0; i < launch->command.count; i++) {
        const char *word = launch->command.items[i];
        size_t offset = name_offset(word);
        const char *path = i == 0 && !strchr(word, '/')
                               ? program_of(writers, launch)
                               : file_of(word + offset, launch->folder, start, arena);
        if (path)
            files.items[files.count++] = (struct named_file){i, offset, path};
    }
    return files;
}

static bool is_workspace_folder(const struct view *writers, const char *base, const char *name)
{
    const char *path = resolved(path_absolute(writers->arena, base, name), writers->arena);
    struct stat status;
    return path_below(path, writers->workspace->root) && stat(path, &status) == 0 &&
           S_ISDIR(status.st_mode);
}

/* A server that was given "." would quietly work in its empty home. */
static bool check_folders(const struct view *writers, const char *name,
                          const struct server_launch *launch, struct error *err)
{
    for (size_t i = 1; i < launch->command.count; i++) {
        const char *folder = launch->command.items[i] + name_offset(launch->command.items[i]);
        if (strpbrk(folder, "./") && strlen(folder) < PATH_MAX &&
            (is_workspace_folder(writers, launch->folder, folder) ||
             is_workspace_folder(writers, folder_in_workspace(writers, launch), folder)))
            return fail(err,
                        "the MCP server %s " HOLDS_MORE ", so by default it has no workspace, but "
                        "its command names the folder \"%s\" there. Give the server a "
                        "\"workspace\": \"write\" or \"read\", and accept that it may then run the "
                        "agent's code",
                        name, folder);
    }
    return true;
}

static bool is_spelled_as_path(const char *name)
{
    return *name == '/' || starts_with(name, "./") || starts_with(name, "../");
}

/* Otherwise the agent could put a file of its own in place of a package, such as @scope/server. */
static bool check_meant(const char *name, const struct server_launch *launch,
                        const struct named_file *file, struct error *err)
{
    const char *word = launch->command.items[file->word] + file->offset;
    return file->word == 0 || is_spelled_as_path(word) ||
           fail(err,
                "the MCP server %s has no workspace, but \"%s\" in its command is also the file "
                "%s, which the agent can change. If that file is meant, write \"./%s\"; if not, "
                "remove it",
                name, word, file->path, word);
}

bool server_check_apart(const struct view *writers, const char *name,
                        const struct server_launch *launch, struct error *err)
{
    if (launch->workspace != WORKSPACE_NONE)
        return true;
    struct named_files files = server_files(writers, launch);
    VEC_EACH (file, &files) {
        if (!view_can_alter(writers, file->path))
            continue;
        if (launch->kept_apart)
            return fail(err,
                        "the MCP server %s " HOLDS_MORE ", but its command names %s, which the "
                        "agent can change. Move that out of the workspace and of files.write, or "
                        "accept the risk by giving the server a \"workspace\": \"write\", "
                        "\"read\" or \"none\"",
                        name, file->path);
        if (!check_meant(name, launch, file, err))
            return false;
    }
    return !launch->kept_apart || check_folders(writers, name, launch, err);
}
