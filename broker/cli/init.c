/* `weir init`: writes a starter from what broker/init finds in the project. */
#include "broker/cli/cli.h"
#include "broker/config/settings.h"
#include "broker/config/test_command.h"
#include "broker/config/trust.h"
#include "broker/git/layout.h"
#include "broker/init/agents.h"
#include "broker/init/existing.h"
#include "broker/isolation/isolation.h"
#include "broker/question.h"
#include "common/embed.h"
#include "common/file.h"
#include "common/path.h"
#include "common/text/text.h"

EMBED_FILE(starter_policy, "broker/cli/data/starter.dw")
EMBED_FILE(gate, "broker/cli/data/gate.dw")
EMBED_FILE(closed_gate, "broker/cli/data/closed_gate.dw")
EMBED_FILE(gate_scenarios, "broker/cli/data/gate.scenario")

#define SCENARIO_FILE "policy.scenario"

/* Copies `*rest` up to `blank`, which lies in a quoted string, and puts printable `text` there. */
static void fill_blank(struct buffer *out, const char **rest, const char *blank, const char *text)
{
    const char *found = strstr(*rest, blank);
    buffer_add(out, *rest, found - *rest);
    *rest = found + strlen(blank);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            buffer_add_char(out, '\\');
        buffer_add_char(out, *text);
    }
}

struct request {
    const char *test;
    unsigned agents;
    bool with_users_servers;
    bool only_print;
};

/* What has been found to permit and configure. */
struct findings {
    unsigned agents;
    struct needs needs;
    struct import import;
    bool is_accepted; /* and so to be trusted */
};

static void findings_free(struct findings *found)
{
    needs_free(&found->needs);
    import_free(&found->import);
}
#define cleanup_findings CLEANUP(findings_free)

static void add_rules(struct buffer *policy, const struct findings *found,
                      const struct policy *present)
{
    agents_add_rules(found->agents, present, policy);
    import_add_rules(&found->import, policy);
    needs_add_rules(&found->needs, policy);
}

static void compose_policy(struct buffer *policy, const struct findings *found, const char *typed,
                           const char *command)
{
    buffer_add_string(policy, starter_policy().data);
    add_rules(policy, found, NULL);
    const char *rest = command ? gate().data : closed_gate().data;
    if (command) {
        fill_blank(policy, &rest, "%TYPED%", typed);
        while (strstr(rest, "%COMMAND%"))
            fill_blank(policy, &rest, "%COMMAND%", command);
    }
    buffer_add_string(policy, rest);
}

static void compose_settings(struct buffer *settings, const struct findings *found)
{
    buffer_add_string(settings, "{\n  \"policy\": [\"" POLICY_FILE "\"]");
    agents_add_settings(found->agents, settings);
    needs_add_settings(&found->needs, settings);
    import_add_settings(&found->import, settings);
    buffer_add_string(settings, "\n}\n");
}

static bool fail_as_present(const char *path, struct error *err)
{
    return fail(err,
                "%s already exists, so nothing was written or trusted. To use the files that are "
                "there, read them and run `weir trust`; to start again, move them away first. "
                "`weir init --print` shows what it would write",
                path);
}

/* O_EXCL follows no link. A file that cannot be finished is removed. */
static bool create(const struct source *file, struct error *err)
{
    if (file_write(AT_FDCWD, file->path, O_CREAT | O_EXCL, 0666, file->text, err))
        return true;
    if (err->code != EEXIST) {
        unlink(file->path);
        return false;
    }
    return fail_as_present(file->path, err);
}

/* Does it all or leaves nothing. What it trusts is the text in memory, not what it finds on disk.
 */
static bool install(const struct findings *found, struct span settings, struct span policy,
                    struct error *err)
{
    const struct workspace *workspace = found->needs.workspace;
    struct arena *arena = found->needs.arena;
    struct source files[] = {
        {.name = SETTINGS_FILE, .text = settings},
        {.name = POLICY_FILE, .text = policy},
    };
    cleanup_trust struct trust trust = {workspace, arena};
    size_t created = 0;
    for (; created < COUNT_OF(files); created++) {
        struct source *file = &files[created];
        file->location = file->path = path_absolute(arena, workspace->root, file->name);
        if (!create(file, err))
            break;
        trust_add(&trust, file);
    }
    if (created == COUNT_OF(files) && (!found->is_accepted || trust_write_record(&trust, err)))
        return true;
    while (created--)
        unlink(files[created].path);
    return false;
}

/* The policy works without them, so they are left out if the name is taken, or if the command has
 * a spelling that a scenario reads otherwise. */
