#include "shell-shim/files/pass.h"

#include <stdio.h>

#include "common/path.h"

bool pass_opens_to_write(const struct pass *pass)
{
    int flags = pass->change->flags;
    return pass->target.missing ||
           (place_is(&pass->target, S_IFREG) && flags & (O_ACCMODE | O_TRUNC));
}

bool pass_renames_in_vain(const struct pass *pass)
{
    const struct place *source = &pass->source, *target = &pass->target;
    return !source->missing && !target->missing && !place_is(source, S_IFDIR) &&
           same_inode(&source->status, &target->status);
}

static int find_to_open(struct pass *pass)
{
    struct place *target = &pass->target;
    int flags = pass->change->flags;
    bool creates = flags & O_CREAT, must_create = creates && flags & O_EXCL;
    const char *path = pass->change->target.path;
    enum last_link last = must_create || (creates && !*path_name(path)) ? LINK_IS_ENTRY
                          : flags & O_NOFOLLOW                          ? LINK_FOLLOWED_BY_SLASH
                                                                        : LINK_FOLLOWED;
    int failure = place_find(&pass->walker, pass->change->target, last, target);
    if (failure)
        return failure;
    if (creates && target->has_slash && !place_is_fixed(target))
        return EISDIR;
    if (target->missing)
        return creates && target->missing == ENOENT ? 0 : target->missing;
    if (must_create)
        return EEXIST;
    if (place_is(target, S_IFDIR))
        return EISDIR;
    if (target->has_slash || flags & O_DIRECTORY)
        return ENOTDIR;
    /* The clerk could read the shim's own memory there, in a call that only looks like a write. */
    bool may_be_proc = place_is(target, S_IFREG) && !target->status.stx_dev_major &&
                       (flags & O_ACCMODE) != O_WRONLY;
    errno = 0;
    return may_be_proc && is_in_proc(target->file >= 0 ? target->file : target->folder) ? EROFS
                                                                                        : errno;
}

static int find_file(struct pass *pass, struct operand operand, enum last_link last,
                     struct place *place)
{
    return place_find(&pass->walker, operand, last, place) ?: place_pin(place);
}

static int find_places(struct pass *pass)
{
    const struct change *change = pass->change;
    int failure = 0;
    switch (change->kind) {
    case CHANGE_OPEN:
        return find_to_open(pass);
    case CHANGE_MODE:
        if (!change->target.path && fcntl(change->target.base, F_GETFL) & O_PATH)
            return EBADF;
        return find_file(pass, change->target, LINK_FOLLOWED, &pass->target);
    case CHANGE_TRUNCATE:
        return find_file(pass, change->target, LINK_FOLLOWED, &pass->target);
    case CHANGE_LINK:
        failure =
            find_file(pass, change->source,
                      change->flags & AT_SYMLINK_FOLLOW ? LINK_FOLLOWED : LINK_FOLLOWED_BY_SLASH,
                      &pass->source);
        break;
    case CHANGE_RENAME:
        failure = place_find(&pass->walker, change->source, LINK_IS_ENTRY, &pass->source);
        break;
    default:
        break;
    }
    return failure ?: place_find(&pass->walker, change->target, LINK_IS_ENTRY, &pass->target);
}

static void note_name(struct pass *pass, const struct place *place, const char *path)
{
    struct statx status;
    bool is_pinned = place->file >= 0;
    if (entry_status(is_pinned ? place->file : place->folder, is_pinned ? "" : place->name,
                     &status))
        return;
    if (S_ISDIR(status.stx_mode))
        aliases_forget(pass->aliases);
    else
        aliases_add(pass->aliases, &status, path);
}

static void note_names(struct pass *pass)
{
    bool is_link = pass->change->kind == CHANGE_LINK;
    if (is_link && *pass->source_path)
        aliases_count_link(pass->aliases, &pass->source.status);
    if (is_link ? *pass->source_path : pass->change->flags & RENAME_EXCHANGE)
        note_name(pass, &pass->source, pass->source_path);
    note_name(pass, &pass->target, pass->target_path);
}

static void follow_up(struct pass *pass)
{
    const struct change *change = pass->change;
    struct writer writer = {change->caller, change->call.thread};
    if (change->kind == CHANGE_OPEN && change->allowed && change->flags & O_ACCMODE)
        writers_add(pass->writers, pass->opened, writer, change);
    VEC_EACH (path, &pass->arrivals)
        writers_add_if_open(pass->writers, *path, writer);
    if (pass->source_path && pass->aliases->searched.tv_sec)
        note_names(pass);
}

static void start_asking(struct pass *pass)
{
    struct change *change = pass->change;
    change->state = CHANGE_ASKING;
    change->first_ticket = 0;
    if (change->kind != CHANGE_LINK && change->kind != CHANGE_RENAME)
        return;
    change->from = arena_string(&change->arena, pass->source_path);
    change->to = arena_string(&change->arena, pass->target_path);
}

static int attempt(struct pass *pass)
{
    struct change *change = pass->change;
    int failure = find_places(pass) ?: needs_find(pass);
    if (!failure && change->allowed < change->needs.count && !(failure = failure_foresee(pass)))
        start_asking(pass);
    if (failure || change->state == CHANGE_ASKING)
        return failure;
    if (!(failure = change_perform(pass)))
        follow_up(pass);
    return failure;
}

void pass_run(struct pass *pass)
{
    pass->source = pass->target = NO_PLACE;
    pass->opened = -1;
    pass->walker.arena = &pass->arena;
    pass->change->pass++;
    pass->change->state = CHANGE_DONE;
    pass->change->failure = attempt(pass);
    place_close(&pass->source);
    place_close(&pass->target);
    free(pass->arrivals.items);
    arena_free(&pass->arena);
}
