/* The keys of weir.json. Pure: it reads no files. */
#pragma once

#include "broker/config/config.h"
#include "broker/config/json.h"

#define SETTINGS_FILE "weir.json"
#define POLICY_FILE "policy.dw" /* as `weir init` names it */

enum {
    SETTINGS_MAX_BYTES = 1 << 20
};

/* Spelled as in `struct config`. A list that the file leaves out has NULL for its items. */
struct settings {
    const char *history;
    const char *image;
    struct string_list policy;
    struct string_list grammars;
    struct string_list env_pass;
    struct string_list env_set;
    struct string_list files_read;
    struct string_list files_write;
    struct string_list files_hide;
    struct string_list files_sockets;
    struct isolation_settings isolation;
    unsigned agents;
    int64_t approval_timeout;

    struct network_settings network; /* without the proxies */
    struct secret_source *secret_sources;
    uint64_t secrets_with_agent_key;
    struct server_launch *launches;
    struct port_list publish;
    struct string_list ca;
    const char *proxy; /* NULL if the file leaves it out */

    bool unquotable; /* after a failure: the file may hold a credential, so show none of it */
};

/* What relative paths and "~" start from. */
struct path_bases {
    const char *folder;
    const char *home;
};

/* Makes `file` unquoted if it holds a password. */
bool settings_parse(struct settings *settings, struct json_file *file, struct path_bases bases,
                    struct arena *arena, struct error *err) MUST_CHECK;

const char *settings_expand_path(struct path_bases bases, const char *path, struct arena *arena);
