#include "shell-shim/exec/image.h"

#include <elf.h>
#include <linux/audit.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "shell-shim/process/inspect.h"

enum {
    WORD = sizeof(uint64_t),
    MAX_STACK_BYTES = 16 << 20,
    REFUSAL_ROOM = 4096, /* below the stack pointer */
};

/* write(2, sp - REFUSAL_ROOM, size); exit_group(EXIT_REFUSED). */
union refusal_code {
    uint64_t words[5];
    uint32_t instructions[10];
    unsigned char bytes[40];
};

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#define STACK_REGISTER rsp

static union refusal_code refusal_code(uint16_t size)
{
    /* clang-format off */
    return (union refusal_code){.bytes = {
        0xb8, SYS_write, 0, 0, 0,                       /* mov eax, SYS_write */
        0xbf, STDERR_FILENO, 0, 0, 0,                   /* mov edi, 2 */
        0x48, 0x8d, 0xb4, 0x24, 0x00, 0xf0, 0xff, 0xff, /* lea rsi, [rsp - 4096] */
        0xba, size & 0xff, size >> 8, 0, 0,             /* mov edx, size */
        0x0f, 0x05,                                     /* syscall */
        0xb8, SYS_exit_group, 0, 0, 0,                  /* mov eax, SYS_exit_group */
        0xbf, EXIT_REFUSED, 0, 0, 0,                    /* mov edi, 126 */
        0x0f, 0x05,                                     /* syscall */
    }};
    /* clang-format on */
}
#elif defined(__aarch64__)
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#define STACK_REGISTER sp
#define MOV(x, value) (0xd2800000U | (uint32_t)(value) << 5 | (x))

static union refusal_code refusal_code(uint16_t size)
{
    /* clang-format off */
    return (union refusal_code){.instructions = {
        MOV(8, SYS_write), MOV(0, STDERR_FILENO), MOV(2, size),
        0xd14007e1, /* sub x1, sp, #4096 */
        0xd4000001, /* svc #0 */
        MOV(8, SYS_exit_group), MOV(0, EXIT_REFUSED),
        0xd4000001, /* svc #0 */
    }};
    /* clang-format on */
}
#else
#error "Weir runs on x86-64 and aarch64"
#endif

static bool read_stop(pid_t pid, struct __ptrace_syscall_info *stop, struct error *err)
{
    *stop = (struct __ptrace_syscall_info){0};
    if (ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof *stop, stop) < 0)
        return fail_errno(err, "cannot read its registers");
    return stop->arch == NATIVE_ARCH || fail(err, "it is a 32-bit program");
}

/* Extends the copy to the end of the page that holds `offset`. */
static bool load_through(struct image *image, size_t offset)
{
    if (offset < image->stack.size)
        return true;
    errno = E2BIG;
    if (offset > MAX_STACK_BYTES)
        return false;
    uint64_t from = image->stack_pointer + image->stack.size;
    size_t size = roundup(image->stack_pointer + offset + 1, SMALLEST_PAGE) - from;
    if (!memory_read(image->pid, from, buffer_reserve(&image->stack, size), size))
        return false;
    buffer_resize(&image->stack, image->stack.size + size);
    return true;
}

static uint64_t word_at(const struct image *image, size_t index)
{
    uint64_t word;
    memcpy(&word, image->stack.data + index * WORD, WORD);
    return word;
}

static bool load_word(struct image *image, size_t index, uint64_t *word)
{
    if (!load_through(image, index * WORD + WORD - 1))
        return false;
    *word = word_at(image, index);
    return true;
}

/* From the stack pointer up lie argc, argv, NULL, the environment, NULL, the auxiliary vector and
 * the strings, of which the path given to exec is the last. */
static bool load_stack(struct image *image, size_t *env_count, size_t *path_offset)
{
    uint64_t word, value;
    errno = E2BIG;
    if (!load_word(image, 0, &word) || word > MAX_STACK_BYTES / WORD)
        return false;
    image->argc = word;
    size_t index = image->argc + 2;
    for (*env_count = 0; word; ++*env_count) {
        if (!load_word(image, index++, &word))
            return false;
    }
    --*env_count;

    *path_offset = SIZE_MAX;
    do {
        if (!load_word(image, index, &word) || !load_word(image, index + 1, &value))
            return false;
        index += 2;
        if (word == AT_EXECFN)
            *path_offset = value - image->stack_pointer;
    } while (word != AT_NULL);
    image->vector_bytes = index * WORD;

    for (size_t offset = *path_offset; load_through(image, offset); offset = image->stack.size) {
        if (memchr(image->stack.data + offset, '\0', image->stack.size - offset))
            return true;
    }
    return false;
}

