/* What the shim and the microVM's exec lock tell each other. The BPF programs include this too. */
#pragma once

#include <linux/types.h>

/* For a task that is stopped after its exec. */
enum token {
    TOKEN_NONE,
    TOKEN_ALLOWED,  /* the broker has allowed the program */
    TOKEN_REFUSING, /* the refusal's code is in its place, and will stop at each system call */
};

/* When the process ends, the lock sets its note to `ticket << STATUS_BITS | status`. */
struct pass {
    enum token token;
    __u32 note; /* an index, unless it is too high for one */
    __u64 ticket;
};

enum {
    EXIT_NOTES = 8192,
    STATUS_BITS = 16,
};
