/* Calls that the server carries on with as tasks: those of 2025-11-25, whose result is fetched with
 * tasks/result, and those of the extension, whose status holds it. Each function takes a clean
 * message, sends it on, and frees the request that it answers. */
#pragma once

#include "mcp-proxy/state.h"

/* False, having done nothing, unless the answer is a new task. Else it takes over `call`. */
bool task_start(struct conversation *conversation, struct call *call, struct request *request,
                const struct envelope *answer);
void task_take_answer(struct conversation *conversation, struct request *request,
                      const struct envelope *answer);
void task_take_notification(struct conversation *conversation, way_id way,
                            const struct envelope *message);

/* Only notes the responses in a tasks/update. */
void task_note_update(struct conversation *conversation, const struct request *request,
                      struct json params);