static const char **strings_at(const struct image *image, size_t first, size_t count,
                               struct arena *arena)
{
    const char **strings = arena_new(arena, const char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        size_t offset = word_at(image, first + i) - image->stack_pointer;
        strings[i] = image->stack.data + MIN(offset, image->stack.size);
    }
    return strings;
}

bool image_read(struct image *image, pid_t pid, struct arena *arena, struct error *err)
{
    struct __ptrace_syscall_info stop;
    if (!read_stop(pid, &stop, err))
        return false;
    *image = (struct image){.pid = pid, .stack_pointer = stop.stack_pointer};
    size_t env_count, path_offset;
    if (!load_stack(image, &env_count, &path_offset))
        return fail_errno(err, "cannot read its arguments");
    /* Since Linux 5.18 an empty argument list is given an empty argv[0]. */
    if (image->argc == 0)
        return fail(err, "it has no arguments at all");
    image->argv = strings_at(image, 1, image->argc, arena);
    image->env = strings_at(image, image->argc + 2, env_count, arena);
    image->exec_path = image->stack.data + path_offset;
    return true;
}

void image_free(struct image *image)
{
    buffer_free(&image->stack);
}

const char *image_getenv(const struct image *image, const char *name)
{
    size_t length = strlen(name);
    for (const char **entry = image->env; *entry; entry++) {
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    }
    return NULL;
}

/* Writes below the stack pointer. Only ptrace's own write makes the stack grow to there. */
static bool write_below_stack(pid_t pid, uint64_t address, const void *bytes, size_t size)
{
    return ptrace(PTRACE_POKEDATA, pid, address, 0) == 0 && memory_write(pid, address, bytes, size);
}

/* Moves the vectors down, and puts the string in the room that this leaves. */
bool image_set_argument(struct image *image, size_t index, const char *value, struct error *err)
{
    size_t room = roundup(strlen(value) + 1, 2 * WORD);
    cleanup_free char *moved = allocate(image->vector_bytes + room);
    struct user_regs_struct registers;
    struct iovec set = {&registers, sizeof registers};
    if (ptrace(PTRACE_GETREGSET, image->pid, NT_PRSTATUS, &set) < 0 ||
        !memory_read(image->pid, registers.STACK_REGISTER, moved, image->vector_bytes))
        return fail_errno(err, "cannot read its stack");

    registers.STACK_REGISTER -= room;
    uint64_t address = registers.STACK_REGISTER + image->vector_bytes;
    memcpy(moved + (index + 1) * WORD, &address, WORD);
    memcpy(moved + image->vector_bytes, value, strlen(value) + 1);
    if (!write_below_stack(image->pid, registers.STACK_REGISTER, moved,
                           image->vector_bytes + room) ||
        ptrace(PTRACE_SETREGSET, image->pid, NT_PRSTATUS, &set) < 0)
        return fail_errno(err, "cannot fix the path of its program");
    image->argv[index] = value;
    return true;
}

bool image_replace_with_refusal(pid_t pid, struct span message)
{
    struct __ptrace_syscall_info stop;
    struct error ignored;
    size_t size = MIN(message.size, REFUSAL_ROOM);
    if (!read_stop(pid, &stop, &ignored) ||
        !write_below_stack(pid, stop.stack_pointer - REFUSAL_ROOM, message.data, size))
        return false;
    union refusal_code code = refusal_code(size);
    for (size_t i = 0; i < COUNT_OF(code.words); i++) {
        if (ptrace(PTRACE_POKETEXT, pid, stop.instruction_pointer + i * WORD, code.words[i]) < 0)
            return false;
    }
    return true;
}

bool image_is_refusing(pid_t pid)
{
    struct __ptrace_syscall_info stop;
    struct error ignored;
    if (!read_stop(pid, &stop, &ignored))
        return false;
    return stop.op != PTRACE_SYSCALL_INFO_ENTRY ||
           (stop.entry.nr == SYS_write && stop.entry.args[0] == STDERR_FILENO) ||
           (stop.entry.nr == SYS_exit_group && stop.entry.args[0] == EXIT_REFUSED);
}
