#include "broker/view/servers.h"

#include "broker/agents/profile.h"
#include "broker/config/derived.h"
#include "broker/view/modules.h"
#include "broker/view/named_files.h"
#include "common/path.h"

#define cleanup_view CLEANUP(view_free)

static struct view writers_but(const struct view *view, const struct config *config,
                               const struct server_launch *launch)
{
    return view_of_writers(view->workspace, config, launch, view->arena);
}

static bool is_agents(const struct config *config)
{
    return !config->whole && config->network.servers.count;
}

/* An agent that cannot find its hook runs the tool. */
static bool expects_hooks(const struct config *config)
{
    return !string_equal(config->policy_sources[0].name, BUILT_IN_POLICY) &&
           policy_rule_naming(config->policy, "tool:call");
}

/* A session that takes commands can be reloaded with a policy that expects hooks. */
static bool has_own_program(const struct view *view, const struct config *config)
{
    return !config->whole && (config->network.servers.count || config->agents ||
                              expects_hooks(config) || view->plan.takes_runs);
}

static bool check_apart(const struct view *view, const struct config *config,
                        const struct mcp_server *server, const struct server_launch *launch,
                        struct error *err)
{
    if (launch->workspace != WORKSPACE_NONE)
        return true;
    cleanup_view struct view writers = writers_but(view, config, launch);
    return server_check_apart(&writers, server->name, launch, err);
}

bool servers_begin(struct view *view, const struct config *config, struct error *err)
{
    if (!config_whole(config)->network.servers.count)
        return true;
    view->plan.written_elsewhere = writers_but(view, config, config->launch).plan.written_elsewhere;
    for (size_t i = 0; is_agents(config) && i < config->network.servers.count; i++) {
        if (!check_apart(view, config, &config->network.servers.items[i], &config->launches[i],
                         err))
            return false;
    }
    return !config->server || check_apart(view, config, config->server, config->launch, err);
}

/* A client's settings may name it by its path on the host. */
static bool grant_own_program(struct view *view, struct error *err)
{
    cleanup_free char *program = realpath("/proc/self/exe", NULL);
    if (!program) {
        report("the sandbox will not have `weir mcp proxy`: cannot find this program: %s",
               strerror(errno));
        return true;
    }
    const char *source =
        view->image ? root_image_relay(view->workspace, view->arena, err) : program;
    if (!source)
        return false;
    view_add(view, MOUNT_READ, OWN_PROGRAMS "/weir", source);
    if (!view_shows(view, program))
        view_add(view, MOUNT_READ, program, source);
    return true;
}

bool servers_grant(struct view *view, const struct config *config, struct error *err)
{
    if (!config->launch)
        return !has_own_program(view, config) || grant_own_program(view, err);
    cleanup_view struct view writers = writers_but(view, config, config->launch);
    struct named_files files = server_files(&writers, config->launch);
    VEC_EACH (file, &files)
        modules_grant(view, file->path);
    return true;
}

static bool is_among(const char *path, struct named_files files)
{
    VEC_EACH (file, &files) {
        if (string_equal(file->path, path))
            return true;
    }
    return false;
}

static struct named_files files_of(const struct view *view, const struct config *config,
                                   const struct server_launch *launch)
{
    if (!launch || !launch->command.count)
        return (struct named_files){0};
    cleanup_view struct view writers = writers_but(view, config, launch);
    return server_files(&writers, launch);
}

/* A server's own stay as they are granted, since one may be its database. */
bool servers_guard(struct view *view, const struct config *config, struct error *err)
{
    const struct config *whole = config_whole(config);
    bool writes = config->workspace == WORKSPACE_WRITE || config->files_write.count;
    struct named_files own = files_of(view, config, config->launch);
    for (size_t i = 0; writes && i < whole->network.servers.count; i++) {
        struct named_files files = files_of(view, config, &whole->launches[i]);
        VEC_EACH (file, &files) {
            if (!is_among(file->path, own) &&
                !view_guard(view, GUARD_READ_ONLY, file->path, NULL, err))
                return fail_within(err, "mcp.%s", whole->network.servers.items[i].name);
        }
    }
    return true;
}

