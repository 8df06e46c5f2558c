/* Stands in for the shim and the gateway: makes of a step what they would tell the broker. */
#include "broker/authoring/scenario/stage.h"
#include "broker/config/file_policy.h"
#include "broker/history/encoding.h"
#include "broker/network/describe.h"
#include "broker/session/files.h"
#include "broker/session/tool.h"
#include "common/path.h"
#include "mcp-proxy/record.h"

static const struct workspace workspace = {SCENARIO_WORKSPACE, SCENARIO_HOME};

static bool is_writable(const char *path)
{
    static const char *const folders[] = {SCENARIO_WORKSPACE, SCENARIO_HOME, "/tmp",
                                          "/var/tmp",         "/run",        "/dev/shm"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (path_below(path, folders[i]))
            return true;
    }
    return false;
}

/* Each folder outside the workspace is taken for a repository. */
static const char *find_repository(const struct exec_request *request,
                                   const struct command *command, struct arena *arena)
{
    const char *cwd = request->cwd;
    VEC_EACH (directory, &command->directories)
        cwd = path_absolute(arena, cwd, *directory);
    return path_absolute(arena, cwd, *command->git_dir ? command->git_dir : ".git");
}

static struct commands commands_of(struct stage *stage)
{
    return (struct commands){.decider = &stage->decider,
                             .lineages = &stage->seat->lineages,
                             .grammars = stage->config->grammars,
                             .workspace = &workspace};
}

static void describe_command(struct stage *stage, struct action *action, struct string_list argv,
                             int64_t parent, const char *cwd)
{
    struct arena *arena = &action->arena;
    const char *word = argv.items[0];
    const char *path = path_absolute(arena, strchr(word, '/') ? cwd : "/usr/bin", word);
    const struct exec_request request = {.parent = parent,
                                         .unverified = "",
                                         .path = path,
                                         .installed_as = is_writable(path) ? "" : path_name(path),
                                         .called_as = path_name(path),
                                         .cwd = arena_string(arena, cwd),
                                         .argv = argv.items,
                                         .argc = argv.count};
    struct commands commands = commands_of(stage);
    commands_describe(&commands, action, &request, find_repository);
}

/* The `detail` of a request or a call. */
struct staged {
    struct stage *stage;
    struct net_request asked;
};

static const char *suggest_permit(const struct action *action, struct arena *arena)
{
    struct staged *staged = action->detail;
    if (string_equal(action->name, MCP_CALL))
        return calls_suggest_permit(&staged->stage->calls, action, arena);
    return permits_suggest(&staged->stage->permits, &staged->asked, arena);
}

static struct staged *add_detail(struct stage *stage, struct action *action)
{
    struct staged *staged = action->detail = arena_new(&action->arena, struct staged, 1);
    staged->stage = stage;
    action->suggest_permit = suggest_permit;
    return staged;
}

static void describe_traffic(struct stage *stage, struct action *action,
                             const struct request_sketch *step, int64_t parent)
{
    struct net_request *asked = &add_detail(stage, action)->asked;
    if (!stage->has_setup)
        stage->setup = describe_setup(stage->config);
    stage->has_setup = true;
    *asked = sketch_inspect(step, parent, &stage->setup, &action->arena);
    describe_request(action, asked, &stage->seat->lineages);
}

static struct censor censor_for(struct stage *stage, struct action *action)
{
    return (struct censor){&stage->decider.history.token_key, .arena = &action->arena};
}

static void describe_mcp(struct stage *stage, struct action *action, const struct call_step *step,
                         int64_t parent)
{
    cleanup_document struct document document = {0};
    cleanup_buffer struct buffer args = {0};
    add_params_record(&args, document_read(&document, step->args));
    const struct mcp_call call = {.parent = parent,
                                  .fault = "",
                                  .server = step->server,
                                  .method = step->method,
                                  .tool = step->tool,
                                  .args = buffer_span(&args)};
    describe_call(action, &call, censor_for(stage, action), &stage->seat->lineages);
}

