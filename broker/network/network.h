/* The broker's side of the network. A session that never connects starts nothing of it. */
#pragma once

#include "broker/config/config.h"
#include "broker/mcp/record.h"
#include "broker/session/decision/lineage.h"
#include "broker/session/waits.h"
#include "broker/view/view.h"

struct api;
struct nursery;

/* Before the shim is forked: checks the secrets' sources, and takes the published ports. */
struct network *network_new(const struct config *config, const struct view *view,
                            struct lineages *lineages, struct peer *shim, struct nursery *nursery,
                            struct error *err);
bool network_start(struct network *network, struct waits *waits, struct error *err) MUST_CHECK;

/* What keeps the session's secrets out of a call's record. */
struct censor network_censor(struct network *network, struct arena *arena);

/* Has a connection to the API's reserved name handed over, with the command that made it. */
typedef void inside_server(struct api *api, int socket, int64_t parent);
void network_serve_inside(struct network *network, inside_server *serve, struct api *api);

/* Returns false if the message is not the network's, or is malformed. */
bool network_on_shim(struct network *network, struct message *message);
/* Once its configuration has a new policy. */
void network_follow_policy(struct network *network);
/* Before a command is decided: takes the outcomes that the gateway has sent so far. */
void network_catch_up(struct network *network);
/* After the shim's messages: sends all that is queued, to the gateway and to the shim. */
void network_send(struct network *network);

/* Once nothing runs in the sandbox, and before the history is closed. */
void network_stop(struct network *network);
/* After the history and the terminal are closed: tells the operator what needs doing, and frees. */
void network_close(struct network *network);
