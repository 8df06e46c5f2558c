/* Answers a tool's call with text for a model, cleaned as the proxy cleans a server's. */
#pragma once

#include "broker/serve/errand.h"

void result_say(struct rpc *rpc, const char *text);
void result_fail(struct rpc *rpc, const char *why);

/* Each is an errand's `finish`. */
void result_of_command(struct errand *errand, json_t *result, const char *failure);
void result_of_read(struct errand *errand, json_t *result, const char *failure);
void result_of_write(struct errand *errand, json_t *result, const char *failure);
