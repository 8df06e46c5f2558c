/* A conversation's state, which only this folder's files see. */
#pragma once

#include <sys/queue.h>

#include "common/text/digest.h"
#include "mcp-proxy/conversation.h"
#include "mcp-proxy/envelope.h"

enum {
    MAX_REQUESTS = 10000, /* that are outstanding, from each side */
    MAX_RESERVED_IDS = 10000,
    MAX_BATCH = 1000,
    MAX_PAUSED_CALLS = 1000, /* between rounds, or in tasks */
    MAX_INPUTS = 256,        /* that one round or task may ask for */
    MAX_LIST_PAGES = 200,
    MAX_TOOLS_ON_PAGE = 10000,
    MAX_PAGE_BYTES = 6 << 20, /* of its definitions, which go to the broker in one message */

    GRACE_SECONDS = 3,          /* for an answer that is probably not coming */
    PATIENCE_SECONDS = 60 * 60, /* for the client's response or next round, and for a reserved id */
    TASK_SECONDS = 24 * 60 * 60, /* for any news of a task */
};

/* A wait is measured from the first tick after it began, since the last one may be long past. */
struct wait {
    bool started;
    int64_t since;
};

static inline int64_t wait_seconds(struct wait *wait, int64_t now)
{
    if (!wait->started)
        *wait = (struct wait){true, now};
    return now - wait->since;
}

enum sender {
    SENT_BY_CLIENT,
    SENT_BY_SERVER,
    SENT_BY_WEIR, /* to the server, so among the client's ids */
};

enum stage {
    STAGE_QUEUED,    /* until the tools have been listed */
    STAGE_JUDGED,    /* it waits for its verdict */
    STAGE_SENT,      /* it waits for its answer */
    STAGE_CANCELLED, /* it was sent, and nobody waits, but an answer would tell the outcome */
    STAGE_REVIEWED,  /* its answer waits for a verdict */
    STAGE_RESERVED,  /* it is over, but a late answer must not be taken for another's */
};

/* One JSON-RPC request. */
struct request {
    TAILQ_ENTRY(request) link;
    enum sender sender;
    enum stage stage;
    enum method method;
    way_id way;
    int64_t parent;
    char *id;        /* as it was spelt; "null" if it is unusable, and NULL if there is none */
    char *key;       /* in the index, or NULL if it is not there */
    char *token;     /* the key of its progress token, or NULL */
    char *task;      /* the key of the task that it asks about, or NULL */
    bool modern;     /* of the stateless era */
    bool wants_task; /* so that no other result would be understood */
    bool faulty;     /* no verdict lets it pass */
    bool refused;    /* the client was sent a stand-in, to which only an error may be the answer */
    bool doubtful;   /* a line that was no message may have been its answer */
    int64_t listing; /* for a page of tools that follows on from the first: `changes` then, or 0 */
    struct wait silence;
    struct buffer held; /* itself or its answer, for the stages that wait for the broker */
    struct question *question;
    struct call *call;
    struct batch *batch;
};

/* A request that the server put in a result. */
struct input {
    unsigned char key[DIGEST_BYTES];
    unsigned char content[DIGEST_BYTES];
    int64_t action; /* or 0, if it is not running */
    bool shown;
};

/* A message that waits for the verdicts on its inputs. */
struct review {
    struct request *request; /* that it answers, or NULL */
    way_id way;
    struct buffer message;
};

/* One action, which may span several requests. */
struct call {
    TAILQ_ENTRY(call) link; /* if it is paused */
    bool paused;            /* no request owns it */
    bool finished;          /* it is kept only for the verdicts that are due */
    bool continued;         /* the server has had a round of it */
    int64_t action;         /* or 0, if it is not running */
    int64_t parent;
    unsigned char identity[DIGEST_BYTES]; /* of its method, name and arguments */
    unsigned char state[DIGEST_BYTES];    /* of the requestState that the next round must have */
    char *task;                           /* its key, or NULL */
    struct wait silence;
    VEC(struct input) inputs;
    size_t undecided;
    VEC(struct review) reviews;
    struct net_verdict refusal; /* of an input, if it has a `message`, which the call owns */
};

/* What the broker has been asked. */
struct question {
    TAILQ_ENTRY(question) link;
    enum topic {
        ABOUT_REQUEST,
        ABOUT_TOOLS,
        ABOUT_INPUT,
    } topic;
    int64_t ticket;
    struct request *request; /* NULL once it has been stopped */
    struct call *call;       /* which it owns, unless it is about an input */
    size_t input;
};

/* The answers to a batch, which go back as one. */
struct batch {
    way_id way;
    size_t waiting;
    struct buffer answers;
};

/* The arguments of one tool that are mirrored in headers. */
struct mirror {
    char *tool;
    struct buffer paths; /* for each: the header's name, a count, and that many keys */
};

struct tool_list {
    int64_t changes; /* counts from 1 */
    bool ever_seen;
    bool client_may_be_told; /* of a change: it has listed them, in an era that has no subscriptions
                              */
    bool is_current;         /* all of it has been seen since the last change */
    char *next_cursor;       /* of the last page that followed on from a first one, or NULL */
    bool is_fetching;        /* Weir itself is asking for it */
    int pages;               /* that it has asked for */
    struct buffer meta;      /* for those requests */
    VEC(struct mirror) mirrors;
};

TAILQ_HEAD(requests, request);

struct conversation {
    struct conversation_host host;
    struct conversation_settings settings;
    struct requests requests; /* in the order that they came */
    struct requests reserved;
    void *index; /* of both, by key, for tsearch */
    size_t request_counts[SENT_BY_WEIR + 1];
    size_t reserved_count;
    TAILQ_HEAD(, call) paused;
    size_t paused_count;
    TAILQ_HEAD(, question) questions;
    struct tool_list tools;
    size_t held_bytes;
    way_id last_own_way;
    int64_t parent; /* of the client's last message, and so of what the server asks */
};

/* For a loop that may free the item that it is at, and no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator
#define EACH_LINKED(item, list)                                            \
    for (__typeof__(*TAILQ_FIRST(list)) *item = TAILQ_FIRST(list), *next_; \
         item && (next_ = TAILQ_NEXT(item, link), true); item = next_)
// NOLINTEND(bugprone-macro-parentheses)
