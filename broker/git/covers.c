#include "broker/git/covers.h"

#include <ctype.h>

#include "common/path.h"

#define ATTRIBUTES_IN_SANDBOX TRUST_FOLDER "/gitattributes"
#define COVERED_IN_SANDBOX TRUST_FOLDER "/covered"

/* The attributes apply to every repository in the sandbox, so it checks that this is the file. */
#define CLEAN \
    "if test %f -ef " COVERED_IN_SANDBOX "; then exec git cat-file blob :0:%f; else exec cat; fi"

static const char *pattern_for(const char *name, struct arena *arena)
{
    char *pattern = arena_string(arena, name);
    for (char *c = pattern; *c; c++)
        *c = isalnum((unsigned char)*c) || strchr("./-_", *c) ? *c : '?';
    return pattern;
}

void git_covers_add(struct view *view, struct git_config *config)
{
    VEC_EACH (guard, &view->plan.guards) {
        const char *name = path_below(guard->path, view->workspace->root);
        if (guard->kind != GUARD_COVER_TEXT || !name)
            continue;
        view_add(view, MOUNT_LINK, COVERED_IN_SANDBOX, guard->path);
        view_add(view, MOUNT_FILE, ATTRIBUTES_IN_SANDBOX,
                 arena_printf(view->arena, "/%s filter=weir\n", pattern_for(name, view->arena)));
        git_config_add(config, "core.attributesfile", ATTRIBUTES_IN_SANDBOX);
        git_config_add(config, "filter.weir.clean", CLEAN);
        git_config_add(config, "filter.weir.smudge", "cat");
        git_config_add(config, "filter.weir.required", "true");
        return;
    }
}
