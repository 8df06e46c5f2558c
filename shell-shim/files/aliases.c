#include "shell-shim/files/aliases.h"

#include <search.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "shell-shim/files/place.h"
#include "shell-shim/files/tree.h"

struct inode {
    uint64_t device, number; /* the key */
    uint32_t links;          /* as last seen */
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
        _exit(EXIT_WEIR_FAILED);
    if (*known != inode)
        free(inode);
    return *known;
}

void aliases_add(struct aliases *aliases, const struct statx *file, const char *path)
{
    if (!aliases->searched.tv_sec || file->stx_nlink < 2)
        return;
    struct inode *inode = inode_of(aliases, file);
    inode->links = file->stx_nlink;
    if (file_rules_mention(&aliases->plan->file_rules, FILE_WRITE, path))
        vec_push(&inode->names, copy_string(path));
}

void aliases_forget(struct aliases *aliases)
{
    tdestroy(take_pointer(&aliases->by_inode), free_inode);
    aliases->searched = (struct timespec){0};
}

struct search {
    struct aliases *aliases;
    const char *top;
};

static bool note_entry(const struct tree_entry *entry, void *context)
{
    const struct search *search = context;
    const struct file_rules *rules = &search->aliases->plan->file_rules;
    cleanup_arena struct arena arena = {0};
    const char *path = arena_printf(&arena, "%s%s", search->top, entry->below);
    if (entry->type == DT_DIR)
        return file_rules_reach_into(rules, FILE_WRITE, path);
    struct statx file;
    if (entry->type == DT_REG && file_rules_mention(rules, FILE_WRITE, path) &&
        entry_status(entry->folder, entry->name, &file) == 0)
        aliases_add(search->aliases, &file, path);
    return false;
}

static void search_mounts(struct aliases *aliases)
{
    aliases_forget(aliases);
    clock_gettime(CLOCK_REALTIME_COARSE, &aliases->searched); /* the clock of files' times */
    VEC_EACH (mount, &aliases->plan->mounts) {
        struct statx top;
        if (!mount_is_writable(mount) || entry_status(AT_FDCWD, mount->path, &top))
            continue;
        struct tree_walk walk = {note_entry, &(struct search){aliases, mount->path}};
        if (!S_ISDIR(top.stx_mode))
            aliases_add(aliases, &top, mount->path);
        else if (file_rules_reach_into(&aliases->plan->file_rules, FILE_WRITE, mount->path))
            tree_walk(&walk, AT_FDCWD, mount->path);
    }
}

const string_vec *aliases_of(struct aliases *aliases, const struct statx *file)
{
    /* Links that are not accounted for may have been made from outside. */
    if (time_reaches(file->stx_ctime, aliases->searched) &&
        inode_of(aliases, file)->links < file->stx_nlink)
        search_mounts(aliases);
    struct inode *inode = inode_of(aliases, file);
    inode->links = file->stx_nlink;
    return &inode->names;
}
