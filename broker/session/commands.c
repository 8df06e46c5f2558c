#include "broker/session/commands.h"

#include "broker/history/encoding.h"

#include "common/path.h"
#include "common/text/text.h"

/* An exec on its way to a decision. All of it is in the action's arena. */
struct open_exec {
    struct action *action;
    struct exec_request request;
    struct command command;
    const char *path;
    const char *tree; /* NULL unless it was found from a repository */
};

static const struct token_key *key_of(const struct commands *commands)
{
    return &commands->decider->history.token_key;
}

const char *commands_spell(const struct commands *commands, const char *path, struct arena *arena)
{
    return redact_name(arena, key_of(commands), workspace_spell(commands->workspace, path, arena));
}

static struct value script_of(const struct commands *commands, const struct open_exec *exec)
{
    struct arena *arena = &exec->action->arena;
    const struct action *interpreted =
        decider_running_command(commands->decider, exec->request.interprets);
    const char *script = exec->command.script;
    if (interpreted &&
        (!*script || string_equal(script, exec->request.argv[exec->request.interpreted_argument])))
        return copy_field(interpreted, "program", arena);
    if (!*script)
        return value_string(SPAN(""));
    /* After a link, ".." does not undo the name before it, so such a path stays as it was given. */
    const char *named = script;
    while (starts_with(named, "../"))
        named += strlen("../");
    const char *path =
        strstr(named, "/../") ? script : path_absolute(arena, exec->request.cwd, script);
    return value_from_bytes(commands_spell(commands, path, arena), arena);
}

static struct value input_of(const struct commands *commands, const struct open_exec *exec,
                             struct lineage lineage)
{
    struct arena *arena = &exec->action->arena;
    const struct command *command = &exec->command;
    if (exec->tree)
        lineage.tree = value_string(span_of(exec->tree));
    const char *cwd = commands_spell(commands, exec->request.cwd, arena);
    const char *name = redact_name(arena, key_of(commands), exec->request.called_as);
    const struct field fields[] = {
        LINEAGE_FIELDS(lineage, false),
        FIELD("args", set_from_bytes(command->args.items, command->args.count, arena)),
        FIELD("command", value_string(span_of(command->line))),
        FIELD("cwd", value_from_bytes(cwd, arena)),
        FIELD("effect", value_from_bytes(command->effect, arena)),
        FIELD("flags", set_from_bytes(command->flags.items, command->flags.count, arena)),
        FIELD("name", value_from_bytes(name, arena)),
        FIELD("program", value_from_bytes(command->program, arena)),
        FIELD("program_path", value_from_bytes(exec->path, arena)),
        FIELD("script", script_of(commands, exec)),
        FIELD("subcommand", value_from_bytes(command->subcommand, arena)),
    };
    return record_from_fields(fields, COUNT_OF(fields), arena);
}

void commands_join_run(const struct commands *commands, struct action *action, int64_t run,
                       int64_t parent)
{
    const struct run_watcher *runs = &commands->decider->runs;
    action->run = run;
    const char *agent =
        run && !parent && runs->agent_of ? runs->agent_of(runs->context, run) : NULL;
    if (agent)
        action->agent = text_from_bytes(&action->arena, arena_string(&action->arena, agent));
}

static void complete(struct commands *commands, const struct open_exec *exec)
{
    struct action *action = exec->action;
    if (*exec->request.unverified)
        action_doubt(action,
                     redact_name(&action->arena, key_of(commands), exec->request.unverified));
    else if (exec->request.path[0] != '/') /* it would pass for an installed program's name */
        action_doubt(action, "the sandbox gave no full path for it");
    commands_join_run(commands, action, exec->request.run, exec->request.parent);
    struct lineage lineage =
        lineage_adopt(commands->lineages, action, exec->request.parent, exec->command.effect);
    action->name = SHELL_EXEC;
    action->reach = REACH_INSIDE;
    action->granted_by = take_pointer(&commands->lineages->root_grant);
    action->input = input_of(commands, exec, lineage);
}

/* The `context` of an action, in whose arena it lives. */
struct asked_exec {
    struct asker asker;
    struct open_exec exec;
};

void asker_answer(const struct asker *asker, const struct verdict *verdict,
                  enum message_type if_held, enum message_type if_decided)
{
    if (verdict->held)
        queue_message(asker->shim, if_held, NUMBERS(asker->ticket), verdict->refusal);
    else
        queue_message(asker->shim, if_decided,
                      NUMBERS(asker->ticket, verdict->allowed ? verdict->action : 0),
                      verdict->refusal);
}

static void answer(void *asker, const struct verdict *verdict)
{
    asker_answer(asker, verdict, MESSAGE_HELD, MESSAGE_VERDICT);
}

static void decide(struct commands *commands, const struct open_exec *exec)
{
    complete(commands, exec);
    struct action *action = exec->action;
    struct asked_exec asked = {{commands->shim, exec->request.ticket}, *exec};
    action->on_verdict = answer;
    action->context = arena_copy(&action->arena, &asked, 1, sizeof asked);
    cleanup_arena struct arena arena = {0};
    struct verdict verdict = decider_decide(commands->decider, action, &arena);
    answer(&asked.asker, &verdict);
}

