/* The calling end of the API, for Weir's own commands. */
#pragma once

#include "broker/api/wire.h"

/* Set `socket`, which it takes. */
struct api_client {
    int socket;
    int64_t last_id;
    struct lines incoming;
};

/* From inside a sandbox: a socket to the endpoint that has only `tool.call` and `tool.result`, or
 * -1. Outside one, this would ask the host's resolver, so check for WEIR_SESSION first. */
int api_connect_inside(struct error *err);

void client_close(struct api_client *client);
#define cleanup_client CLEANUP(client_close)

/* Takes `params`, waits until they are sent, and returns the call's id, or -1. */
int64_t client_send(struct api_client *client, const char *method, json_t *params,
                    struct error *err);
/* Reads once. Fails at the end of the stream, with EPIPE. */
bool client_fill(struct api_client *client, struct error *err) MUST_CHECK;
/* Sets the next reply or notification, or NULL if all of it has not been read. */
bool client_next(struct api_client *client, json_t **message, struct error *err) MUST_CHECK;

/* Sends a call and waits for its reply, dropping all else. That has `result` or `error`. */
json_t *client_exchange(struct api_client *client, const char *method, json_t *params,
                        struct error *err);
/* A new reference to a reply's result. Fails with the message of its error. */
json_t *client_result(json_t *reply, struct error *err);
/* Those two together. */
json_t *client_call(struct api_client *client, const char *method, json_t *params,
                    struct error *err);
