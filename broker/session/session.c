#include "broker/session/session.h"

#include <malloc.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "broker/api/api.h"
#include "broker/config/describe.h"
#include "broker/config/file_policy.h"
#include "broker/git/git.h"
#include "broker/history/seal/seals.h"
#include "broker/isolation/grants.h"
#include "broker/isolation/isolation.h"
#include "broker/limits/delegation.h"
#include "broker/mcp/nursery.h"
#include "broker/probe.h"
#include "broker/random.h"
#include "broker/review/tenancy.h"
#include "broker/session/loop.h"
#include "broker/session/registry.h"
#include "broker/session/reload.h"
#include "broker/view/as_root.h"
#include "broker/view/layout.h"
#include "broker/view/servers.h"
#include "common/path.h"
#include "common/process.h"
#include "common/text/digest.h"
#include "common/text/text.h"
#include "shell-shim/limits/processors.h"
#include "shell-shim/sandbox/guards.h"

struct session {
    const struct session_options *options;
    struct arena arena;
    const char *id;
    struct isolation isolation;
    struct delegation delegation;
    struct nursery nursery;
    struct view view;
    struct git_session *git;
    struct terminal terminal;
    struct decider decider;
    bool history_opened;
    struct peer shim;
    struct shim waiting; /* until it has its plan */
    pid_t shim_pid;      /* from then on */
    struct lineages lineages;
    struct commands commands;
    struct network *network;
    struct loop loop;
    struct api api;
    struct reloader reloader;
};

static bool choose_id(struct session *session, struct error *err)
{
    session->id = random_hex(16, "an id for the session", &session->arena, err);
    return session->id;
}

static void announce(const struct isolation *isolation, struct arena *arena)
{
    if (!isatty(STDERR_FILENO))
        return;
    const char *description = isolation_describe(isolation, arena);
    report("isolated by %.*s", (int)strcspn(description, "\n"), description);
}

/* Local servers get what is chosen here, even if this session does not need it itself. */
static bool isolate(struct session *session, struct error *err)
{
    const struct session_options *options = session->options;
    struct isolation *isolation = &session->isolation;
    if (options->isolation)
        *isolation = *options->isolation;
    else if (!isolation_choose(isolation, &options->config->isolation,
                               options->workspace->state_root, TRY_IF_UNKNOWN, &session->arena,
                               err))
        return false;
    struct session_options for_servers = *options;
    for_servers.isolation = isolation;
    if (!nursery_open(&session->nursery, &for_servers, err))
        return false;
    session->view.plan.ceilings = isolation->ceilings;
    if (options->built_in)
        *isolation = (struct isolation){.reason = "only Weir's own code runs in this session"};
    else
        announce(isolation, &session->arena);
    return true;
}

bool session_fork_shim(struct shim *shim, struct error *err)
{
    as_root_leave_groups();
    return shim_fork(shim, NULL, err);
}

/* It builds what it can while the plan is made. */
static bool ready_shim(struct session *session, struct error *err)
{
    if (!session->isolation.is_vm)
        return session->waiting.pid || session_fork_shim(&session->waiting, err);
    shim_dismiss(&session->waiting);
    return true;
}

static bool open_history(struct session *session, struct error *err)
{
    if (session->history_opened)
        return true;
    session->history_opened = true;
    return decider_open(&session->decider, session->options->config->history, err);
}

static bool finish_files(struct session *session, struct error *err)
{
    const struct config *config = session->options->config;
    struct view *view = &session->view;
    if (!layout_readable(view, config, err))
        return false;
    /* SQLite's side files can be hidden only once they exist, and it keeps them only while open.
     * Any other history is opened later, while the shim builds the sandbox. */
    if (layout_shows_history(view, config) && !open_history(session, err))
        return false;
    return layout_guard(view, config, err) && isolation_guard(view, err) &&
           git_session_guard(session->git, view, &config->network, err) && layout_finish(view, err);
}

static bool plan_files(struct session *session, struct error *err)
{
    const struct config *config = session->options->config;
    struct view *view = &session->view;
    if (!layout_writable(view, config, err) || !(session->git = git_session_begin(view, err)))
        return false;
    /* Only now, since that may have disarmed what a killed session left. An image may take long. */
    path_remember(!config->image);
    bool planned = finish_files(session, err);
    path_remember(false);
    return planned;
}

/* A folder would be a way to the host's files, by way of /proc/self/fd. */
static bool check_standard_streams(struct error *err)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat status;
        if (fstat(fd, &status) == 0 && S_ISDIR(status.st_mode))
            return fail(err, "descriptor %d is a folder; give the command a file or a pipe", fd);
    }
    return true;
}

/* A server that lacks the workspace can make a folder of its own at that path. What it runs there
 * must neither open nor close the agent's gates. */
static const char *tree_of_server(struct session *session, const struct mcp_server *server)
{
    const struct workspace *workspace = session->options->workspace;
    if (view_shows(&session->view, workspace->root))
        return workspace->id;
    const char *name = arena_printf(&session->arena, "%s mcp:%s", workspace->id, server->name);
    return digest_hex(&session->arena, span_of(name), strlen(workspace->id));
}