bool commands_withdraw(struct commands *commands, struct reader *payload,
                       void (*on_verdict)(void *asker, const struct verdict *verdict))
{
    struct asker asker = {commands->shim, reader_int(payload)};
    VEC_EACH (held, &commands->decider->holds.waiting) {
        if ((*held)->on_verdict != on_verdict ||
            ((const struct asker *)(*held)->context)->ticket != asker.ticket)
            continue;
        decider_withdraw(commands->decider, (*held)->id);
        on_verdict(&asker, &(struct verdict){.refusal = ""});
        break;
    }
    return reader_finished(payload);
}

bool commands_on_withdraw(struct commands *commands, struct reader *payload)
{
    return commands_withdraw(commands, payload, answer);
}

/* Only the shim sees the files that tell which repository a git command will work on. */
static void ask_for_repository(struct commands *commands, const struct open_exec *exec)
{
    cleanup_buffer struct buffer payload = {0};
    buffer_put_int(&payload, exec->request.ticket);
    buffer_put_string(&payload, exec->command.git_dir);
    put_strings(&payload, exec->command.directories.items, exec->command.directories.count);
    channel_queue(commands->shim, MESSAGE_FIND_REPOSITORY, &payload);
    vec_push(&commands->awaiting_repository, *exec);
}

/* An action may outlast the grammars. */
static void copy_from_grammars(struct command *command, struct arena *arena)
{
    command->program = arena_string(arena, command->program);
    command->subcommand = arena_string(arena, command->subcommand);
    command->effect = arena_string(arena, command->effect);
    VEC_EACH (flag, &command->flags)
        *flag = arena_string(arena, *flag);
}

static void describe(const struct commands *commands, struct open_exec *exec)
{
    struct arena *arena = &exec->action->arena;
    const struct exec_request *request = &exec->request;
    exec->path = commands_spell(commands, request->path, arena);
    struct invocation invocation = {
        .installed_as = *request->installed_as ? request->installed_as : NULL,
        .path = exec->path,
        .called_as = request->called_as,
        .argv = request->argv,
        .argc = request->argc,
    };
    exec->command = command_describe(commands->grammars, key_of(commands), &invocation, arena);
    copy_from_grammars(&exec->command, arena);
}

/* A "#!" line can name any program, such as `rm -rf`. A file that the sandbox could have written
 * counts as a script only if its interpreter takes it for one, or is env, whose own exec is decided
 * next. */
static void see_through_script(const struct commands *commands, struct open_exec *exec)
{
    const struct exec_request *script = &exec->request;
    size_t words = script->interpreter.word_count;
    if (!words || *script->installed_as || string_equal(script->interpreter.installed_as, "env"))
        return;
    struct open_exec direct = *exec;
    struct exec_request *request = &direct.request;
    request->path = script->interpreter.path;
    request->installed_as = script->interpreter.installed_as;
    request->called_as = path_name(script->interpreter.words[0]);
    request->argc += words;
    request->interpreted_argument += words;
    request->argv = arena_new(&exec->action->arena, const char *, request->argc + 1);
    memcpy(request->argv, script->interpreter.words, words * sizeof *request->argv);
    memcpy(request->argv + words, script->argv, script->argc * sizeof *request->argv);
    describe(commands, &direct);
    if (!*direct.command.script)
        *exec = direct;
}

static bool all_fit(const char *const *strings, size_t count)
{
    size_t longest = 32 * (size_t)getpagesize(); /* the kernel's MAX_ARG_STRLEN */
    for (size_t i = 0; i < count; i++) {
        if (strings[i] && strlen(strings[i]) >= longest)
            return false;
    }
    return true;
}

/* No more is taken than a kernel would, since a command's names pass to all that descend from it.
 */
bool commands_read_exec(struct reader *payload, struct exec_request *request, struct arena *arena)
{
    enum {
        MOST_BYTES = 7 << 20 /* the kernel's 6 MB of arguments, and the rest */
    };
    if (payload->rest.size > MOST_BYTES || !exec_request_read(payload, request, arena))
        return false;
    const char *names[] = {
        request->path, request->installed_as,     request->called_as,
        request->cwd,  request->interpreter.path, request->interpreter.installed_as};
    return request->cwd[0] == '/' && all_fit(names, COUNT_OF(names)) &&
           all_fit(request->argv, request->argc) &&
           all_fit(request->interpreter.words, request->interpreter.word_count);
}

/* Parsing arguments that the history has no room for would let a storm of them hold up the broker.
 * The command is refused, and recorded without them. */
static void shorten_if_too_large(const struct commands *commands, struct open_exec *exec)
{
    size_t bytes = 0;
    for (size_t i = 1; i < exec->request.argc; i++)
        bytes += 2 * (strlen(exec->request.argv[i]) + 1); /* in `args` and in `command` */
    struct error err;
    if (log_room_takes_size(&commands->decider->log_room, bytes, &err))
        return;
    exec->action->fault = arena_string(&exec->action->arena, err.message);
    exec->request.argc = 1;
}

