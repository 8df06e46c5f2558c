/* Turns the shim's execs into `shell:exec` actions. */
#pragma once

#include "broker/session/decision/lineage.h"
#include "broker/workspace.h"
#include "common/messages/overrides.h"

struct commands {
    struct decider *decider;
    struct lineages *lineages;
    struct channel *shim;
    struct grammars *grammars;
    const struct workspace *workspace;
    const char *git_common_dir; /* of the workspace's repository, or NULL */
    VEC(struct open_exec) awaiting_repository;
};

/* Each handles one type of message, and returns false if it is malformed. */
bool commands_on_exec(struct commands *commands, struct reader *payload);
bool commands_on_repository(struct commands *commands, struct reader *payload);
bool commands_on_outcome(struct commands *commands, struct reader *payload);
bool commands_on_withdraw(struct commands *commands, struct reader *payload);

/* What the `context` of an action that the shim has asked for starts with. */
struct asker {
    struct channel *shim;
    int64_t ticket;
};

void asker_answer(const struct asker *asker, const struct verdict *verdict,
                  enum message_type if_held, enum message_type if_decided);

/* Withdraws the held action that has `on_verdict` and the ticket in `payload`, and calls that with
 * a silent refusal. False if the message is malformed. */
bool commands_withdraw(struct commands *commands, struct reader *payload,
                       void (*on_verdict)(void *asker, const struct verdict *verdict));

/* False if it is malformed, or more than a kernel would take. */
bool commands_read_exec(struct reader *payload, struct exec_request *request, struct arena *arena);

/* What those make of an exec and of its exit, for a caller that has no shim to ask for the common
 * git folder. `request` must outlast the action. */
typedef const char *repository_finder(const struct exec_request *request,
                                      const struct command *command, struct arena *arena);
void commands_describe(struct commands *commands, struct action *action,
                       const struct exec_request *request, repository_finder *find);
struct value commands_describe_exit(struct action *action, int64_t status, override_set overrides);

/* A resolved path as rules see it and as it is stored. */
const char *commands_spell(const struct commands *commands, const char *path, struct arena *arena);

/* Before lineage_adopt. The first action of a run is given its agent, and the rest inherit that. */
void commands_join_run(const struct commands *commands, struct action *action, int64_t run,
                       int64_t parent);

/* Afterwards, nothing refers to the old ones. */
void commands_change_grammars(struct commands *commands, struct grammars *grammars);
void commands_free(struct commands *commands);
