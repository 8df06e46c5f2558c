#include "broker/network/launch.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/embed.h"
#include "common/file.h"
#include "common/protocol.h"

EMBED_FILE(gateway_program, "net-gateway/program")

#ifndef MFD_EXEC
#define MFD_EXEC 0x10U
#endif

#define PROGRAM_NAME "weir-gateway"

/* Takes `fd`, and returns a copy that is not where the gateway's own will go. */
static int out_of_the_way(int fd)
{
    cleanup_fd int original = fd;
    return fcntl(original, F_DUPFD_CLOEXEC, GATEWAY_OUTCOMES_FD + 1);
}

static int open_program(struct error *err)
{
    unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
    cleanup_fd int fd = memfd_create(PROGRAM_NAME, flags | MFD_EXEC);
    if (fd < 0 && errno == EINVAL) /* before Linux 6.3, every one can be executed */
        fd = memfd_create(PROGRAM_NAME, flags);
    if (fd < 0) {
        error_set_errno(err, "cannot make an executable file in memory%s",
                        errno == EACCES ? " (vm.memfd_noexec must be below 2)" : "");
        return -1;
    }
    if (!fd_write_all(fd, gateway_program(), err))
        return -1;
    int seals = F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL;
    int sealed = fcntl(fd, F_ADD_SEALS, seals) < 0 ? -1 : out_of_the_way(take_fd(&fd));
    if (sealed < 0)
        error_set_errno(err, "cannot seal its program");
    return sealed;
}

/* Weir's environment may hold secrets. */
static bool is_passed_on(const char *entry)
{
    static const char *const kept[] = {
        "RES_OPTIONS=",  "LOCALDOMAIN=",  "ASAN_OPTIONS=", "LSAN_OPTIONS=",
        "MSAN_OPTIONS=", "TSAN_OPTIONS=", "UBSAN_OPTIONS="};
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        if (starts_with(entry, kept[i]))
            return true;
    }
    return false;
}

/* Runs in the broker's memory. Returns only if it fails, with an errno. */
static int become_gateway(int program, const int channels[2], char *const *env)
{
    static char *const argv[] = {PROGRAM_NAME, NULL};
    sigset_t none;
    sigemptyset(&none);
    struct error ignored;
    if (setsid() >= 0 && chdir("/") == 0 && release_standard_streams(0, &ignored) &&
        dup2(channels[0], GATEWAY_CHANNEL_FD) >= 0 && dup2(channels[1], GATEWAY_OUTCOMES_FD) >= 0 &&
        close_range(GATEWAY_OUTCOMES_FD + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0 &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        fexecve(program, argv, env);
    return errno;
}

/* posix_spawn cannot run a descriptor, and a fork would copy the broker's secrets. */
static pid_t spawn(int program, const int channels[2], char *const *env, struct error *err)
{
    volatile int failure = 0;
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t pid = vfork();
    if (pid == 0) {
        failure = become_gateway(program, channels, env);
        _exit(EXIT_WEIR_FAILED);
    }
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    if (pid > 0 && !failure)
        return pid;
    if (pid > 0) {
        waitpid(pid, NULL, 0);
        errno = failure;
    }
    error_set_errno(err, "cannot run its program");
    return -1;
}

static bool open_channel(int *ours, int *theirs, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        *ours = ends[0];
        *theirs = out_of_the_way(ends[1]);
    }
    return *theirs >= 0 || fail_errno(err, "cannot create its channel");
}

bool launch_gateway(pid_t *pid, int *channel, int *outcomes, struct error *err)
{
    cleanup_fd int program = open_program(err);
    cleanup_fd int first = -1;
    cleanup_fd int second = -1;
    if (program < 0 || !open_channel(channel, &first, err) || !open_channel(outcomes, &second, err))
        return false;
    cleanup_vec VEC(char *) env = {0};
    for (char **entry = environ; *entry; entry++) {
        if (is_passed_on(*entry))
            vec_push(&env, *entry);
    }
    vec_push(&env, NULL);
    *pid = spawn(program, (int[]){first, second}, env.items, err);
    return *pid > 0;
}
