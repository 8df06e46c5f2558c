/* The server's list of tools: the broker sees each page before the client does, and the whole list
 * before it decides a call. */
#pragma once

#include "mcp-proxy/state.h"

/* Whether a call has been queued until the tools are listed, which this may start. */
bool tools_queue_call(struct conversation *conversation, struct request *request,
                      const struct envelope *message);
/* For a tools/list that is being sent. */
void tools_note_request(struct conversation *conversation, struct request *request,
                        struct json params);
void tools_note_change(struct conversation *conversation);

/* Takes the answer to a tools/list, as it came. Returns why it cannot be used, or else NULL, and
 * frees the request when it is done with. */
const char *tools_take_page(struct conversation *conversation, struct request *request,
                            struct json answer);
void tools_take_verdict(struct conversation *conversation, struct request *request,
                        const struct net_verdict *verdict);
/* Weir's own request has failed or finished, so the calls go on. */
void tools_stop_fetching(struct conversation *conversation);
void tools_free(struct tool_list *tools);