/* Nothing would stop a refused command from going out through one. */
static bool check_observable(const struct config *config, struct error *err)
{
    return !config->observe || !config->files_sockets.count ||
           fail(err,
                "--observe does not go with \"files.sockets\", since a command that the policy "
                "refuses could use %s to reach the network. Take out one or the other",
                config->files_sockets.items[0]);
}

static bool plan_network(struct session *session, struct error *err)
{
    const struct mcp_server *server = session->options->config->server;
    if (server) {
        session->lineages.workspace_tree = tree_of_server(session, server);
        session->lineages.root_caller = arena_printf(&session->arena, "mcp:%s", server->name);
        session->lineages.root_grant = arena_printf(&session->arena, "mcp-server:%s", server->name);
    }
    session->network = network_new(session->options->config, &session->view, &session->lineages,
                                   &session->shim, &session->nursery, err);
    return session->network;
}

static bool start_sandbox(struct session *session, struct error *err)
{
    const struct session_options *options = session->options;
    const struct workspace *workspace = options->workspace;
    struct plan *plan = &session->view.plan;
    struct terminal *terminal = &session->terminal;
    plan->cwd = path_below(workspace->cwd, workspace->root) ? workspace->cwd : workspace->root;
    plan->argv = options->argv;
    plan->built_in = options->built_in;
    servers_place_command(&session->view, options->config);
    plan->env = layout_environment(&session->view, options->config, session->id);
    plan->terminal_fds = terminal->fds;
    plan->start_in_background = !terminal->wanted || !terminal_in_foreground(terminal);

    tenancy_plan(options->tenancy, plan);

    loop_block_signals(&plan->blocked_signals);
    getrlimit(RLIMIT_NOFILE, &plan->open_files);
    const struct isolation *isolation = &session->isolation;
    if (isolation->is_vm && !grants_check_for_vm(plan, err))
        return false;
    if (!isolation->is_vm && !plan->built_in &&
        !(processors_choose(plan, err) &&
          delegation_begin(&session->delegation, plan, &session->arena, err)))
        return false;
    session->shim.channel = channel_over(
        isolation->is_vm ? vm_start(plan, &isolation->machine, &session->shim_pid, err)
                         : shim_give_plan(&session->waiting, plan, &session->shim_pid, err));
    return session->shim.channel.fd >= 0;
}

static bool prepare(struct session *session, struct error *err)
{
    const struct session_options *options = session->options;
    session->lineages = (struct lineages){&session->decider, options->workspace->id};
    session->lineages.renewal_mark = workspace_renewal_mark(options->workspace, &session->arena);
    if (options->without_sandbox) {
        session->isolation.reason = "this session only decides";
        session->view.plan.ceilings.most[CEILING_LOG] =
            isolation_log_limit(&options->config->isolation.limits);
        loop_block_signals(NULL);
        return probes_were_sound(err) && choose_id(session, err);
    }
    session->view.plan.takes_runs = !options->built_in && (options->registration || !options->argv);
    if (!options->built_in)
        session->view.plan.file_rules =
            file_policy_rules(options->config->policy, options->workspace);
    return check_standard_streams(err) && check_observable(options->config, err) &&
           isolate(session, err) && ready_shim(session, err) && choose_id(session, err) &&
           plan_files(session, err) && plan_network(session, err) && probes_were_sound(err) &&
           start_sandbox(session, err);
}

static bool serve(struct session *session, struct error *err)
{
    const struct session_options *options = session->options;
    struct session_facts facts = {
        .id = session->id,
        .agent = text_from_bytes(&session->arena, options->agent),
        .workspace = options->workspace->root,
        .isolation = options->without_sandbox ? "none" : isolation_name(&session->isolation),
        .image = options->config->image,
        .accel = isolation_accel(&session->isolation),
        .isolation_reason = session->isolation.reason,
        .policy_sources = options->config->policy_sources,
        .respellings = &options->config->respellings,
        .policy_source_count = options->config->policy_source_count,
        .observes = options->config->observe,
        .server = options->config->server ? options->config->server->name : NULL,
        .name = options->registration ? options->registration->name : NULL,
        .runs_command = options->argv && !options->built_in,
    };
    /* The shim has been forked by now, so its memory never has the key. */
    if (!open_history(session, err) ||
        !seals_load_key(&session->decider.history, options->workspace->state_root, err))
        return false;
    facts.configuration = config_describe(options->config, &session->view.plan.ceilings,
                                          &session->decider.history.token_key, &session->arena);
    if (!decider_start(&session->decider, &facts, options->config->policy, err))
        return false;
    session->decider.watches_reads = file_rules_name(&session->view.plan.file_rules, FILE_READ);
    if (options->without_sandbox)
        database_keep_log_short(&session->decider.history.database);
    session->decider.observer.server_debt = (struct debt){options->owed_to, options->owed_to != 0};

    session->commands = (struct commands){
        .decider = &session->decider,
        .lineages = &session->lineages,
        .shim = &session->shim.channel,
        .grammars = options->config->grammars,
        .workspace = options->workspace,
        .git_common_dir = session->git ? git_session_common_dir(session->git) : NULL};
    session->reloader.network = session->network;
    session->loop.reloader = &session->reloader;
    session->api = (struct api){options, &session->loop, &session->decider};
    session->loop.api = &session->api;
    session->loop.shim = &session->shim;
    session->loop.commands = &session->commands;
    session->loop.network = session->network;
    session->loop.terminal = &session->terminal;
    session->loop.lookout = options->tenancy ? &options->tenancy->lookout : NULL;
    session->loop.keeper = session->shim_pid;
    session->loop.resident = !options->argv;
    session->loop.booting = session->isolation.is_vm;
    session->loop.killing_signal = options->config->server ? NURSERY_KILLING_SIGNAL : 0;
    session->loop.hits.ceilings = session->view.plan.ceilings;
    session->loop.disk =
        (struct disk_watch){{&session->view.plan, session->shim_pid, options->workspace}};
    return loop_run(&session->loop, err);
}

