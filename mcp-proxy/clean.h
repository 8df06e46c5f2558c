/* Cleans a message for the client, string by string: a secret or a link may be spelt with any
 * escapes, and what replaces it must leave the JSON around it whole. */
#pragma once

#include "mcp-proxy/conversation.h"
#include "mcp-proxy/json/value.h"

/* Scrubs it and, unless `link_hosts` is NULL, disarms it. Returns `message` if that changes
 * nothing, else the root of `cleaned`, which must be empty. That is absent if two keys have become
 * one. */
struct json clean_message(struct json message, const struct conversation_host *host,
                          const struct endpoints *link_hosts, struct document *cleaned);
