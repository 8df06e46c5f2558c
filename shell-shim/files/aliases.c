#include "shell-shim/files/aliases.h"

#include <search.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "common/clock.h"
#include "common/fault.h"
#include "shell-shim/files/place.h"
#include "shell-shim/files/tree.h"

struct inode {
    uint64_t device, number; /* the key */
    uint32_t links;          /* that are accounted for */
    string_vec names;
};

static int compare_inodes(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct inode, links));
}

static void free_inode(void *item)
{
    struct inode *inode = item;
    VEC_EACH (name, &inode->names)
        free((char *)*name);
    free(inode->names.items);
    free(inode);
}

static struct inode *inode_of(struct aliases *aliases, const struct statx *file)
{
    struct inode *inode = allocate(sizeof *inode);
    *inode = (struct inode){makedev(file->stx_dev_major, file->stx_dev_minor), file->stx_ino};
    struct inode **known = tsearch(inode, &aliases->by_inode, compare_inodes);
    if (!known)
        exit_out_of_memory();
    if (*known != inode)
        free(inode);
    return *known;
}

void aliases_add(struct aliases *aliases, const struct statx *file, const char *path)
{
    if (file->stx_nlink > 1 && file_rules_mention(&aliases->plan->file_rules, FILE_WRITE, path))
        vec_push(&inode_of(aliases, file)->names, copy_string(path));
}

void aliases_count_link(struct aliases *aliases, const struct statx *file)
{
    struct inode *inode = inode_of(aliases, file);
    inode->links = (inode->links ?: 1) + 1;
}

void aliases_forget(struct aliases *aliases)
{
    tdestroy(take_pointer(&aliases->by_inode), free_inode);
    aliases->searched = (struct timespec){0};
}

struct search {
    struct aliases *aliases;
    const struct statx *wanted;
    const char *top;
    int failure;
};

static void note_file(struct search *search, int folder, const char *name, const char *path)
{
    struct statx file;
    if (!file_rules_mention(&search->aliases->plan->file_rules, FILE_WRITE, path))
        return;
    int failure = entry_status(folder, name, &file);
    if (failure && failure != ENOENT)
        search->failure = failure;
    if (failure || (file.stx_nlink < 2 && !same_inode(&file, search->wanted)))
        return;
    struct inode *inode = inode_of(search->aliases, &file);
    inode->links = file.stx_nlink;
    vec_push(&inode->names, copy_string(path));
}

/* A folder of the user's own that cannot be listed is a fault, since the sandbox may have closed
 * it. */
static bool is_out_of_reach(const struct tree_entry *folder)
{
    struct statx status;
    return faccessat(folder->folder, folder->name, R_OK | X_OK, AT_EACCESS) < 0 &&
           !entry_status(folder->folder, folder->name, &status) && status.stx_uid != getuid();
}

static bool note_entry(const struct tree_entry *entry, void *context)
{
    struct search *search = context;
    const struct file_rules *rules = &search->aliases->plan->file_rules;
    cleanup_arena struct arena arena = {0};
    const char *path = arena_printf(&arena, "%s%s", search->top, entry->below);
    if (entry->type == DT_DIR)
        return file_rules_reach_into(rules, FILE_WRITE, path) && !is_out_of_reach(entry);
    if (entry->type == DT_REG)
        note_file(search, entry->folder, entry->name, path);
    return false;
}

/* Returns an errno. */
static int search_mounts(struct aliases *aliases, const struct statx *wanted)
{
    aliases_forget(aliases);
    clock_gettime(CLOCK_REALTIME_COARSE, &aliases->searched); /* the clock of files' times */
    VEC_EACH (mount, &aliases->plan->mounts) {
        struct statx top;
        int failure = mount_is_writable(mount) ? entry_status(AT_FDCWD, mount->path, &top) : ENOENT;
        if (is_fault(failure)) {
            aliases_forget(aliases);
            return failure;
        }
        if (failure)
            continue;
        struct search search = {aliases, wanted, mount->path};
        struct tree_walk walk = {note_entry, &search};
        if (!S_ISDIR(top.stx_mode))
            note_file(&search, AT_FDCWD, mount->path, mount->path);
        else if (file_rules_reach_into(&aliases->plan->file_rules, FILE_WRITE, mount->path))
            tree_walk(&walk, AT_FDCWD, mount->path);
        if (walk.failure || search.failure) {
            aliases_forget(aliases);
            return walk.failure ?: search.failure;
        }
    }
    return 0;
}

const string_vec *aliases_of(struct aliases *aliases, const struct statx *file)
{
    /* A search passes over files with one link, and others may have been linked from outside. */
    if (inode_of(aliases, file)->links < file->stx_nlink &&
        (file->stx_nlink == 1 || time_reaches(file->stx_ctime, aliases->searched)) &&
        (errno = search_mounts(aliases, file)))
        return NULL;
    struct inode *inode = inode_of(aliases, file);
    inode->links = file->stx_nlink;
    return &inode->names;
}
