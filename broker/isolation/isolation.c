#include "broker/isolation/isolation.h"

#include <sched.h>
#include <sys/param.h>
#ifdef __x86_64__
#include <sys/platform/x86.h>
#endif

#include "broker/isolation/trial.h"
#include "broker/probe.h"
#include "common/file.h"
#include "common/path.h"

#define IMAGE_BESIDE_PROGRAM "vm-image"

static const char *in_state(const char *state_root, const char *name, struct arena *arena)
{
    return arena_printf(arena, "%s/vm/%s", state_root, name);
}

const char *isolation_own_image(const char *state_root, struct arena *arena)
{
    return in_state(state_root, "image", arena);
}

static const char *image_beside_program(struct arena *arena)
{
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return NULL;
    return arena_printf(arena, "%.*s" IMAGE_BESIDE_PROGRAM, SPAN_ARG(path_folder(program)));
}

static bool is_image(const char *folder, struct arena *arena)
{
    return folder && access(arena_printf(arena, "%s/" IMAGE_KERNEL, folder), R_OK) == 0 &&
           access(arena_printf(arena, "%s/" IMAGE_MODULES, folder), R_OK) == 0;
}

static const char *find_image(const char *state_root, struct arena *arena)
{
    const char *folder = isolation_own_image(state_root, arena);
    if (is_image(folder, arena))
        return folder;
    folder = image_beside_program(arena);
    return is_image(folder, arena) ? folder : NULL;
}

/* The C library has the flags already, so this makes no system call. */
static enum obstacle check_processor(enum accel accel)
{
#ifdef __x86_64__
    return accel == ACCEL_TCG || CPU_FEATURE_PRESENT(VMX) || CPU_FEATURE_PRESENT(SVM)
               ? OBSTACLE_NONE
               : OBSTACLE_PROCESSOR;
#else
    (void)accel;
    return OBSTACLE_ARCHITECTURE;
#endif
}

static bool check_device(struct error *err)
{
    cleanup_fd int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    return kvm >= 0 || fail_errno(err, "cannot open /dev/kvm");
}

/* /dev/kvm can open where no guest runs, so the processor comes first. */
static enum obstacle check_host(enum accel accel, struct error *detail)
{
    enum obstacle obstacle = check_processor(accel);
    if (obstacle != OBSTACLE_NONE)
        return obstacle;
    if (accel == ACCEL_KVM && !check_device(detail))
        return OBSTACLE_DEVICE;
    return vm_check_programs(detail) ? OBSTACLE_NONE : OBSTACLE_PROGRAMS;
}

enum obstacle isolation_check_kvm(const char *state_root, struct error *detail)
{
    cleanup_arena struct arena arena = {0};
    enum obstacle obstacle = check_host(ACCEL_KVM, detail);
    return obstacle == OBSTACLE_NONE && !find_image(state_root, &arena) ? OBSTACLE_IMAGE : obstacle;
}

/* A container sees its own cgroup as the root, in either version. A machine's root has no limit. */
static int64_t container_memory(void)
{
    static const char *const paths[] = {"/sys/fs/cgroup/memory.max",
                                        "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        char text[32] = "";
        cleanup_fd int file = open(paths[i], O_RDONLY | O_CLOEXEC);
        if (file >= 0 && read(file, text, sizeof text - 1) > 0)
            return strtoll(text, NULL, 10) ?: INT64_MAX; /* or it is "max" */
    }
    return INT64_MAX;
}

static void measure_host(struct host_facts *facts)
{
    cpu_set_t allowed;
    int64_t installed = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t granted = container_memory();
    facts->memory_bytes = MIN(installed, granted);
    facts->cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : (int)sysconf(_SC_NPROCESSORS_ONLN);
}

struct survey {
    const struct isolation_settings *settings;
    const char *state_root;
    enum trial_mode mode;
    struct arena *arena;
    struct host_facts facts;
    /* Of the default size, so that one workspace's limits cannot fail the trial for all. */
    struct machine machine;
};

