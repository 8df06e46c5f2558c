/* Turns what the gateway says into the input and output that rules and the history see. */
#pragma once

#include "broker/config/config.h"
#include "broker/mcp/record.h"
#include "broker/session/decision/lineage.h"
#include "common/messages/network.h"

/* What the gateway must know to inspect requests: all of its setup but the roots. */
struct gateway_setup describe_setup(const struct config *config);

/* False for what no gateway in its right mind would ask without naming a fault. */
bool request_is_sane(const struct net_request *request);

/* Sets the action's name, parent, input and fault, with credentials redacted. `request` must be in
 * its arena. */
void describe_request(struct action *action, const struct net_request *request,
                      struct lineages *lineages);

/* As a prompt shows it. */
struct value describe_body(struct span body, const struct censor *censor);

/* Absent unless it ended with a response. It lives in the action's arena. */
struct value describe_outcome(struct action *action, const struct net_outcome *outcome);
