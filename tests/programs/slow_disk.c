/* For LD_PRELOAD. The file that DISK_STATE names, if it exists, says what becomes of an fdatasync
 * off the main thread: "stalled" waits, "failing" fails, and anything else has a + appended. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's is reserved
int fdatasync(int fd)
{
    const char *path = getenv("DISK_STATE");
    int file = path && gettid() != getpid() ? open(path, O_RDWR | O_APPEND | O_CLOEXEC) : -1;
    if (file < 0)
        return (int)syscall(SYS_fdatasync, fd);
    char state[8] = "";
    while (pread(file, state, sizeof state - 1, 0) <= 0 || strcmp(state, "stalled") == 0)
        usleep(1000);
    int healthy = strcmp(state, "failing") != 0 && write(file, "+", 1) == 1;
    close(file);
    errno = EIO;
    return healthy ? (int)syscall(SYS_fdatasync, fd) : -1;
}