static void describe_tool(struct stage *stage, struct action *action, const struct call_step *step,
                          int64_t parent, const char *cwd)
{
    /* Only a program in the sandbox can make one under a command. */
    const struct tool_call call = {
        parent,     parent != 0, step->tool,
        step->args, step->shell, tool_spell_file(&workspace, cwd, step->file, &action->arena)};
    tool_describe(action, &call, censor_for(stage, action), &stage->seat->lineages);
}

static struct file_use use_of(const struct step *step, int64_t parent, const char *cwd,
                              struct arena *arena)
{
    const char *path = step->file.path;
    if (starts_with(path, "~/"))
        path = arena_printf(arena, SCENARIO_HOME "%s", path + 1);
    return (struct file_use){parent, 0, step->file.access, path_absolute(arena, cwd, path)};
}

bool stage_passes_by(struct stage *stage, const struct step *step, int64_t parent, const char *cwd)
{
    if (step->kind != STEP_FILE)
        return false;
    cleanup_arena struct arena arena = {0};
    struct file_use use = use_of(step, parent, cwd, &arena);
    struct file_rules rules = file_policy_rules(stage->config->policy, &workspace);
    bool mentioned = file_rules_mention(&rules, use.access, use.path);
    if (!mentioned || use.access != FILE_READ)
        return !mentioned;
    struct commands commands = commands_of(stage);
    files_note_seen(&commands, &use);
    decider_flush(&stage->decider);
    return true;
}

struct action *stage_describe(struct stage *stage, const struct step *step, int64_t parent,
                              const char *cwd)
{
    struct action *action = allocate(sizeof *action);
    if (step->kind == STEP_RUN) {
        describe_command(stage, action, step->argv, parent, cwd);
    } else if (step->kind == STEP_CALL) {
        add_detail(stage, action);
        describe_mcp(stage, action, &step->call, parent);
    } else if (step->kind == STEP_FILE) {
        struct commands commands = commands_of(stage);
        struct file_use use = use_of(step, parent, cwd, &action->arena);
        files_describe(&commands, action, &use);
    } else if (step->kind == STEP_TOOL) {
        describe_tool(stage, action, &step->call, parent, cwd);
    } else {
        describe_traffic(stage, action, &step->request, parent);
    }
    return action;
}

static struct value output_of_call(struct stage *stage, struct action *action, struct span result)
{
    cleanup_document struct document document = {0};
    cleanup_buffer struct buffer record = {0}, text = {0};
    struct net_outcome outcome =
        record_answer(document_read(&document, result), NO_JSON,
                      policy_reads_output(stage->config->policy, action->name), &record, &text);
    if (string_equal(action->name, TOOL_CALL))
        return tool_describe_result(action, outcome.ok, result, censor_for(stage, action),
                                    stage->config->policy);
    return describe_answer(action, &outcome, censor_for(stage, action));
}

static struct value output_of(struct stage *stage, struct action *action, const struct step *step,
                              const struct sequel *sequel)
{
    if (step->kind == STEP_RUN)
        return commands_describe_exit(action, sequel->status, step->overrides);
    if (step->kind == STEP_FILE)
        return files_describe_end(action, !sequel->fails);
    if (step->kind == STEP_CALL || step->kind == STEP_TOOL)
        return output_of_call(stage, action, sequel->result);
    int64_t body = step->request.size == UNKNOWN_LENGTH ? 0 : step->request.size;
    return describe_outcome(
        action, &(struct net_outcome){.outcome = OUTCOME_EXITED,
                                      .ok = sequel->status < 400,
                                      .status = sequel->status,
                                      .bytes_sent = sequel->sent < 0 ? body : sequel->sent,
                                      .bytes_received = sequel->received});
}

void stage_end(struct stage *stage, const struct step *step, int64_t id,
               const struct sequel *sequel)
{
    struct decider *decider = &stage->decider;
    struct action *action = decider_running(decider, id);
    if (sequel->unknown)
        decider_record(decider, action, OUTCOME_UNKNOWN, (struct value){0}, "");
    else
        decider_record(decider, action, OUTCOME_EXITED, output_of(stage, action, step, sequel), "");
    decider_flush(decider);
}
