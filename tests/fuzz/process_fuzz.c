/* What is read of a process: any bytes as each of its files in /proc, as its memory, and as the
 * first line of its script. The first byte picks the reader. This is the only process that it sees.
 */
#include <elf.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "broker/audit/ui/door.h"
#include "broker/limits/delegation.h"
#include "broker/limits/unlinked.h"
#include "shell-shim/exec/identify.h"
#include "shell-shim/files/holdings.h"
#include "shell-shim/limits/footprint.h"
#include "shell-shim/process/attempt.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/process/procfs.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/served.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__typeof__(fopen) __real_fopen, __wrap_fopen;
__typeof__(opendir) __real_opendir, __wrap_opendir;
__typeof__(memory_read) __wrap_memory_read;
long __wrap_ptrace(int request, pid_t pid, size_t size, struct __ptrace_syscall_info *stop);

#define CONNECTION " 0100007F:0001 01 "

enum {
    STACK = 1 << 20,
#ifdef __x86_64__
    ARCH = EM_X86_64 | 0xC0000000,
#else
    ARCH = EM_AARCH64 | 0xC0000000,
#endif
};

/* clang-format off */
static const char *const phrases[] = {
    "\nRssAnon:\t", "\nRssShmem:\t", "\nVmPTE:\t", "\nVmSwap:\t", "\nPPid:\t", "\nShdPnd:\t",
    "\nSigPnd:\t", "\nPss_Anon:\t", "\nPss_Shmem:\t1", "\nPss:\t", "\n1000-2000 ", "rw-s ", "0 ",
    "00:01 ", "7 ", "/dev/zero", "/memfd:a", " (deleted)\n", "99999999999", "-", ") ", "\n7 1 8:2 ",
    "0 0 0 0 0 0 0 0 0 0 ", "\n0::/", " 00000000:0000", CONNECTION, "script", "\n",
};
/* clang-format on */

FILE *__wrap_fopen(const char *path, const char *mode)
{
    return starts_with(path, "/proc/") ? fmemopen((void *)served.data, served.size, "r")
                                       : __real_fopen(path, mode);
}

DIR *__wrap_opendir(const char *path)
{
    return __real_opendir(string_equal(path, "/proc") ? scratch_folder() : path);
}

/* Zeroes follow what is served, up to the end of its page. */
bool __wrap_memory_read(pid_t pid, uint64_t address, void *bytes, size_t size)
{
    (void)pid;
    uint64_t offset = address - STACK, end = (served.size / SMALLEST_PAGE + 1) * SMALLEST_PAGE;
    errno = EFAULT;
    if (offset > end || size > end - offset)
        return false;
    for (size_t i = 0; i < size; i++)
        ((char *)bytes)[i] = offset + i < served.size ? served.data[offset + i] : 0;
    return true;
}

long __wrap_ptrace(int request, pid_t pid, size_t size, struct __ptrace_syscall_info *stop)
{
    (void)pid;
    require(request == PTRACE_GET_SYSCALL_INFO && size == sizeof *stop);
    *stop = (struct __ptrace_syscall_info){.arch = ARCH, .stack_pointer = STACK};
    return 0;
}

static void read_status(struct arena *arena)
{
    has_fatal_signal_pending(getpid());
    const char *text = arena_span(arena, served);
    const char *field = proc_stat_field(text, 52);
    require(!field || (field > strrchr(text, ')') && field <= text + served.size));
    mountinfo_device(text, 7);
    delegation_find(arena);
}

static void read_footprint(struct arena *arena)
{
    (void)arena;
    struct footprint footprint = {0};
    require(footprint_estimate(&footprint, &(pid_vec){&(pid_t){getpid()}, 1}, INT64_MAX) >= 0);
    require(footprint_measure(&footprint) >= 0);
    free(footprint.holders.items);
}

