#include "shell-shim/files/change.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/order.h"
#include "shell-shim/process/inspect.h"

/* Which of a call's arguments holds each thing, counted from 1. */
struct signature {
    int call;
    enum change_kind kind;
    char source_base, source, base, path, text, flags, mode, number;
    int implied_flags;
};

static const struct signature signatures[] = {
    {SYS_openat, CHANGE_OPEN, .base = 1, .path = 2, .flags = 3, .mode = 4},
    {SYS_unlinkat, CHANGE_REMOVE, .base = 1, .path = 2, .flags = 3},
    {SYS_renameat, CHANGE_RENAME, .source_base = 1, .source = 2, .base = 3, .path = 4},
    {SYS_renameat2, CHANGE_RENAME, .source_base = 1, .source = 2, .base = 3, .path = 4, .flags = 5},
    {SYS_linkat, CHANGE_LINK, .source_base = 1, .source = 2, .base = 3, .path = 4, .flags = 5},
    {SYS_symlinkat, CHANGE_SYMLINK, .text = 1, .base = 2, .path = 3},
    {SYS_mknodat, CHANGE_NODE, .base = 1, .path = 2, .mode = 3, .number = 4},
    {SYS_truncate, CHANGE_TRUNCATE, .path = 1, .number = 2},
    {SYS_fchmodat, CHANGE_MODE, .base = 1, .path = 2, .mode = 3},
    {SYS_fchmod, CHANGE_MODE, .base = 1, .mode = 2},
#ifdef SYS_open
    {SYS_open, CHANGE_OPEN, .path = 1, .flags = 2, .mode = 3},
    {SYS_creat, CHANGE_OPEN, .path = 1, .mode = 2, .implied_flags = O_WRONLY | O_CREAT | O_TRUNC},
    {SYS_unlink, CHANGE_REMOVE, .path = 1},
    {SYS_rmdir, CHANGE_REMOVE, .path = 1, .implied_flags = AT_REMOVEDIR},
    {SYS_rename, CHANGE_RENAME, .source = 1, .path = 2},
    {SYS_link, CHANGE_LINK, .source = 1, .path = 2},
    {SYS_symlink, CHANGE_SYMLINK, .text = 1, .path = 2},
    {SYS_mknod, CHANGE_NODE, .path = 1, .mode = 2, .number = 3},
    {SYS_chmod, CHANGE_MODE, .path = 1, .mode = 2},
#endif
};

static const struct signature *signature_of(int number)
{
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if (signatures[i].call == number)
            return &signatures[i];
    }
    return NULL;
}

static uint64_t argument(const uint64_t args[6], int position, int64_t otherwise)
{
    return position ? args[position - 1] : (uint64_t)otherwise;
}

/* This follows filter_rules.c. */
bool changes_is_notified(const struct file_rules *rules, int number, const uint64_t args[6])
{
    const struct signature *signature = signature_of(number);
    if (!signature)
        return false;
    if (signature->kind == CHANGE_RENAME)
        return file_rules_judge_changes(rules);
    int flags = argument(args, signature->flags, signature->implied_flags);
    bool may_change =
        signature->kind != CHANGE_OPEN || (flags & (O_ACCMODE | O_CREAT | O_TRUNC) &&
                                           !(flags & (O_PATH | (O_TMPFILE & ~O_DIRECTORY))));
    return may_change &&
           file_rules_name(rules, signature->kind == CHANGE_REMOVE ? FILE_DELETE : FILE_WRITE);
}

/* These return an errno. */
static int copy_path(struct change *change, uint64_t address, const char **path)
{
    enum {
        USUAL_LONGEST = 256
    };
    char text[PATH_MAX];
    for (size_t size = 0, part; size < sizeof text; size += part) {
        part = MIN(SMALLEST_PAGE - (address + size) % SMALLEST_PAGE,
                   size ? sizeof text - size : USUAL_LONGEST);
        if (!memory_read(change->call.thread, address + size, text + size, part))
            return errno;
        if (memchr(text + size, '\0', part)) {
            *path = arena_string(&change->arena, text);
            return 0;
        }
    }
    return ENAMETOOLONG;
}

