/* The requests that are under way, by id, and the questions about them. */
#pragma once

#include "mcp-proxy/state.h"

/* add_id_key's spelling, on the heap, or NULL. */
char *id_key_new(struct json id);

struct request *request_new(struct conversation *conversation, enum sender sender, way_id way,
                            const struct envelope *message);
/* Makes it the one that answers with its id belong to. False if there is one already. */
bool request_claim_id(struct conversation *conversation, struct request *request, struct json id);
/* `way` is that of the request or of its answer. NULL if there is none. */
struct request *request_find(const struct conversation *conversation, enum sender sender,
                             way_id way, struct json id);
/* Whether a message that came by `way` can be about `request`. */
bool request_is_near(const struct conversation *conversation, const struct request *request,
                     way_id way);
/* For these two, its call must have been ended or handed on. */
void request_free(struct conversation *conversation, struct request *request);
void request_reserve_id(struct conversation *conversation, struct request *request);

/* Keep `held_bytes` right. */
void hold(struct conversation *conversation, struct buffer *held, struct span bytes);
void unhold(struct conversation *conversation, struct buffer *held);

/* It counts its maker among those that it waits for. */
struct batch *batch_new(way_id way);
void batch_add(struct conversation *conversation, struct batch *batch, struct span answer);
/* When the last has left, the answers are sent. Sets `*batch`, which may be NULL, to NULL. */
void batch_leave(struct conversation *conversation, struct batch **batch);

void question_new(struct conversation *conversation, struct question question);
/* Sets the `server` of `call`, and the `ticket` of both. */
void question_ask(struct conversation *conversation, struct question question,
                  struct mcp_call *call);
