/* `weir doctor`: checks the machine and the workspace, or what a sandbox has at some paths. */
#include <stdio.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "broker/cli/cli.h"
#include "broker/cli/reports.h"
#include "broker/cli/survey.h"
#include "broker/config/keys/isolation.h"
#include "broker/history/encoding.h"
#include "broker/history/pruned.h"
#include "broker/isolation/isolation.h"
#include "broker/limits/means.h"
#include "broker/session/session.h"
#include "broker/view/named_files.h"
#include "broker/view/network.h"
#include "common/file.h"
#include "common/path.h"
#include "common/text/text.h"
#include "shell-shim/exec/tasks.h"
#include "shell-shim/sandbox/landlock.h"
#include "vm/setup/setup.h"

enum finding {
    FINE,
    NOTE,
    PROBLEM
};

struct doctor {
    struct arena *arena;
    bool json;
    bool found_problem;
    struct isolation_settings isolation; /* the workspace's, once those have loaded */
};

static void tell(struct doctor *doctor, const char *check, enum finding finding, const char *detail)
{
    static const char *const words[] = {[FINE] = "ok", [NOTE] = "note", [PROBLEM] = "problem"};
    struct arena *arena = doctor->arena;
    doctor->found_problem |= finding == PROBLEM;
    if (doctor->json) {
        report_value(RECORD_OF(arena, FIELD("check", value_from_bytes(check, arena)),
                               FIELD("status", value_from_bytes(words[finding], arena)),
                               FIELD("detail", value_from_bytes(detail, arena))));
        return;
    }
    cleanup_buffer struct buffer line = {0};
    text_add_printable(&line, span_of(detail), KEEP_NEWLINES);
    printf("%-8s%-13s%s\n", words[finding], check, buffer_string(&line));
}

static void check_kernel(struct doctor *doctor)
{
    struct arena *arena = doctor->arena;
    struct utsname system;
    uname(&system);
    tell(doctor, "kernel", FINE,
         arena_printf(arena, "Linux %s on %s", system.release, system.machine));
    int landlock = landlock_version();
    tell(doctor, "landlock", landlock ? FINE : NOTE,
         landlock ? arena_printf(arena, "version %d backs up the mounts", landlock)
                  : "not available; the mounts alone confine files");
    if (!landlock_covers_unix_sockets(landlock))
        tell(doctor, "sockets", NOTE, "Unix datagram sockets are refused, except in pairs");
    bool by_pidfd = try_pidfd_exit_status();
    tell(doctor, "outcomes", by_pidfd ? FINE : NOTE,
         by_pidfd ? "exit statuses come from pidfds"
                  : "exit statuses come from tracing; one is unknown if the sandbox traces too");
}

/* Runs `weir run -- true` with no configuration, in `scratch`, and collects what it says. */
static bool try_session(const char *scratch, struct buffer *said, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    char *folder = arena_printf(&arena, "%s/workspace", scratch);
    int ends[2];
    if (!make_directories(folder, 0700, err))
        return false;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot make a pipe");
    cleanup_fd int output = ends[0];
    pid_t pid = fork();
    if (pid == 0) {
        if (dup2(ends[1], STDERR_FILENO) >= 0 && release_standard_streams(0, err) &&
            setenv("XDG_STATE_HOME", scratch, 1) == 0)
            execl("/proc/self/exe", "weir", "run", "--isolation=namespaces", "--workspace", folder,
                  "--", "true", NULL);
        _exit(EXIT_WEIR_FAILED);
    }
    close(ends[1]);
    int status;
    if (pid < 0 || !fd_read_all(output, 1 << 16, said, err) || waitpid(pid, &status, 0) < 0)
        return fail_errno(err, "cannot start a trial session");
    const char *message = buffer_string(said);
    message += starts_with(message, "weir: ") ? strlen("weir: ") : 0;
    return status == 0 || fail(err, "%s", *message ? message : "a trial session failed");
}

static void check_sandbox(struct doctor *doctor)
{
    const char *temporary = getenv("TMPDIR");
    char *scratch =
        arena_printf(doctor->arena, "%s/weir-doctor-XXXXXX", temporary ? temporary : "/tmp");
    cleanup_buffer struct buffer said = {0};
    struct error err;
    bool made = mkdtemp(scratch) || fail_errno(&err, "cannot create %s", scratch);
    bool works = made && try_session(scratch, &said, &err);
    if (made)
        remove_tree(scratch);
    tell(doctor, "sandbox", works ? FINE : PROBLEM,
         works ? "namespaces, seccomp-notify and exec checks work" : err.message);
}

