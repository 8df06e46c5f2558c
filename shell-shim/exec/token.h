/* What the shim tells the microVM's exec lock about a task that is stopped after its exec. The BPF
 * programs include this too. */
#pragma once

enum token {
    TOKEN_NONE,
    TOKEN_ALLOWED,  /* the broker has allowed the program */
    TOKEN_REFUSING, /* the refusal's code is in its place, and will stop at each system call */
};
