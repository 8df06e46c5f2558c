/* Which isolation a session gets, and why. Pure: isolation.c gathers the facts. */
#pragma once

#include "broker/config/config.h"
#include "vm/vm.h"

/* The first thing that keeps a microVM from running, in the order in which they are checked. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_ARCHITECTURE,
    OBSTACLE_PROCESSOR, /* has neither vmx nor svm */
    OBSTACLE_DEVICE,    /* /dev/kvm does not open */
    OBSTACLE_PROGRAMS,
    OBSTACLE_IMAGE,
    OBSTACLE_TRIAL,
};

struct host_facts {
    enum obstacle obstacle;
    struct error detail; /* of the device, the programs or the trial */
    int64_t memory_bytes;
    int cpus;
};

struct isolation {
    bool is_vm;
    struct machine machine;   /* if it is one */
    struct ceilings ceilings; /* with the defaults */
    const char *reason;
    const char *remedy; /* for `auto`: what would get it a microVM, or NULL */
};

/* Fails on settings that contradict each other. Facts are gathered only for those that pass. */
bool isolation_check_settings(const struct isolation_settings *settings,
                              struct error *err) MUST_CHECK;

/* Sets all but the machine's folders. */
bool isolation_decide(struct isolation *isolation, const struct isolation_settings *settings,
                      const struct host_facts *facts, struct arena *arena,
                      struct error *err) MUST_CHECK;

/* `limits.log` or its default, which a session has even without a sandbox. */
int64_t isolation_log_limit(const struct ceilings *limits);

/* Without its folders. */
struct machine isolation_default_machine(enum accel accel, const struct host_facts *facts);
