/* What a project needs of the network, as `weir init` gathers it. */
#pragma once

#include "broker/init/urls.h"
#include "broker/workspace.h"
#include "common/buffer.h"

enum {
    MAX_NEEDS = 64 /* more than anyone would check */
};

enum use {
    USE_DOWNLOADS,    /* GET and HEAD, below the path if there is one */
    USE_NPM_REGISTRY, /* the same, and npm's audits */
    USE_FETCH,        /* of one git repository */
    USE_REMOTE,       /* fetches and pushes; a tunnel if it is not on the web */
};

/* Where a URL was found. Both are printable. */
struct finding {
    const char *group; /* starts the rule's id: "npm" */
    const char *place; /* ".npmrc" */
    enum {
        FROM_PROJECT,
        FROM_USER, /* so its host may have a private address */
        BUILT_IN,  /* so its path is meant as a limit */
    } source;
};

struct need {
    struct url url;
    enum use use;
    struct finding finding;
    const char *below;  /* the path that limits downloads, or "" */
    const char *server; /* the MCP server that alone needs it, or NULL */
    const char *route;  /* for a port of localhost, the host's address that it leads to, or NULL */
};

/* Set the first two, and zero the rest. */
struct needs {
    const struct workspace *workspace;
    struct arena *arena;
    VEC(struct need) list;
    string_vec variables; /* "NAME=value", for env.set */
    string_vec notes;     /* for the user; printable */
    const char *server;   /* for those that are added now */
};

void needs_free(struct needs *needs);
#define cleanup_needs CLEANUP(needs_free)

/* Returns whether the URL is now permitted. If not, a note says why and what would permit it. */
bool needs_add(struct needs *needs, const char *url, enum use use, struct finding finding);
/* Drops repeats. */
void needs_note(struct needs *needs, const char *format, ...) PRINTF_LIKE(2);

/* Each reads files, relative to the working directory, which is the workspace's root. */
void needs_find_registries(struct needs *needs);
void needs_find_remotes(struct needs *needs);
/* For one MCP server alone: an ecosystem's usual registries, and the user's mirrors of those. */
void needs_find_for_server(struct needs *needs, const char *server, const char *ecosystem,
                           string_vec *variables);

/* The rules that permit it all, or nothing. */
void needs_add_rules(const struct needs *needs, struct buffer *policy);
/* The members of weir.json that it takes, each after a comma. */
void needs_add_settings(const struct needs *needs, struct buffer *json);
/* For the terminal. */
void needs_describe(const struct needs *needs, struct buffer *out);