static void describe_machine(struct doctor *doctor, const struct machine *machine)
{
    struct arena *arena = doctor->arena;
    tell(doctor, "microvm", FINE,
         arena_printf(arena, "a trial boot worked: Linux %s from %s",
                      setup_release(machine->image, arena), machine->image));
    if (machine->accel == ACCEL_TCG)
        tell(doctor, "microvm", NOTE,
             "emulation is for development; it is not a hardware boundary");
}

static void check_isolation(struct doctor *doctor)
{
    struct arena *arena = doctor->arena;
    struct workspace place;
    struct isolation chosen;
    struct error err;
    if (!workspace_find_surroundings(&place, arena, &err) ||
        !isolation_choose(&chosen, &doctor->isolation, place.state_root, TRY_AFRESH, arena, &err)) {
        tell(doctor, "isolation", PROBLEM, err.message);
        return;
    }
    const char *detail = isolation_describe(&chosen, arena);
    if (chosen.remedy)
        detail = arena_printf(arena, "%s; for a microVM, %s", detail, chosen.remedy);
    bool fell_back = !chosen.is_vm && doctor->isolation.kind == ISOLATION_AUTO;
    tell(doctor, "isolation", fell_back ? NOTE : FINE, detail);
    if (chosen.is_vm)
        describe_machine(doctor, &chosen.machine);
    for (enum ceiling ceiling = 0; ceiling < CEILING_COUNT; ceiling++) {
        struct means means = means_of(&chosen, ceiling, arena);
        tell(doctor, "limits", means.can_overshoot ? NOTE : FINE, means.description);
    }
}

static void check_history(struct doctor *doctor, const char *path)
{
    if (access(path, F_OK) < 0 && errno == ENOENT) {
        tell(doctor, "history", FINE, arena_printf(doctor->arena, "%s (not created yet)", path));
        return;
    }
    struct history history = {0};
    struct error err;
    struct pruned pruned;
    bool whole = database_open_read_only(&history.database, path, &err) &&
                 pruned_read(&history, &pruned, NULL, &err) &&
                 database_check(&history.database, &err) && history_seek(&history, 0, &err) &&
                 history_catch_up(&history, NULL, NULL, &err);
    database_close(&history.database);
    tell(doctor, "history", whole ? FINE : PROBLEM,
         whole ? arena_printf(doctor->arena, "%s (%lld records, whole)", path,
                              (long long)(history.head.seq - pruned.through.seq))
               : err.message);
}

/* Leaves out any user name and password. */
static const char *proxy_host(const char *url)
{
    return (strrchr(url, '@') ?: strrchr(url, '/')) + 1;
}

static void check_network(struct doctor *doctor, const struct config *config)
{
    bool has_remote_server = false;
    VEC_EACH (server, &config->network.servers)
        has_remote_server |= string_equal(server->scheme, "https");
    if (!has_remote_server && !policy_may_permit(config->policy, "http:request") &&
        !policy_may_permit(config->policy, "net:connect")) {
        tell(doctor, "network", FINE, "no rule permits a connection");
        return;
    }
    const char *roots = getenv("SSL_CERT_FILE");
    roots = roots && *roots ? roots : host_root_bundle();
    if (roots && access(roots, R_OK) == 0)
        tell(doctor, "network", FINE, arena_printf(doctor->arena, "roots from %s", roots));
    else
        tell(doctor, "network", config->extra_roots.size ? NOTE : PROBLEM,
             roots ? "cannot read the file that SSL_CERT_FILE names; correct or unset it"
                   : "this machine has no root certificates; install ca-certificates");
    const char *proxy =
        *config->network.https_proxy ? config->network.https_proxy : config->network.http_proxy;
    if (*config->proxy_fault)
        tell(doctor, "proxy", PROBLEM, config->proxy_fault);
    else if (*proxy)
        tell(doctor, "proxy", FINE, proxy_host(proxy));
}

/* Runs no command, since one may ask for a password or spend a token. */
static void check_secret(struct doctor *doctor, const char *name,
                         const struct secret_source *source)
{
    const char *state = "comes from a command, which was not run";
    bool found = true;
    if (source->origin == SECRET_FROM_ENV) {
        found = *(getenv(source->where) ?: "");
        state = arena_printf(doctor->arena, "comes from $%s%s", source->where,
                             found ? "" : ", which is not set");
    } else if (source->origin == SECRET_FROM_FILE) {
        found = access(source->where, R_OK) == 0;
        state = arena_printf(doctor->arena, "comes from %s%s", source->where,
                             found ? "" : ", which cannot be read");
    }
    tell(doctor, "secret", found ? FINE : PROBLEM,
         arena_printf(doctor->arena, "%s %s", name, state));
}