int operand_take_base(pid_t thread, int fd, struct operand *operand)
{
    char entry[16] = "cwd";
    if (fd != AT_FDCWD)
        snprintf(entry, sizeof entry, "fd/%d", fd);
    operand->base = open(proc_path(thread, entry).text, O_PATH | O_CLOEXEC);
    if (operand->base < 0 && errno == EACCES && fd != AT_FDCWD) /* it is not dumpable */
        operand->base = proc_take_fd(thread, fd);
    return operand->base >= 0 ? 0 : errno == ENOENT ? EBADF : errno;
}

static int copy_operand(struct change *change, int base, int path, bool may_be_empty,
                        struct operand *operand)
{
    const struct call *call = &change->call;
    int fd = argument(call->args, base, AT_FDCWD);
    if (!path)
        return (operand->base = proc_take_fd(call->thread, fd)) < 0 ? errno : 0;
    int failure = copy_path(change, argument(call->args, path, 0), &operand->path);
    if (failure || operand->path[0] == '/')
        return failure;
    if (!operand->path[0] && !may_be_empty)
        return 0; /* it fails in its turn */
    if (!operand->path[0])
        operand->path = NULL;
    return operand_take_base(call->thread, fd, operand);
}

static bool has_valid_numbers(const struct change *change)
{
    int flags = change->flags;
    switch (change->kind) {
    case CHANGE_TRUNCATE:
        return change->number >= 0;
    case CHANGE_LINK:
        return !(flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH));
    case CHANGE_RENAME:
        return flags == RENAME_EXCHANGE || !(flags & ~(RENAME_NOREPLACE | RENAME_WHITEOUT));
    case CHANGE_REMOVE:
        return !(flags & ~AT_REMOVEDIR);
    case CHANGE_OPEN:
        return !(flags & O_CREAT && flags & O_DIRECTORY);
    default:
        return true;
    }
}

static int copy_arguments(struct change *change, const struct signature *signature)
{
    int failure = has_valid_numbers(change) ? 0 : EINVAL;
    if (!failure && signature->text)
        failure = copy_path(change, argument(change->call.args, signature->text, 0), &change->text);
    if (!failure && signature->text && !change->text[0])
        failure = ENOENT;
    if (!failure && signature->source)
        failure = copy_operand(change, signature->source_base, signature->source,
                               change->kind == CHANGE_LINK && change->flags & AT_EMPTY_PATH,
                               &change->source);
    return failure
               ?: copy_operand(change, signature->base, signature->path, false, &change->target);
}

struct change *change_from_call(const struct call *call)
{
    const struct signature *signature = signature_of(call->number);
    struct change *change = allocate(sizeof *change);
    change->call = *call;
    change->kind = signature->kind;
    change->source.base = change->target.base = -1;
    change->flags = argument(call->args, signature->flags, signature->implied_flags);
    change->mode = argument(call->args, signature->mode, 0) & (S_IFMT | ALLPERMS);
    change->number = argument(call->args, signature->number, 0);
    change->failure = copy_arguments(change, signature);
    return change;
}

static int compare_needs(const void *first, const void *second)
{
    const struct need *a = first, *b = second;
    return a->access != b->access ? (int)a->access - (int)b->access : strcmp(a->path, b->path);
}

void change_need(struct change *change, enum file_access access, const char *path)
{
    struct need *need = arena_new(&change->arena, struct need, 1);
    *need = (struct need){access, arena_string(&change->arena, path)};
    struct need **known = tsearch(need, &change->needs_by_path, compare_needs);
    if (!known || *known == need)
        vec_push(&change->needs, need);
    (known ? *known : need)->pass = change->pass;
}

void change_close(struct change *change)
{
    close_fd(&change->source.base);
    close_fd(&change->target.base);
}

void change_free(struct change *change)
{
    change_close(change);
    tree_forget(change->needs_by_path);
    free(change->needs.items);
    arena_free(&change->arena);
    free(change);
}
