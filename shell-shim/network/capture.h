/* A TCP connection to anything outside the sandbox is made to the shim's listener instead, and the
 * other end goes to the broker with what was dialled. One that gets past this finds no route. */
#pragma once

#include "common/messages/protocol.h"
#include "shell-shim/network/address_book.h"
#include "shell-shim/network/loopback.h"
#include "shell-shim/plan.h"
#include "shell-shim/process/notify.h"

struct capture {
    const struct address_book *book;
    int listener;
    bool used;
    bool starved;                     /* accept has failed for want of descriptors or memory */
    VEC(struct pending_dial) dialled; /* but not yet accepted; oldest first */
};

/* Needs CAP_NET_BIND_SERVICE. */
bool capture_open(struct capture *capture, const struct address_book *book,
                  struct error *err) MUST_CHECK;

enum {
    CAPTURE_UNFINISHED = -1
};
/* Takes a call of connect, with copies of its socket and address. Returns its answer, or
 * CAPTURE_UNFINISHED if the socket is yet to be connected to `address`, which may have changed. */
int capture_connect(struct capture *capture, const struct plan *plan, const struct call *call,
                    int socket, union inet_address *address, socklen_t size);

/* The descriptor to wait on, or -1. */
int capture_fd(const struct capture *capture);
/* When that is readable, and now and then while `starved`. Queues MESSAGE_CONNECTED. */
void capture_accept(struct capture *capture, struct channel *broker);
