#include "broker/session/files.h"

#include "broker/config/file_policy.h"
#include "broker/history/encoding.h"
#include "common/text/text.h"

enum {
    MOST_PATH_BYTES = 128 << 10, /* folders can lie deeper than PATH_MAX */
    MOST_SHOWN_BYTES = 16 << 10, /* of a command's line, in a prompt */
    MOST_ERRNO = 4095,
};

/* Their command lines say what they will do, so a person can answer for all of it at once. */
static const char *const utilities[] = {"chmod",  "cp",    "git", "gunzip", "gzip",  "install",
                                        "ln",     "mkdir", "mv",  "patch",  "rm",    "rmdir",
                                        "rsync",  "sed",   "tar", "tee",    "touch", "truncate",
                                        "unlink", "unzip", NULL};

/* Makes the action a part of its command's operation, if that is one of those. */
static void join_utility(const struct decider *decider, struct action *action,
                         struct lineage *lineage)
{
    struct arena *arena = &action->arena;
    const struct action *parent = decider_running_command(decider, action->parent);
    if (!parent || !string_is_among(arena_span(arena, lineage->caller.string), utilities))
        return;
    struct span line = value_field(parent->input, SPAN("command")).string;
    if (line.size > MOST_SHOWN_BYTES)
        return;
    action->spans_parent = true;
    lineage->operation = value_string(
        span_of(arena_printf(arena, "%s-of-%lld", decider->facts.id, (long long)parent->id)));
    if (policy_asks(decider->replay.policy))
        action->body = value_string(span_of(arena_printf(
            arena, "%.*s\nin %s", SPAN_ARG(line), string_field(parent->input, "cwd", arena))));
}

/* Both names of a rename are actions, and so may be many in a folder that it moves. */
static void join_call(const struct commands *commands, struct action *action,
                      const struct file_use *use, struct lineage *lineage)
{
    struct arena *arena = &action->arena;
    lineage->operation = value_string(span_of(
        arena_printf(arena, "%s-call-%lld", commands->decider->facts.id, (long long)use->call)));
    if (!policy_asks(commands->decider->replay.policy))
        return;
    const char *from = *use->from ? commands_spell(commands, use->from, arena) : "a new file";
    const char *to = commands_spell(commands, use->to, arena);
    action->body =
        value_from_bytes(arena_printf(arena, "rename or link %s\nto %s", from, to), arena);
}

/* A token must not take the part of a name that a rule goes by. What has happened already cannot be
 * refused for that, so it is the one case in which the name is kept. */
static const char *path_of(const struct commands *commands, struct action *action,
                           const struct file_use *use)
{
    struct arena *arena = &action->arena;
    const struct decider *decider = commands->decider;
    const char *path = workspace_spell(commands->workspace, arena_string(arena, use->path), arena);
    const char *shown = redact_name(arena, &decider->history.token_key, path);
    if (shown == path)
        return path;
    struct file_rules rules = file_policy_rules(decider->replay.policy, commands->workspace);
    if (file_rules_alike(&rules, use->access, path, shown))
        return shown;
    action->fault = "its path has a credential in a part that a rule goes by; use another name";
    return action->witnessed ? path : shown;
}

void files_describe(struct commands *commands, struct action *action, const struct file_use *use)
{
    struct arena *arena = &action->arena;
    commands_join_run(commands, action, use->run, use->parent);
    struct lineage lineage = lineage_adopt(commands->lineages, action, use->parent, "");
    const char *path = path_of(commands, action, use);
    join_utility(commands->decider, action, &lineage);
    if (!action->spans_parent && use->to && *use->to)
        join_call(commands, action, use, &lineage);
    action->name = file_actions[use->access];
    action->reach = REACH_INSIDE;
    action->input = RECORD_OF(
        arena, LINEAGE_FIELDS(lineage, false),
        FIELD("ancestor_ids", lineage_ancestor_ids(commands->lineages, action)),
        FIELD("effect", value_string(SPAN(""))), FIELD("path", value_from_bytes(path, arena)));
}

struct value files_describe_end(struct action *action, bool ok)
{
    return RECORD_OF(&action->arena, FIELD("ok", value_bool(ok)));
}

void files_note_seen(struct commands *commands, const struct file_use *use)
{
    struct action *action = allocate(sizeof *action);
    action->witnessed = true;
    files_describe(commands, action, use);
    action->fault = NULL; /* whoever did it, it counts */
    decider_witness(commands->decider, action, files_describe_end(action, true));
}

static bool is_path_or_empty(const char *path)
{
    return !*path || (*path == '/' && strlen(path) <= MOST_PATH_BYTES);
}

static bool read_access(struct reader *payload, struct file_use *use)
{
    use->access = reader_below(payload, FILE_ACCESS_COUNT);
    use->path = reader_string(payload);
    return *use->path && is_path_or_empty(use->path);
}

static bool on_seen(struct commands *commands, struct reader *payload)
{
    struct file_use use = {.parent = reader_int(payload)};
    if (!read_access(payload, &use) || !reader_finished(payload))
        return false;
    files_note_seen(commands, &use);
    return true;
}

static void answer(void *asker, const struct verdict *verdict)
{
    asker_answer(asker, verdict, MESSAGE_FS_HELD, MESSAGE_FS_VERDICT);
}

static bool on_ask(struct commands *commands, struct reader *payload)
{
    struct asker asker = {commands->shim, reader_int(payload)};
    struct file_use use = {.parent = reader_int(payload)};
    use.run = reader_int(payload);
    use.call = reader_int(payload);
    if (!read_access(payload, &use) || !is_path_or_empty(use.from = reader_string(payload)) ||
        !is_path_or_empty(use.to = reader_string(payload)) || !reader_finished(payload))
        return false;
    struct action *action = allocate(sizeof *action);
    files_describe(commands, action, &use);
    action->on_verdict = answer;
    action->context = arena_copy(&action->arena, &asker, 1, sizeof asker);
    cleanup_arena struct arena arena = {0};
    struct verdict verdict = decider_decide(commands->decider, action, &arena);
    answer(&asker, &verdict);
    return true;
}

static bool on_outcome(struct commands *commands, struct reader *payload)
{
    struct action *action = decider_running(commands->decider, reader_int(payload));
    int error = reader_below(payload, MOST_ERRNO + 1);
    if (!action || !is_file_action(action->name) || !reader_finished(payload))
        return false;
    decider_record(commands->decider, action, OUTCOME_EXITED, files_describe_end(action, !error),
                   error ? strerror(error) : "");
    return true;
}

bool files_on_shim(struct commands *commands, struct message *message)
{
    switch (message->type) {
    case MESSAGE_FS_ASK:
        return on_ask(commands, &message->payload);
    case MESSAGE_FS_WITHDRAW:
        return commands_withdraw(commands, &message->payload, answer);
    case MESSAGE_FS_OUTCOME:
        return on_outcome(commands, &message->payload);
    case MESSAGE_FS_SEEN:
        return on_seen(commands, &message->payload);
    default:
        return false;
    }
}
