#include "broker/config/keys/isolation.h"
#include "broker/isolation/decide.h"
#include "tests/unit/check.h"

#define MIB (INT64_C(1) << 20)
#define GIB (INT64_C(1) << 30)

static const struct host_facts capable = {.memory_bytes = 6 * GIB, .cpus = 4};

static const struct {
    struct host_facts facts;
    const char *cause;
    const char *remedy;
} obstacles[] = {
    {{OBSTACLE_ARCHITECTURE}, "x86-64", "--isolation namespaces"},
    {{OBSTACLE_PROCESSOR}, "no virtualisation", "firmware"},
    {{OBSTACLE_DEVICE, {EACCES, "denied"}}, "denied", "group kvm"},
    {{OBSTACLE_DEVICE, {ENOENT, "missing"}}, "missing", "kvm_intel"},
    {{OBSTACLE_PROGRAMS, {0, "no QEMU; install it"}}, "no QEMU", "install it"},
    {{OBSTACLE_IMAGE}, "no guest image", "`weir vm setup`"},
    {{OBSTACLE_TRIAL, {0, "timed out"}}, "a trial boot failed", "timed out"},
};

static struct arena arena;

static struct isolation decide(struct isolation_settings settings, const struct host_facts *facts)
{
    struct isolation isolation;
    struct error err;
    CHECK_OK(isolation_check_settings(&settings, &err) &&
                 isolation_decide(&isolation, &settings, facts, &arena, &err),
             err);
    return isolation;
}

static const char *refusal(struct isolation_settings settings, const struct host_facts *facts)
{
    struct isolation isolation;
    struct error err;
    CHECK(!isolation_check_settings(&settings, &err) ||
          !isolation_decide(&isolation, &settings, facts, &arena, &err));
    return arena_string(&arena, err.message);
}

TEST(a_capable_machine_gives_a_microvm_unless_namespaces_are_named)
{
    struct isolation chosen = decide((struct isolation_settings){ISOLATION_AUTO}, &capable);
    CHECK(chosen.is_vm && chosen.machine.accel == ACCEL_KVM && !chosen.remedy);
    CHECK_CONTAINS(chosen.reason, "KVM works");
    chosen = decide((struct isolation_settings){ISOLATION_VM}, &capable);
    CHECK(chosen.is_vm && chosen.machine.accel == ACCEL_KVM);
    CHECK_STRING(chosen.reason, "asked for by name");
    chosen = decide((struct isolation_settings){ISOLATION_NAMESPACES}, &capable);
    CHECK(!chosen.is_vm);
    CHECK_STRING(chosen.reason, "asked for by name");
}

TEST(auto_falls_back_and_vm_never_does)
{
    for (size_t i = 0; i < COUNT_OF(obstacles); i++) {
        const struct host_facts *facts = &obstacles[i].facts;
        struct isolation chosen = decide((struct isolation_settings){ISOLATION_AUTO}, facts);
        CHECK(!chosen.is_vm);
        CHECK_CONTAINS(chosen.reason, obstacles[i].cause);
        for (int emulate = 0; emulate < 2; emulate++) {
            const char *message =
                refusal((struct isolation_settings){ISOLATION_VM, emulate}, facts);
            CHECK_CONTAINS(message, obstacles[i].cause);
            CHECK_CONTAINS(message, obstacles[i].remedy);
        }
    }
}

TEST(emulation_needs_vm_by_name)
{
    CHECK_CONTAINS(refusal((struct isolation_settings){ISOLATION_AUTO, true}, &capable),
                   "add --isolation vm");
    CHECK_CONTAINS(refusal((struct isolation_settings){ISOLATION_NAMESPACES, true}, &capable),
                   "add --isolation vm");
    struct machine machine =
        decide((struct isolation_settings){ISOLATION_VM, true}, &capable).machine;
    CHECK(machine.accel == ACCEL_TCG && machine.memory_bytes == GIB && machine.cpus == 1);
}

TEST(the_default_size_follows_the_host_within_bounds)
{
    static const struct {
        int64_t host_memory, memory;
        int host_cpus, cpus;
    } sizes[] = {
        {6 * GIB + 12345, 3 * GIB, 4, 4},
        {64 * GIB, 4 * GIB, 96, 8},
        {300 * MIB, 256 * MIB, 1, 1},
        {-1, 256 * MIB, -1, 1},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct host_facts facts = {.memory_bytes = sizes[i].host_memory, sizes[i].host_cpus};
        struct machine machine = decide((struct isolation_settings){0}, &facts).machine;
        CHECK_INT(machine.memory_bytes, sizes[i].memory);
        CHECK_INT(machine.cpus, sizes[i].cpus);
    }
}

static struct isolation_settings limited(enum ceiling ceiling, int64_t most)
{
    struct isolation_settings settings = {0};
    settings.limits.most[ceiling] = most;
    settings.limits.asked[ceiling] = true;
    return settings;
}

TEST(limits_size_a_microvm)
{
    struct machine machine = decide(limited(CEILING_MEMORY, 5 * GIB), &capable).machine;
    CHECK(machine.memory_bytes == 5 * GIB && machine.cpus == 4);
    machine = decide(limited(CEILING_MEMORY, 1024 * GIB), &capable).machine;
    CHECK_INT(machine.memory_bytes, capable.memory_bytes);
    CHECK_INT(decide(limited(CEILING_MEMORY, 0), &capable).machine.memory_bytes, 6 * GIB);
    machine = decide(limited(CEILING_CPUS, 12), &capable).machine;
    CHECK(machine.memory_bytes == 3 * GIB && machine.cpus == 12);
    CHECK_INT(decide(limited(CEILING_CPUS, 100), &capable).machine.cpus, MAX_CPUS);
    CHECK_CONTAINS(refusal(limited(CEILING_MEMORY, 255 * MIB), &capable), "\"limits.memory\"");
}

TEST(limits_that_are_not_set_go_by_the_host)
{
    struct host_facts facts = {OBSTACLE_IMAGE, .memory_bytes = 8 * GIB, .cpus = 64};
    struct ceilings ceilings = decide(limited(CEILING_CPUS, 2), &facts).ceilings;
    CHECK_INT(ceilings.most[CEILING_MEMORY], 6 * GIB);
    CHECK_INT(ceilings.most[CEILING_PROCESSES], 16384);
    CHECK(ceilings.asked[CEILING_CPUS] && !ceilings.asked[CEILING_MEMORY]);
    ceilings = decide(limited(CEILING_MEMORY, 0), &facts).ceilings;
    CHECK(!ceilings.most[CEILING_MEMORY] && !ceilings.asked[CEILING_MEMORY]);
}

static struct isolation_settings flagged(struct isolation_settings file, struct config_flags flags)
{
    struct error err;
    CHECK_OK(isolation_apply_flags(&file, &flags, &err), err);
    return file;
}

TEST(flags_override_the_file)
{
    const struct isolation_settings emulated = {ISOLATION_VM, true};
    CHECK(flagged(emulated, (struct config_flags){.isolation = "vm"}).emulate);
    CHECK(!flagged(emulated, (struct config_flags){.accel = "kvm"}).emulate);
    CHECK(!flagged(emulated, (struct config_flags){.isolation = "auto"}).emulate);
    CHECK(flagged(emulated, (struct config_flags){.isolation = "auto", .accel = "tcg"}).emulate);
    CHECK(flagged(emulated, (struct config_flags){.cold = true}).cold);
    struct isolation_settings both = flagged((struct isolation_settings){.emulate = true},
                                             (struct config_flags){.isolation = "vm"});
    CHECK(both.kind == ISOLATION_VM && both.emulate);
}
