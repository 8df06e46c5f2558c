/* The network's settings, and the messages between the broker and the gateway. Each reader copies
 * what it keeps into `arena`, and returns false if the payload is malformed. */
#pragma once

#include "common/address.h"
#include "common/messages/protocol.h"

/* The gateway's packets to loopback have this time to live, and `weir log ui` takes only those with
 * more. So no route or tunnel leads an agent to the page on which its requests are approved. */
enum {
    GATEWAY_LOOPBACK_TTL = 16
};

enum detection {
    DETECTED_PRIVATE_KEY = 1 << 0,
    DETECTED_TOKEN = 1 << 1,
    DETECTED_EMAIL = 1 << 2,
    DETECTED_CARD = 1 << 3,
    DETECTED_UNSCANNED = 1 << 4, /* some of the body was not looked at */
};

/* By bit number, as rules and settings spell them. Ends with NULL. */
extern const char *const detection_names[];

struct net_route {
    struct endpoint from; /* a pattern */
    struct endpoint to;   /* a literal address; port 0 keeps the port that was dialled */
};

struct mask {
    struct endpoint hosts; /* a pattern */
    unsigned kinds;        /* of enum detection */
};

/* All of a secret but its value and source. */
struct secret_rule {
    const char *name;
    const char *placeholder;
    struct endpoints hosts;
    const char *header; /* where else than in Authorization it is swapped, in lower case, or "" */
    const char *query;  /* a query parameter, or "" */
    bool aws;           /* the placeholder is a key id, and requests are signed with SigV4 */
};

enum {
    MAX_SECRETS = 64
}; /* so a uint64_t holds a set of them, by index */

/* A configured MCP server, but for how a local one is run. */
struct mcp_server {
    const char *name;
    const char *scheme; /* of its URL, or "" if it has a command. The next three are for a URL */
    struct endpoint at;
    const char *target;         /* "/path?query" */
    struct string_list headers; /* a name, its value, the next name... with placeholders in them */
    uint64_t secrets;           /* those that are swapped for it */
    int64_t timeout;            /* seconds for which a request may go without any sign of life */
};

struct network_settings {
    struct {
        struct net_route *items; /* the first that matches counts */
        size_t count;
    } routes;
    struct endpoints tunnels;
    struct endpoints private_hosts;    /* may resolve to private and loopback addresses */
    struct string_list private_ranges; /* any host may resolve to these */
    struct {
        struct mask *items;
        size_t count;
    } masks;
    struct {
        struct secret_rule *items;
        size_t count;
    } secrets;
    uint64_t own_secrets; /* those that this sandbox's own requests may carry */
    struct {
        struct mcp_server *items;
        size_t count;
    } servers;
    struct endpoints link_hosts; /* from which a viewer may load what a result points to */
    const char *http_proxy;      /* a URL, or "" */
    const char *https_proxy;     /* also for tunnels */
    struct string_list no_proxy; /* as in the variable: "*", names with all below them, ranges */
};

struct gateway_setup {
    struct network_settings network;
    struct span roots; /* PEM: all that an upstream's certificate may descend from */
    bool rules_read_detected;
    bool rules_read_body_bytes;
    bool rules_read_results;
    bool rules_ask;
};

/* NULL if there is none of that name. */
const struct mcp_server *server_named(const struct network_settings *network, const char *name);

/* Only what it says of the rules. */
void gateway_rules_put(struct buffer *out, const struct gateway_setup *setup);
void gateway_rules_read(struct reader *payload, struct gateway_setup *setup);
void gateway_setup_put(struct buffer *out, const struct gateway_setup *setup);
bool gateway_setup_read(struct reader *payload, struct gateway_setup *setup, struct arena *arena);

enum {
    UNKNOWN_LENGTH = -1
};

enum {
    MAX_SHOWN_BODY_BYTES = 16 << 10
};

/* An `http:request`, or with "" for its scheme a `net:connect`. Strings are arbitrary bytes and
 * never NULL, and credentials are still in them. */
struct net_request {
    int64_t ticket;
    int64_t parent;     /* the command that dialled, or 0 */
    const char *fault;  /* why it must be refused whatever the policy says, or "" */
    const char *server; /* the MCP server for which the gateway itself makes it, or "" */
    struct endpoint to;
    const char *scheme;
    const char *method;
    const char *path;
    const char *query;
    const char *effect;
    int64_t body_bytes; /* or UNKNOWN_LENGTH */
    struct span body;   /* for a prompt to show: all of it, or nothing */
    uint64_t secrets;   /* those that it would carry */
    struct string_list refs;
    unsigned detected;
    /* Its body was not scanned, or not measured, only because no rule read that. */
    bool skipped_scan, skipped_length;
    bool refs_unknown; /* it is a push whose commands could not be read */
    bool read_only;    /* GET or HEAD, and no upgrade: its record need not reach the disk first */
    bool mute;         /* its client will not show a refusal, so the command is told directly */
};

/* A `net:connect`, to which the rest can be added. */
struct net_request net_request_for(struct endpoint to, int64_t parent);
void net_request_put(struct buffer *out, const struct net_request *request);
bool net_request_read(struct reader *payload, struct net_request *request, struct arena *arena);

struct secret_value {
    size_t index;        /* of its rule */
    bool current;        /* if not, it has been replaced, and is only to be scrubbed */
    const char *value;   /* printable ASCII. For AWS, the secret access key */
    const char *key_id;  /* for AWS, else "" */
    const char *session; /* the AWS session token, or "" */
};

struct secret_values {
    struct secret_value *items;
    size_t count;
};

enum net_answer {
    NET_ALLOWED,
    NET_REFUSED,
    NET_FAILED, /* it was allowed, but cannot start. Its outcome is recorded already */
};

struct net_verdict {
    int64_t ticket;
    enum net_answer answer;
    int64_t action;      /* its id in the history, or 0 if it has none */
    int64_t retry_after; /* seconds until waiting alone lets it pass, or 0 */
    const char *message; /* for the agent: printable UTF-8, in lines. "" if it is allowed */
    /* If it is allowed: those that it carries, and all else known of its host's secrets. */
    struct secret_values secrets;
    struct span shown; /* see mcp.h */
};

void net_verdict_put(struct buffer *out, const struct net_verdict *verdict);
bool net_verdict_read(struct reader *payload, struct net_verdict *verdict, struct arena *arena);

/* Exactly one follows each NET_ALLOWED, before the client can have the end of the response. */
struct net_outcome {
    int64_t action;
    enum outcome outcome; /* OUTCOME_EXITED once a status has come, or a tunnel has opened */
    bool ok;
    int64_t status;
    int64_t bytes_sent; /* of bodies, or of the tunnel */
    int64_t bytes_received;
    const char *reason; /* what went wrong, or "" */
    struct span result; /* of an MCP call: a record, as mcp.h has it */
    struct span text;   /* and a record whose `text` is that of its content, a part to a line */
};

void net_outcome_put(struct buffer *out, const struct net_outcome *outcome);
bool net_outcome_read(struct reader *payload, struct net_outcome *outcome, struct arena *arena);
