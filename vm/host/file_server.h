/* virtiofsd, which serves the plan's files to the guest. */
#pragma once

#include "vm/host/jail.h"

struct file_server {
    pid_t pid;
    int handover; /* brings `calls` */
    int calls; /* the listener of root's filter, or -1; readable when file_server_answer is due */
};

/* Starts virtiofsd on the jail's view. Returns the socket for the VMM. */
int file_server_start(struct file_server *server, const struct jail *jail, struct error *err);

/* Sets `calls`. This is apart so that the VMM need not wait for it. */
void file_server_await_listener(struct file_server *server);
/* Root's file server may not set a set-id bit itself: see shell-shim/sandbox/modes.h. */
void file_server_answer(const struct file_server *server);
