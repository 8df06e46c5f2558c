#include "broker/approval/signposts.h"

#include <dirent.h>

#include "common/file.h"
#include "common/text/digest.h"

static const char *folder_in(const char *state_root, struct arena *arena)
{
    return arena_printf(arena, "%s/approvals", state_root);
}

void signpost_put_up(const char *state_root, const char *history)
{
    cleanup_arena struct arena arena = {0};
    cleanup_free char *resolved = realpath(history, NULL);
    const char *folder = folder_in(state_root, &arena);
    struct error ignored;
    if (resolved && make_directories(folder, 0700, &ignored))
        (void)!symlink(resolved, arena_printf(&arena, "%s/%s", folder,
                                              digest_hex(&arena, span_of(resolved), 16)));
}

struct string_list signposts_follow(const char *state_root, struct arena *arena)
{
    const char *folder = folder_in(state_root, arena);
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    struct string_list paths = {arena_new(arena, const char *, count < 0 ? 0 : count)};
    for (int i = 0; i < count; i++) {
        cleanup_free struct dirent *entry = entries[i];
        if (entry->d_name[0] == '.')
            continue;
        const char *link = arena_printf(arena, "%s/%s", folder, entry->d_name);
        cleanup_free char *resolved = realpath(link, NULL);
        if (resolved)
            paths.items[paths.count++] = arena_string(arena, resolved);
        else if (errno == ENOENT)
            unlink(link);
    }
    free(entries);
    return paths;
}