static void read_mappings(struct arena *arena)
{
    (void)arena;
    struct holdings holdings = {0};
    require(!holdings_include(&holdings, &(struct stat){0}));
    holdings_free(&holdings);
    struct unlinked_files found = {0};
    unlinked_find(getpid(), STATX_BASIC_STATS, &found);
    free(found.all.items);
    free(found.overlay_devices.items);
}

static void read_connections(struct arena *arena)
{
    (void)arena;
    int ends[2];
    struct door door;
    struct error err;
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && door_make(&door, 1, &err));
    door_offer_ticket(&door);
    if (door_take_ticket(&door, door.ticket, ends[0], &err))
        require(memmem(served.data, served.size, CONNECTION, strlen(CONNECTION)));
    close(ends[0]);
    close(ends[1]);
}

/* Without a slash, it can name no file outside the scratch folder. */
static void read_script(struct arena *arena)
{
    char *text = arena_printf(arena, "#!%s", arena_span(arena, served));
    for (char *slash; (slash = strchr(text, '/'));)
        *slash = '_';
    struct exec_request request = {
        .cwd = scratch_folder(), .argv = (const char *[]){"a", NULL}, .argc = 1};
    const char *path = arena_printf(arena, "%s/a", request.cwd);
    struct error err;
    require(file_write(AT_FDCWD, path, O_CREAT | O_TRUNC, 0700, span_of(text), &err));
    if (!identify_imagined(&(struct plan){0}, path, &request, arena))
        return;
    for (size_t i = 0; i < request.interpreter.word_count; i++)
        require(*request.interpreter.words[i] && !strchr(request.interpreter.words[i], '\n'));
}

static void require_on_stack(const struct image *image, const char *text)
{
    require(text >= image->stack.data &&
            text + strlen(text) <= image->stack.data + image->stack.size);
}

/* Each byte is a word: a small number, an address on the stack, or letters. */
static void read_memory(struct span input, struct arena *arena)
{
    cleanup_buffer struct buffer stack = {0};
    while (input.size) {
        uint8_t byte = next_byte(&input);
        buffer_put_int(&stack, byte < 96    ? (byte % 4 == 3 ? AT_EXECFN : byte % 4)
                               : byte < 224 ? STACK + (byte - 96) * 4
                                            : (int64_t)(UINT64_MAX / 0xFF * byte));
    }
    served = buffer_span(&stack);

    const struct call call = {.number = SYS_execve, .args = {STACK, STACK}};
    const char **argv;
    size_t argc;
    attempt_arguments(&call, &argv, &argc, arena);
    require(argc > 0 && argv[argc - 1] && strlen(attempt_path(&call, arena)) <= PATH_MAX);

    cleanup_image struct image image = {0};
    struct error err;
    if (!image_read(&image, 0, arena, &err))
        return;
    require_on_stack(&image, image.exec_path);
    for (size_t i = 0; i < image.argc; i++)
        require_on_stack(&image, image.argv[i]);
    for (const char **entry = image.env; *entry; entry++)
        require_on_stack(&image, *entry);
}

static void make_files(struct arena *arena)
{
    const char *folder = scratch_folder();
    struct error err;
    require(mkdir(arena_printf(arena, "%s/%d", folder, getpid()), 0700) == 0 &&
            file_write(AT_FDCWD, arena_printf(arena, "%s/script", folder), O_CREAT, 0700, SPAN(""),
                       &err));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const readers[])(struct arena *) = {read_status, read_footprint, read_mappings,
                                                      read_connections, read_script};
    static bool has_files;
    cleanup_arena struct arena arena = {0};
    if (!has_files)
        make_files(&arena);
    has_files = true;
    struct span input = {(const char *)data, size};
    size_t choice = next_byte(&input) % (COUNT_OF(readers) + 1);
    cleanup_buffer struct buffer text = {0};
    add_phrases(&text, input, phrases, COUNT_OF(phrases));
    served = buffer_span(&text);
    if (choice < COUNT_OF(readers))
        readers[choice](&arena);
    else
        read_memory(input, &arena);
    served = SPAN("");
    return 0;
}
