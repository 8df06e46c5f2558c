#include "broker/git/home/covers.h"

#include <ctype.h>

#include "common/path.h"

#define ATTRIBUTES_IN_SANDBOX TRUST_FOLDER "/gitattributes"
#define COVERED_IN_SANDBOX TRUST_FOLDER "/covered"

/* The attributes apply to every repository in the sandbox, so it checks that this is such a file.
 */
#define CLEAN                            \
    "for covered in " COVERED_IN_SANDBOX \
    "/*; do if test %f -ef $covered; then exec git cat-file blob :0:%f; fi; done; exec cat"

static const char *pattern_for(const char *name, struct arena *arena)
{
    char *pattern = arena_string(arena, name);
    for (char *c = pattern; *c; c++)
        *c = isalnum((unsigned char)*c) || strchr("./-_", *c) ? *c : '?';
    return pattern;
}

void git_covers_add(struct view *view, struct git_config *config)
{
    cleanup_buffer struct buffer attributes = {0};
    size_t count = 0;
    VEC_EACH (guard, &view->plan.guards) {
        const char *name = path_below(guard->path, view->workspace->root);
        if (guard->kind != GUARD_COVER_TEXT || !name)
            continue;
        view_add(view, MOUNT_LINK, arena_printf(view->arena, COVERED_IN_SANDBOX "/%zu", count++),
                 guard->path);
        buffer_printf(&attributes, "/%s filter=weir\n", pattern_for(name, view->arena));
    }
    if (!count)
        return;
    view_add(view, MOUNT_FILE, ATTRIBUTES_IN_SANDBOX, attributes.data);
    git_config_add(config, "core.attributesfile", ATTRIBUTES_IN_SANDBOX);
    git_config_add(config, "filter.weir.clean", CLEAN);
    git_config_add(config, "filter.weir.smudge", "cat");
    git_config_add(config, "filter.weir.required", "true");
}
