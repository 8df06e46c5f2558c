#include "broker/isolation/decide.h"

#include <sys/param.h>

#define MIB (INT64_C(1) << 20)
#define GIB (INT64_C(1) << 30)
#define MIN_VM_MEMORY_BYTES (256 * MIB)
#define DEFAULT_DISK_BYTES (100 * GIB)
#define ENABLE_VIRTUALISATION "turn it on in the firmware, or in the hypervisor around this machine"

enum {
    MOST_DEFAULT_CPUS = 8,
    LEAST_DEFAULT_PROCESSES = 4096,
    DEFAULT_PROCESSES_PER_CPU = 256,
};

struct explanation {
    const char *cause;
    const char *remedy; /* or NULL */
};

static struct explanation explain(const struct host_facts *facts, struct arena *arena)
{
    const char *detail = facts->detail.message;
    switch (facts->obstacle) {
    case OBSTACLE_ARCHITECTURE:
        return (struct explanation){"the microVM needs an x86-64 processor"};
    case OBSTACLE_PROCESSOR:
        return (struct explanation){"this processor offers no virtualisation for KVM",
                                    ENABLE_VIRTUALISATION};
    case OBSTACLE_DEVICE:
        return (struct explanation){arena_string(arena, detail),
                                    facts->detail.code == EACCES
                                        ? "join the group kvm, and log in again"
                                        : "load kvm_intel or kvm_amd, or give the container the "
                                          "device"};
    case OBSTACLE_PROGRAMS:
        return (struct explanation){arena_string(arena, detail)};
    case OBSTACLE_IMAGE:
        return (struct explanation){"there is no guest image; `weir vm setup` builds one"};
    case OBSTACLE_TRIAL:
        return (struct explanation){arena_printf(arena, "a trial boot failed: %s", detail)};
    case OBSTACLE_NONE:
        break;
    }
    return (struct explanation){"KVM works and the guest image is there"};
}

bool isolation_check_settings(const struct isolation_settings *settings, struct error *err)
{
    return !settings->emulate || settings->kind == ISOLATION_VM ||
           fail(err, "emulation (--accel tcg, or \"accel\" in \"vm\") runs only in a microVM that "
                     "is asked for by name; add --isolation vm, or leave it out");
}

struct machine isolation_default_machine(enum accel accel, const struct host_facts *facts)
{
    if (accel == ACCEL_TCG)
        return (struct machine){accel, GIB, 1};
    int64_t half = facts->memory_bytes / 2 / MIB * MIB;
    return (struct machine){accel, MAX(MIN(half, 4 * GIB), MIN_VM_MEMORY_BYTES),
                            MAX(MIN(facts->cpus, MOST_DEFAULT_CPUS), 1)};
}

static bool refuse_vm(enum obstacle obstacle, struct explanation why, struct error *err)
{
    error_set(err, "cannot use a microVM: %s", why.cause);
    if (why.remedy)
        error_append(err, "; %s", why.remedy);
    if (obstacle == OBSTACLE_ARCHITECTURE)
        error_append(err, "; use --isolation namespaces");
    if (obstacle == OBSTACLE_PROCESSOR || obstacle == OBSTACLE_DEVICE)
        error_append(err, ".\nWithout KVM, use --isolation namespaces, or add --accel tcg to "
                          "emulate the microVM for development");
    return false;
}

/* Whoever allows a session little disk does not mean it to have much more through its log. */
int64_t isolation_log_limit(const struct ceilings *limits)
{
    if (limits->asked[CEILING_LOG])
        return limits->most[CEILING_LOG];
    int64_t disk = limits->most[CEILING_DISK] ?: DEFAULT_DISK_BYTES;
    return MIN(MAX(disk, 16 * MIB), 4 * GIB);
}

static struct ceilings with_defaults(struct ceilings limits, const struct host_facts *facts)
{
    const int64_t defaults[CEILING_COUNT] = {
        [CEILING_MEMORY] = facts->memory_bytes / 4 * 3 / MIB * MIB,
        [CEILING_PROCESSES] = MAX(LEAST_DEFAULT_PROCESSES, DEFAULT_PROCESSES_PER_CPU * facts->cpus),
        [CEILING_DISK] = DEFAULT_DISK_BYTES,
        [CEILING_LOG] = isolation_log_limit(&limits),
    };
    for (enum ceiling ceiling = 0; ceiling < CEILING_COUNT; ceiling++) {
        if (!limits.asked[ceiling])
            limits.most[ceiling] = defaults[ceiling];
        else if (!limits.most[ceiling])
            limits.asked[ceiling] = false;
    }
    return limits;
}

/* A guest touches 1/64 of its memory to boot, so none is larger than the host. */
static bool size_machine(struct isolation *isolation, const struct ceilings *limits,
                         const struct host_facts *facts, struct error *err)
{
    struct machine *machine = &isolation->machine;
    int64_t all_memory = MAX(facts->memory_bytes, MIN_VM_MEMORY_BYTES);
    if (limits->asked[CEILING_MEMORY])
        machine->memory_bytes =
            MIN(limits->most[CEILING_MEMORY] ?: all_memory, all_memory) / MIB * MIB;
    if (limits->asked[CEILING_CPUS])
        machine->cpus = (int)MIN(limits->most[CEILING_CPUS] ?: facts->cpus, MAX_CPUS);
    isolation->ceilings.most[CEILING_MEMORY] = machine->memory_bytes;
    isolation->ceilings.most[CEILING_CPUS] = machine->cpus;
    return machine->memory_bytes >= MIN_VM_MEMORY_BYTES ||
           fail(err, "a microVM needs a \"limits.memory\" of at least \"256M\"; raise it, or use "
                     "--isolation namespaces");
}

bool isolation_decide(struct isolation *isolation, const struct isolation_settings *settings,
                      const struct host_facts *facts, struct arena *arena, struct error *err)
{
    *isolation = (struct isolation){.ceilings = with_defaults(settings->limits, facts),
                                    .reason = "asked for by name"};
    if (settings->kind == ISOLATION_NAMESPACES)
        return true;
    struct explanation why = explain(facts, arena);
    if (settings->kind == ISOLATION_AUTO) {
        isolation->reason = why.cause;
        isolation->remedy = why.remedy;
    }
    if (facts->obstacle != OBSTACLE_NONE)
        return settings->kind != ISOLATION_VM || refuse_vm(facts->obstacle, why, err);
    isolation->is_vm = true;
    isolation->machine =
        isolation_default_machine(settings->emulate ? ACCEL_TCG : ACCEL_KVM, facts);
    return size_machine(isolation, &settings->limits, facts, err);
}
