/* For LD_PRELOAD. BAD_LUCK="WHAT N" says what happens at the program's Nth write or sync of a file:
 *   kill  it dies, with half of that write done
 *   once  that call fails for want of space
 *   full  it and all later ones do
 *   date  the shift that shift_date was given with an x before it takes effect
 * It then leaves the file that STRUCK names. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *luck;
static pid_t victim;
static atomic_long calls;

__attribute__((constructor)) static void start(void)
{
    luck = getenv("BAD_LUCK");
    victim = getpid();
}

static bool is(const char *what)
{
    return strncmp(luck, what, 4) == 0;
}

static bool fails(int fd, const void *bytes, size_t size, off_t offset)
{
    if (!luck || getpid() != victim)
        return false;
    long late = ++calls - strtol(luck + 4, NULL, 10);
    const char *struck = getenv("STRUCK");
    char *shift = getenv("SHIFT_SECONDS");
    if (late == 0 && struck)
        close(creat(struck, 0600));
    if (late == 0 && is("kill")) {
        syscall(SYS_pwrite64, fd, bytes, size / 2, offset);
        kill(victim, SIGKILL);
    }
    if (late == 0 && is("date") && shift)
        *shift = ' ';
    errno = ENOSPC;
    return (late == 0 && is("once")) || (late >= 0 && is("full"));
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved
ssize_t pwrite64(int fd, const void *bytes, size_t size, off_t offset)
{
    return fails(fd, bytes, size, offset) ? -1 : syscall(SYS_pwrite64, fd, bytes, size, offset);
}

int fdatasync(int fd)
{
    return fails(fd, "", 0, 0) ? -1 : (int)syscall(SYS_fdatasync, fd);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
