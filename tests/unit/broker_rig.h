/* The broker's side of a session, with a real history, for a test that plays a hostile shim. */
#pragma once

#include "broker/api/api.h"
#include "broker/history/seal/seals.h"
#include "broker/network/network.h"
#include "broker/session/files.h"
#include "broker/session/loop.h"
#include "common/file.h"

struct rig {
    struct arena arena;
    struct workspace workspace;
    struct view view;
    struct policy_source source;
    struct config config;
    struct decider decider;
    struct lineages lineages;
    struct peer shim;
    struct commands commands;
    struct network *network;
    struct api api;
    struct terminal terminal;
    struct loop loop; /* only as much as a limit's hit needs */
};

static inline void rig_require(bool succeeded, const struct error *err)
{
    if (!succeeded) {
        report("%s", err->message);
        abort();
    }
}

/* Every command is permitted. */
static inline struct rig *rig_new(void)
{
    struct rig *rig = allocate(sizeof *rig);
    struct error err;
    rig->workspace = (struct workspace){"/work", "/home", "/work", "tree"};
    rig->workspace.state = mkdtemp(arena_string(&rig->arena, "/tmp/weir-test-XXXXXX"));
    rig->view = (struct view){.workspace = &rig->workspace, .arena = &rig->arena};
    rig->source =
        (struct policy_source){"policy.dw", SPAN("permit (principal, action, resource);")};
    rig->config.policy_sources = &rig->source;
    const struct session_facts facts = {"session", "agent", "/work",      "vm",
                                        "tcg",     "",      &rig->source, 1};
    const char *history = arena_printf(&rig->arena, "%s/history.db", rig->workspace.state);
    rig->lineages = (struct lineages){&rig->decider, "tree"};
    rig->shim.channel = channel_over(-1);
    rig->commands = (struct commands){&rig->decider, &rig->lineages, &rig->shim.channel,
                                      grammars_new(), &rig->workspace};
    rig->api.decider = &rig->decider;
    rig->loop = (struct loop){.api = &rig->api, .terminal = &rig->terminal};
    rig_require((rig->config.policy = policy_load(&rig->source, 1, NULL, &err)) &&
                    decider_open(&rig->decider, history, &err) &&
                    seals_load_key(&rig->decider.history, rig->workspace.state, &err) &&
                    decider_start(&rig->decider, &facts, rig->config.policy, &err) &&
                    (rig->network = network_new(&rig->config, &rig->view, &rig->lineages,
                                                &rig->shim, NULL, &err)),
                &err);
    return rig;
}

static inline void rig_free(struct rig **address)
{
    struct rig *rig = *address;
    struct error err;
    rig_require(decider_close(&rig->decider, 0, &err), &err);
    network_close(rig->network);
    commands_free(&rig->commands);
    error_set(&err, "the count of held bytes has drifted");
    rig_require(rig->decider.held_bytes == 0, &err);
    lineages_free(&rig->lineages);
    grammars_free(rig->commands.grammars);
    peer_close(&rig->shim);
    policy_free(rig->config.policy);
    remove_tree(rig->workspace.state);
    arena_free(&rig->arena);
    free(rig);
}

/* Whether the broker understood it. */
static inline bool rig_take(struct rig *rig, int64_t type, const struct buffer *bytes)
{
    struct message message = {type, {buffer_span(bytes)}};
    switch (type) {
    case MESSAGE_EXEC:
        return commands_on_exec(&rig->commands, &message.payload);
    case MESSAGE_REPOSITORY:
        return commands_on_repository(&rig->commands, &message.payload);
    case MESSAGE_OUTCOME:
        return commands_on_outcome(&rig->commands, &message.payload);
    case MESSAGE_FS_ASK:
    case MESSAGE_FS_WITHDRAW:
    case MESSAGE_FS_OUTCOME:
    case MESSAGE_FS_SEEN:
        return files_on_shim(&rig->commands, &message);
    case MESSAGE_CEILING_HIT:
        return hits_on_shim(&rig->loop, &message.payload);
    default:
        return network_on_shim(rig->network, &message);
    }
}