/* The history closes while the sandbox is taken down. `failure` may be NULL. */
static bool close_session(struct session *session, int status, const struct error *failure,
                          struct error *err)
{
    shim_dismiss(&session->waiting);
    if (session->shim_pid > 0)
        kill(session->shim_pid, SIGKILL);
    if (session->network)
        network_stop(session->network);
    if (session->loop.api)
        api_stop(&session->api);
    bool closed = !session->history_opened || decider_end(&session->decider, status, err);
    if (session->shim_pid > 0)
        waitpid(session->shim_pid, NULL, 0);
    delegation_end(&session->delegation, &session->view.plan);
    terminal_close(&session->terminal);
    if (failure && session->shim_pid > 0)
        guards_sweep(&session->view.plan, failure);
    nursery_close(&session->nursery);
    if (session->git)
        git_session_end(session->git);
    struct error late;
    closed = (!session->history_opened ||
              history_close(&session->decider.history, closed ? err : &late)) &&
             closed;
    if (session->network)
        network_close(session->network);
    const struct config *config = session->options->config;
    observer_report(&session->decider.observer,
                    config->history_is_flagged ? config->history : NULL);
    peer_close(&session->shim);
    reloader_free(&session->reloader);
    loop_free(&session->loop);
    commands_free(&session->commands);
    lineages_free(&session->lineages);
    view_free(&session->view);
    arena_free(&session->arena);
    return closed;
}

/* It comes before all else, so that no part of the session sees the real files. */
static bool enter_review(struct session *session, struct session_options *options,
                         struct config *config, struct error *err)
{
    if (!options->review)
        return !options->registration || tenancy_check_name_is_free(options->registration, err);
    if (!(options->tenancy = tenancy_begin(options, err)))
        return false;
    session->view.workspace = options->workspace = &options->tenancy->workspace;
    session->reloader.overlay = &options->tenancy->overlay;
    if (options->tenancy->is_fork) /* its origin has those ports */
        config->publish.count = 0;
    return true;
}

bool session_run(const struct session_options *given, int *exit_status, struct error *err)
{
    mallopt(M_ARENA_MAX, 1); /* its threads allocate too little to be worth a heap each */
    /* A reload changes the session's own copy. */
    struct config config = *given->config;
    struct session_options own = *given, *options = &own;
    own.config = &config;
    struct session session = {
        .options = options, .shim.channel = channel_over(-1), .loop.signals = -1};
    session.reloader = (struct reloader){given->config,     &config,          &session.view,
                                         &session.commands, &session.nursery, given->revisions};
    session.view = (struct view){.workspace = options->workspace, .arena = &session.arena};
    if (given->shim) {
        session.waiting = *given->shim;
        given->shim->pid = 0;
        own.shim = NULL;
    }
    terminal_find(&session.terminal);
    if (!options->argv)
        session.terminal.fds = session.terminal.wanted = 0;
    bool ran = enter_review(&session, options, &config, err) && prepare(&session, err) &&
               serve(&session, err);
    *exit_status = ran ? session.loop.exit_status : EXIT_WEIR_FAILED;
    session.decider.end_cause = !ran ? "failed" : session.loop.was_stopped ? "stopped" : NULL;
    struct error late;
    const struct error *limit = session.loop.hits.is_ending ? &session.loop.hits.ending : NULL;
    ran = close_session(&session, *exit_status, ran ? limit : err, ran ? err : &late) && ran;
    if (limit && !(options->starter && options->starter->leaves)) /* the registry tells of that */
        report("%s", limit->message);
    tenancy_end(options->tenancy, given);
    if (options->registration)
        registry_release(options->registration, ran ? limit ? limit->message : NULL : err->message);
    if (ran)
        pass_on_interrupt(*exit_status, session.loop.interrupted, session.terminal.interrupt_typed);
    return ran;
}