bool commands_on_exec(struct commands *commands, struct reader *payload)
{
    struct open_exec exec = {.action = allocate(sizeof *exec.action)};
    struct arena *arena = &exec.action->arena;
    if (!commands_read_exec(payload, &exec.request, arena)) {
        action_free(exec.action);
        return false;
    }
    shorten_if_too_large(commands, &exec);
    describe(commands, &exec);
    see_through_script(commands, &exec);
    if (exec.command.on_repository && decider_hold(commands->decider, exec.action))
        ask_for_repository(commands, &exec);
    else
        decide(commands, &exec);
    return true;
}

/* The workspace's tree takes in its submodules and linked worktrees, and any doubtful case. Each
 * other repository is a tree of its own. */
static const char *tree_of(const struct commands *commands, const char *common_dir,
                           struct action *action)
{
    struct arena *arena = &action->arena;
    const char *tree = lineages_tree(commands->lineages, action);
    const char *own = commands->git_common_dir ?: commands->workspace->root;
    if (!*common_dir || path_below(common_dir, own))
        return arena_string(arena, tree);
    return digest_hex(arena, span_of(arena_printf(arena, "%s %s", tree, common_dir)), strlen(tree));
}

bool commands_on_repository(struct commands *commands, struct reader *payload)
{
    int64_t ticket = reader_int(payload);
    const char *common_dir = reader_string(payload);
    VEC_EACH (waiting, &commands->awaiting_repository) {
        if (waiting->request.ticket != ticket || !reader_finished(payload))
            continue;
        struct open_exec exec = *waiting;
        vec_remove(&commands->awaiting_repository, waiting);
        exec.tree = tree_of(commands, common_dir, exec.action);
        decide(commands, &exec);
        return true;
    }
    return false;
}

void commands_describe(struct commands *commands, struct action *action,
                       const struct exec_request *request, repository_finder *find)
{
    struct open_exec exec = {action, *request};
    struct arena *arena = &action->arena;
    describe(commands, &exec);
    see_through_script(commands, &exec);
    if (exec.command.on_repository)
        exec.tree = tree_of(commands, find(request, &exec.command, arena), action);
    complete(commands, &exec);
}

struct value commands_describe_exit(struct action *action, int64_t status, override_set overrides)
{
    struct arena *arena = &action->arena;
    const struct field ok = FIELD("ok", value_bool(status == 0)),
                       number = FIELD("status", value_long(status));
    if (!overrides)
        return RECORD_OF(arena, ok, number);
    const char *names[OVERRIDE_COUNT];
    size_t count = 0;
    for (int i = 0; i < OVERRIDE_COUNT; i++) {
        if (overrides >> i & 1)
            names[count++] = override_name(i);
    }
    return RECORD_OF(arena, ok, FIELD("overrides", set_from_bytes(names, count, arena)), number);
}

bool commands_on_outcome(struct commands *commands, struct reader *payload)
{
    struct action *action = decider_running_command(commands->decider, reader_int(payload));
    enum outcome outcome = reader_below(payload, OUTCOME_UNKNOWN + 1);
    int64_t status = reader_below(payload, UINT8_MAX + 1);
    override_set overrides = reader_below(payload, (int64_t)1 << OVERRIDE_COUNT);
    if (!action || !reader_finished(payload))
        return false;
    struct value output = {0};
    if (outcome == OUTCOME_EXITED)
        output = commands_describe_exit(action, status, overrides);
    decider_record(commands->decider, action, outcome, output, "");
    return true;
}

static bool reads_alike(const struct command *a, const struct command *b)
{
    cleanup_arena struct arena arena = {0};
    struct value flags_a = set_from_bytes(a->flags.items, a->flags.count, &arena);
    struct value flags_b = set_from_bytes(b->flags.items, b->flags.count, &arena);
    return string_equal(a->program, b->program) && string_equal(a->line, b->line) &&
           string_equal(a->subcommand, b->subcommand) && string_equal(a->effect, b->effect) &&
           string_equal(a->script, b->script) && value_compare(&flags_a, &flags_b) == 0;
}

/* What a person is asked to approve must not change under them. */
static void check_held(const struct commands *commands, const struct asked_exec *asked)
{
    struct action scratch = {0};
    struct open_exec fresh = {&scratch, asked->exec.request};
    describe(commands, &fresh);
    if (!reads_alike(&fresh.command, &asked->exec.command))
        asked->exec.action->fault =
            "its grammar was reloaded while it waited, and reads it differently; run it again";
    arena_free(&scratch.arena);
}

void commands_change_grammars(struct commands *commands, struct grammars *grammars)
{
    commands->grammars = grammars;
    VEC_EACH (exec, &commands->awaiting_repository)
        describe(commands, exec);
    VEC_EACH (held, &commands->decider->holds.waiting) {
        if ((*held)->on_verdict == answer)
            check_held(commands, (*held)->context);
    }
}

void commands_free(struct commands *commands)
{
    VEC_EACH (exec, &commands->awaiting_repository)
        action_free(exec->action);
    free(commands->awaiting_repository.items);
}