static bool check_command(const struct view *writers, const char *name,
                          const struct server_launch *launch, const char **program,
                          struct error *err)
{
    struct named_files files = server_files(writers, launch);
    if (!files.count || files.items[0].word != 0)
        return fail(err, "%s runs %s, which is not found; install it, or give its whole path", name,
                    launch->command.items[0]);
    *program = files.items[0].path;
    if (access(*program, X_OK) < 0)
        return fail(err, "%s runs %s, which is not executable", name, *program);
    return server_check_apart(writers, name, launch, err);
}

/* Starts and contacts none. */
static void check_server(struct doctor *doctor, const struct workspace *workspace,
                         const struct config *config, size_t index)
{
    struct arena *arena = doctor->arena;
    const struct mcp_server *server = &config->network.servers.items[index];
    const struct server_launch *launch = &config->launches[index];
    CLEANUP(view_free) struct view writers = view_of_writers(workspace, config, launch, arena);
    const char *program;
    struct error err;
    if (!launch->command.count)
        tell(doctor, "mcp", FINE,
             arena_printf(arena, "%s is at %s", server->name,
                          endpoint_text(server->at, usual_port_of(server->scheme), arena)));
    else if (check_command(&writers, server->name, launch, &program, &err))
        tell(doctor, "mcp", FINE, arena_printf(arena, "%s runs %s", server->name, program));
    else
        tell(doctor, "mcp", PROBLEM, err.message);
}

static void check_workspace(struct doctor *doctor, const char *folder,
                            const struct config_flags *flags)
{
    struct workspace workspace;
    struct error err;
    if (!workspace_find(&workspace, folder, doctor->arena, &err)) {
        tell(doctor, "workspace", folder ? PROBLEM : NOTE, err.message);
        return;
    }
    tell(doctor, "workspace", FINE, workspace.root);
    CLEANUP(config_free) struct config config = {0};
    if (!config_load(&config, &workspace, flags, doctor->arena, &err)) {
        tell(doctor, "settings", PROBLEM, err.message);
        return;
    }
    doctor->isolation = config.isolation;
    cleanup_buffer struct buffer names = {0};
    for (size_t i = 0; i < config.policy_source_count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "policy: ", config.policy_sources[i].name);
    tell(doctor, "settings", FINE, buffer_string(&names));
    check_network(doctor, &config);
    for (size_t i = 0; i < config.network.secrets.count; i++)
        check_secret(doctor, config.network.secrets.items[i].name, &config.secret_sources[i]);
    for (size_t i = 0; i < config.network.servers.count; i++)
        check_server(doctor, &workspace, &config, i);
    check_history(doctor, config.history);
}

static bool check_paths(struct doctor *doctor, const char *folder, const struct config_flags *flags,
                        struct string_list paths, struct error *err)
{
    struct arena *arena = doctor->arena;
    cleanup_survey struct survey survey = {0};
    if (!survey_open(&survey, folder, flags, arena, err))
        return false;
    VEC_EACH (typed, &paths) {
        const char *path = workspace_typed_path(&survey.workspace, *typed, arena);
        struct explanation found = view_explain(&survey.view, &survey.config, path);
        tell(doctor, "path", found.is_lacking ? PROBLEM : FINE, found.text);
    }
    return true;
}

int cli_doctor(char **argv, struct arena *arena, struct error *err)
{
    struct doctor doctor = {arena};
    struct config_flags flags = {0};
    const char *folder = NULL;
    const struct cli_option options[] = {
        {"workspace", "FOLDER", "The workspace to check", &folder},
        {"config", "FILE", "The settings to check", &flags.config},
        {"policy", "FILE", "A policy to check; may be repeated", .list = &flags.policies},
        {"history", "FILE", "The history to check", &flags.history},
        {"isolation", "KIND", "The isolation to check: auto, namespaces or vm", &flags.isolation},
        {"accel", "KIND", "kvm, or tcg to check an emulated microVM", &flags.accel},
        {"json", NULL, "Print one JSON object for each check", .flag = &doctor.json},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir doctor [options] [PATH...]",
        "Checks this machine with a trial session, then the workspace's settings and history, and\n"
        "says which isolation sessions get. With paths, it says only what a sandbox has at each,\n"
        "and which setting grants it. Exits 1 if it finds a problem.",
        options, .max_operands = SIZE_MAX};
    struct string_list paths;
    if (!cli_parse(&syntax, argv, &paths, arena, err) ||
        !isolation_apply_flags(&doctor.isolation, &flags, err) ||
        !release_standard_streams(1U << STDOUT_FILENO, err) || /* so that nothing asks for trust */
        (paths.count && !check_paths(&doctor, folder, &flags, paths, err)))
        return -1;
    if (!paths.count) {
        check_kernel(&doctor);
        check_sandbox(&doctor);
        check_workspace(&doctor, folder, &flags);
        check_isolation(&doctor);
    }
    return doctor.found_problem ? EXIT_NEGATIVE : 0;
}
