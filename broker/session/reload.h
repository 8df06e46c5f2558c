/* Puts new rules in force in a running session, and in the sessions of its local MCP servers. */
#pragma once

#include "broker/config/revision.h"
#include "broker/mcp/nursery.h"
#include "broker/network/network.h"
#include "broker/session/commands.h"

/* Set the first seven members. */
struct reloader {
    const struct config *first; /* as the sandbox was built from it */
    struct config *config;      /* the session's copy of that, which borrows the rules in force */
    const struct view *view;
    struct commands *commands;
    struct nursery *nursery;
    int revisions;           /* as in the session's options */
    struct network *network; /* or NULL */

    struct revision *revision; /* or NULL while the first rules are in force */
    struct peer from_nursery;
    const struct overlay *overlay; /* may be set: what keeps the session from the real files */
};

/* One attempt. Set `accepted`, and `following` to -1. */
struct reload {
    struct string_list accepted; /* the SHA-256 of each file that the owner vouches for */

    bool changed;
    int following;              /* if not -1, it ends once every server's session has followed */
    struct buffer difference;   /* after a failure: how files that are not trusted have changed */
    VEC(char *) to_be_accepted; /* and what `accepted` lacks */
};

void reload_free(struct reload *reload);

/* Reads the files again. After a failure, nothing has changed. */
bool session_reload(struct reloader *reloader, struct reload *reload, struct error *err) MUST_CHECK;

/* From now on, a server's session takes each change that the nursery sends. The server is ended if
 * one cannot be made. */
bool reloader_start(struct reloader *reloader, struct event_base *base,
                    struct error *err) MUST_CHECK;
/* After all that uses the rules, and before the loop is freed. */
void reloader_free(struct reloader *reloader);