/* A server gets the same as the agent, which could otherwise use it to read the other servers'
 * credentials there, or to choose what a client outside starts. */
static bool wrap_client_file(struct view *view, const struct config *config,
                             const struct client_format *format, struct error *err)
{
    const struct network_settings *network = &config_whole(config)->network;
    cleanup_client_file struct client_file file = {format};
    cleanup_buffer struct buffer text = {0}, notice = {0};
    struct error why;
    if (client_file_read(&file, view->workspace, view->arena, &why))
        client_file_wrap(&file, network, &text, &notice);
    else
        buffer_printf(
            &notice,
            "%s. The agent sees that file as it is, so its servers may run with no mcp:call events",
            why.message);
    if (text.size)
        view_cover(view, GUARD_COVER_TEXT, file.path, text.data);
    if (notice.size && !config->whole)
        report("%s", notice.data);
    const char *path = path_absolute(view->arena, view->workspace->root, format->name);
    return text.size || !file.entries || !network->servers.count ||
           view_guard(view, GUARD_READ_ONLY, path, NULL, err);
}

bool servers_wrap_client_files(struct view *view, const struct config *config, struct error *err)
{
    for (size_t i = 0; i < AGENT_COUNT; i++) {
        const struct client_format *format = agent_profiles[i].servers;
        if ((format == &usual_client_format || config_whole(config)->agents >> i & 1) &&
            !wrap_client_file(view, config, format, err))
            return false;
    }
    return true;
}

void servers_place_command(struct view *view, const struct config *config)
{
    const struct server_launch *launch = config->launch;
    if (config->workspace == WORKSPACE_NONE)
        view->plan.cwd = view->workspace->home;
    if (!launch)
        return;
    const char **argv = arena_new(view->arena, const char *, launch->command.count + 1);
    memcpy(argv, launch->command.items, launch->command.count * sizeof *argv);
    view->plan.argv = (char *const *)argv;
    view->plan.cwd = server_folder(view, launch);

    /* A name that means another file from where the server starts is spelled out. */
    struct named_files files = files_of(view, config, launch);
    VEC_EACH (file, &files) {
        const char *word = argv[file->word], *name = word + file->offset;
        bool is_found =
            file->word == 0 && !strchr(name, '/')
                ? !plan_written_elsewhere(&view->plan, file->path)
                : string_equal(path_absolute(view->arena, view->plan.cwd, name), file->path);
        if (!is_found)
            argv[file->word] =
                arena_printf(view->arena, "%.*s%s", (int)file->offset, word, file->path);
    }
}

/* As late as nothing can shadow it, since each folder that a search tries in vain costs an exec. */
static const char *with_own_programs(const struct view *view, const char *search)
{
    const char *rest = search;
    while (*rest && !view->image) {
        const char *folder = arena_span(view->arena, (struct span){rest, strcspn(rest, ":")});
        if (folder[0] != '/' || view_can_alter(view, folder) ||
            access(arena_printf(view->arena, "%s/weir", folder), F_OK) == 0)
            break;
        rest += strlen(folder);
        if (!*rest)
            return arena_printf(view->arena, "%s:" OWN_PROGRAMS, search);
        rest++;
    }
    return arena_printf(view->arena, "%.*s" OWN_PROGRAMS ":%s", (int)(rest - search), search, rest);
}

const char *servers_search_path(const struct view *view, const struct config *config,
                                const char *search)
{
    if (config->launch) {
        cleanup_view struct view writers = writers_but(view, config, config->launch);
        return server_search_path(&writers, config->launch);
    }
    return has_own_program(view, config) ? with_own_programs(view, search) : search;
}