static bool add_scenarios(const struct workspace *workspace, const char *command,
                          struct arena *arena)
{
    if (!command || strstr(command, "$'") || starts_with(command, "'~"))
        return false;
    cleanup_buffer struct buffer text = {0};
    const char *rest = gate_scenarios().data;
    for (const char *blank; (blank = strstr(rest, "%COMMAND%")); rest = blank + strlen("%COMMAND%"))
        buffer_printf(&text, "%.*s%s", (int)(blank - rest), rest, command);
    buffer_add_string(&text, rest);
    struct error ignored;
    return create(&(struct source){path_absolute(arena, workspace->root, SCENARIO_FILE),
                                   .text = buffer_span(&text)},
                  &ignored);
}

static void print_notes(const struct findings *found)
{
    cleanup_buffer struct buffer notes = {0};
    import_describe(&found->import, &notes);
    needs_describe(&found->needs, &notes);
    fputs(buffer_string(&notes), stdout);
}

/* A server can be given the user's variables, files and local services, so one that the project
 * chose needs a yes. */
static void seek_acceptance(struct findings *found)
{
    found->is_accepted = !found->import.has_projects;
    if (found->is_accepted || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return;
    cleanup_buffer struct buffer servers = {0};
    import_describe(&found->import, &servers);
    buffer_free(&found->import.report);
    fputs(servers.data, stdout);
    fflush(stdout);
    found->is_accepted = user_agrees("Trust these servers?");
}

static void print_next_steps(const struct findings *found, const char *typed)
{
    print_notes(found);
    if (!found->is_accepted)
        printf("Nothing runs until you accept the project's MCP servers. Take any that you do not "
               "want out of\n" SETTINGS_FILE " first.\n\n");
    printf("Next, from that folder:\n%s", found->is_accepted ? "" : "  weir trust\n");
    if (typed)
        printf("  weir run -- %s\n", typed);
    cleanup_buffer struct buffer commands = {0};
    agents_add_commands(found->agents, &commands);
    printf("%s  weir log\n", commands.data ?: "  weir run -- YOUR-AGENT\n");
}

static const char *printable_root(const struct findings *found)
{
    cleanup_buffer struct buffer root = {0};
    text_add_printable(&root, span_of(found->needs.workspace->root), ESCAPE_NEWLINES);
    return arena_string(found->needs.arena, root.data);
}

static void print_written(const struct findings *found, const char *typed)
{
    printf("Wrote %s " SETTINGS_FILE " and " POLICY_FILE " in %s.\n",
           found->is_accepted ? "and trusted" : "but did not trust", printable_root(found));
    if (typed)
        printf("Commands are allowed; a push needs `%s` to have passed within 15 minutes.\n\n",
               typed);
    else
        printf("Commands are allowed. No test command was found, so every push is refused until\n"
               "you name one at the end of " POLICY_FILE " and run `weir trust`.\n\n");
    if (typed && string_equal(typed, "pytest"))
        printf("That is the installed pytest. To use one in a virtual environment that you make "
               "later,\nname it in " POLICY_FILE ", as \"./.venv/bin/pytest\".\n\n");
    if (typed && starts_with(typed, "ctest "))
        printf(
            "ctest builds nothing, so it tests what was last built. For a gate that builds first,\n"
            "name a script that does both in " POLICY_FILE ".\n\n");
    if (git_folder_of(found->needs.arena, found->needs.workspace->root))
        printf("To share the two files, commit them from outside: `git add` in the sandbox passes\n"
               "over them, since they are read-only there.\n\n");
    print_next_steps(found, typed);
}

static void print_files(const struct findings *found, const char *settings, const char *policy)
{
    printf("--- " SETTINGS_FILE "\n%s\n--- " POLICY_FILE "\n%s\n--- Notes\n", settings, policy);
    print_notes(found);
    printf("Nothing was written. Copy what you need into your own files, then run `weir trust`.\n");
}

/* Sessions work without it, so a failure is only reported. */
static void prepare_microvm(const struct workspace *workspace)
{
    struct error err;
    enum obstacle obstacle = isolation_check_kvm(workspace->state_root, &err);
    if (obstacle != OBSTACLE_PROGRAMS && obstacle != OBSTACLE_IMAGE)
        return;
    printf("\nThis machine has KVM, so each session can have a microVM.\n");
    fflush(stdout);
    if (obstacle == OBSTACLE_PROGRAMS ||
        !cli_vm_setup(workspace, NULL, (struct string_list){0}, &err))
        report("%s\nSessions use namespaces until that is put right and `weir vm setup` has run",
               err.message);
}

static bool start_afresh(const struct workspace *workspace, const struct request *request,
                         struct arena *arena, struct error *err)
{
    static const char *const names[] = {SETTINGS_FILE, POLICY_FILE};
    for (size_t i = 0; i < COUNT_OF(names) && !request->only_print; i++) {
        if (faccessat(AT_FDCWD, names[i], F_OK, AT_SYMLINK_NOFOLLOW) == 0) /* before it asks */
            return fail_as_present(path_absolute(arena, workspace->root, names[i]), err);
    }
    const char *test = request->test ?: test_command_find(workspace, arena);
    const char *command = NULL;
    cleanup_buffer struct buffer typed = {0};
    if (test) {
        if (!(command = test_command_spell(workspace, test, arena, err)))
            return false;
        text_add_printable(&typed, span_of(test), ESCAPE_NEWLINES);
    }
    cleanup_findings struct findings found = {
        request->agents, {workspace, arena}, import_start(NULL)};
    needs_find_remotes(&found.needs);
    needs_find_registries(&found.needs);
    agents_import(found.agents, request->with_users_servers, &found.import, &found.needs);

    cleanup_buffer struct buffer settings = {0};
    cleanup_buffer struct buffer policy = {0};
    compose_settings(&settings, &found);
    compose_policy(&policy, &found, typed.data, command);
    if (request->only_print) {
        print_files(&found, settings.data, policy.data);
        return true;
    }
    seek_acceptance(&found);
    if (!install(&found, buffer_span(&settings), buffer_span(&policy), err))
        return false;
    print_written(&found, typed.data);
    if (add_scenarios(workspace, command, arena))
        printf("  weir policy test   # tries the gate, by the new " SCENARIO_FILE "\n");
    prepare_microvm(workspace);
    return true;
}

static bool add_agents(struct existing *existing, const struct request *request, struct error *err)
{
    if (request->test)
        return fail(err, "--test is for a new policy, and this workspace has one. Name the command "
                         "in your gate, and run `weir trust`");
    cleanup_findings struct findings found = {request->agents,
                                              {existing->trust.workspace, existing->trust.arena},
                                              import_start(existing->top)};
    agents_import(found.agents, request->with_users_servers, &found.import, &found.needs);
    cleanup_buffer struct buffer whole = {0}, settings = {0}, rules = {0};
    compose_settings(&whole, &found);
    add_rules(&rules, &found, existing->config.policy);
    agents_note_tools(existing->config.policy, &found.needs);
    cleanup_json json_t *additions = json_parse_file(SETTINGS_FILE, buffer_span(&whole), err);
    if (!additions)
        return false;
    json_object_del(additions, "policy");
    existing_subtract(existing, additions);
    settings_write(&settings, additions);
    if (request->only_print) {
        print_files(&found, settings.data, buffer_string(&rules));
        return true;
    }
    const char *policy = NULL;
    seek_acceptance(&found);
    if (!existing_extend(existing, additions, buffer_span(&rules), found.is_accepted, &policy,
                         err)) {
        error_append(err, "\nNothing was changed. With --print, it shows what to add by hand");
        return false;
    }
    if (json_object_size(additions))
        printf("Added to " SETTINGS_FILE ":\n%s\n", settings.data);
    if (policy)
        printf("Added to %s:\n%s", policy, rules.data);
    printf("%s in %s.\n\n",
           !found.is_accepted                      ? "Did not trust that"
           : policy || json_object_size(additions) ? "Trusted that"
                                                   : "There was nothing to add",
           printable_root(&found));
    print_next_steps(&found, NULL);
    return true;
}

static bool initialise(const struct workspace *workspace, const struct request *request,
                       struct arena *arena, struct error *err)
{
    if (request->with_users_servers && !request->agents)
        return fail(err, "--user-servers needs --agent, to say whose");
    if (chdir(workspace->root) < 0)
        return fail_errno(err, "cannot enter %s", workspace->root);
    cleanup_existing struct existing existing = {0};
    if (request->agents && !existing_read(&existing, workspace, arena, err))
        return false;
    return existing.top ? add_agents(&existing, request, err)
                        : start_afresh(workspace, request, arena, err);
}

int cli_init(char **argv, struct arena *arena, struct error *err)
{
    const char *chosen = NULL;
    struct request request = {0};
    struct string_list agents = {0};
    const struct cli_option options[] = {
        {"workspace", "DIR", "the workspace (default: the repository's root, else .)", &chosen},
        {"test", "COMMAND", "what runs the tests (default: found from the project's files)",
         &request.test},
        {"agent", "AGENT", "also set up claude, codex or gemini; can be repeated", .list = &agents},
        {"user-servers", NULL, "also import your own MCP servers of those agents",
         .flag = &request.with_users_servers},
        {"print", NULL, "show the files and write nothing", .flag = &request.only_print},
        {0},
    };
    const struct cli_syntax syntax = {
        .usage = "weir init [options]",
        .summary =
            "Writes and trusts a starter weir.json and policy.dw, which allow commands and\n"
            "the project's registries, git remotes and MCP servers, and refuse a push\n"
            "unless the tests have just passed. It overwrites nothing. Where there is KVM,\n"
            "it also builds the microVM's guest image. With --agent, it adds to the files if\n"
            "they are there already.",
        .options = options,
    };

    struct string_list operands;
    struct workspace workspace;
    if (cli_parse(&syntax, argv, &operands, arena, err) &&
        agents_parse(agents, &request.agents, err) &&
        workspace_find(&workspace, chosen, arena, err) &&
        initialise(&workspace, &request, arena, err))
        return 0;
    return -1;
}