static bool passes_trial(struct survey *survey)
{
    const struct machine *machine = &survey->machine;
    struct error *failure = &survey->facts.detail;
    if (machine->accel == ACCEL_TCG)
        return survey->mode != TRY_AFRESH || vm_try(machine, failure);
    struct trial trial = trial_of(in_state(survey->state_root, "trial", survey->arena),
                                  machine->image, survey->arena);
    enum trial_belief belief = survey->mode == TRY_AFRESH               ? BELIEVE_NOTHING
                               : survey->settings->kind == ISOLATION_VM ? BELIEVE_SUCCESS
                                                                        : BELIEVE_EITHER;
    return trial_passes(&trial, belief, machine, failure);
}

/* Stops at the first, so that a start without KVM or an image pays for little. */
static enum obstacle find_obstacle(struct survey *survey)
{
    enum accel accel = survey->settings->emulate ? ACCEL_TCG : ACCEL_KVM;
    enum obstacle obstacle = check_host(accel, &survey->facts.detail);
    if (obstacle != OBSTACLE_NONE)
        return obstacle;
    const char *image = find_image(survey->state_root, survey->arena);
    if (!image)
        return OBSTACLE_IMAGE;
    survey->machine = isolation_default_machine(accel, &survey->facts);
    survey->machine.image = image;
    const char *templates = in_state(survey->state_root, "templates", survey->arena);
    struct error ignored; /* without the folder, each guest boots afresh */
    if (!survey->settings->cold && make_directories(templates, 0700, &ignored))
        survey->machine.templates = templates;
    return passes_trial(survey) ? OBSTACLE_NONE : OBSTACLE_TRIAL;
}

bool isolation_choose(struct isolation *isolation, const struct isolation_settings *settings,
                      const char *state_root, enum trial_mode mode, struct arena *arena,
                      struct error *err)
{
    struct survey survey = {settings, state_root, mode, arena};
    if (!isolation_check_settings(settings, err))
        return false;
    measure_host(&survey.facts);
    if (settings->kind != ISOLATION_NAMESPACES)
        survey.facts.obstacle = find_obstacle(&survey);
    if (!isolation_decide(isolation, settings, &survey.facts, arena, err))
        return false;
    isolation->machine.image = survey.machine.image;
    isolation->machine.templates = survey.machine.templates;
    return true;
}

static bool guard_if_present(struct view *view, enum guard_kind kind, const char *path,
                             struct error *err)
{
    return !path || probe_access(path, F_OK) < 0 || view_guard(view, kind, path, NULL, err);
}

/* The state is hidden already, but these may be links out of it. */
bool isolation_guard(struct view *view, struct error *err)
{
    const char *state_root = view->workspace->state_root;
    struct arena *arena = view->arena;
    return guard_if_present(view, GUARD_READ_ONLY, image_beside_program(arena), err) &&
           guard_if_present(view, GUARD_READ_ONLY, isolation_own_image(state_root, arena), err) &&
           guard_if_present(view, GUARD_HIDE, in_state(state_root, "templates", arena), err);
}

const char *isolation_name(const struct isolation *isolation)
{
    return isolation->is_vm ? "vm" : "namespaces";
}

const char *isolation_accel(const struct isolation *isolation)
{
    if (!isolation->is_vm)
        return "";
    return isolation->machine.accel == ACCEL_KVM ? "kvm" : "tcg";
}

const char *isolation_describe(const struct isolation *isolation, struct arena *arena)
{
    const char *kind = !isolation->is_vm                       ? "namespaces"
                       : isolation->machine.accel == ACCEL_KVM ? "a microVM under KVM"
                                                               : "an emulated microVM, for "
                                                                 "development";
    return arena_printf(arena, "%s (%s)", kind, isolation->reason);
}
