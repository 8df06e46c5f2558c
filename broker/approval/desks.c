#include "broker/approval/desks.h"

#include "broker/approval/signposts.h"
#include "broker/authoring/hindsight/hindsight.h"

static bool add(struct desks *desks, const char *path, struct error *err)
{
    VEC_EACH (tried, &desks->tried) {
        if (string_equal(*tried, path))
            return true;
    }
    vec_push(&desks->tried, arena_string(&desks->arena, path));
    struct desk *desk = arena_new(&desks->arena, struct desk, 1);
    if (!desk_open(desk, path, err)) {
        desk_close(desk);
        return false;
    }
    vec_push(&desks->open, desk);
    return true;
}

bool desks_refresh(struct desks *desks, struct error *err)
{
    if (desks->named)
        return add(desks, desks->named, err);
    cleanup_arena struct arena arena = {0};
    struct string_list paths = signposts_follow(desks->state_root, &arena);
    VEC_EACH (path, &paths) {
        if (!add(desks, *path, err))
            report("%s", err->message);
    }
    return true;
}

void desks_close(struct desks *desks)
{
    VEC_EACH (desk, &desks->open)
        desk_close(*desk);
    free(desks->open.items);
    free(desks->tried.items);
    arena_free(&desks->arena);
}

json_t *desks_list(struct desks *desks, json_t *(*list)(struct desk *, struct error *),
                   struct error *err)
{
    json_auto_t *all = json_array();
    VEC_EACH (desk, &desks->open) {
        json_auto_t *items = list(*desk, err);
        if (!items)
            return NULL;
        json_array_extend(all, items);
    }
    return take_pointer(&all);
}

struct desk *desks_find(struct desks *desks, int64_t id,
                        bool (*has)(struct desk *, int64_t, struct error *), struct error *err)
{
    struct desk *found = NULL;
    VEC_EACH (desk, &desks->open) {
        if (!has(*desk, id, err)) {
            if (err->code != DESK_NOT_FOUND)
                return NULL;
        } else if (found) {
            error_set(err, "both %s and %s have a %lld; say which with --history or --workspace",
                      found->history.database.path, (*desk)->history.database.path, (long long)id);
            return NULL;
        } else {
            found = *desk;
        }
    }
    if (!found && desks->open.count != 1) {
        error_set(err, "nothing with the id %lld waits or is granted", (long long)id);
        err->code = DESK_NOT_FOUND;
    }
    return found;
}

struct desk *desks_source(const struct desks *desks, json_t *item)
{
    VEC_EACH (desk, &desks->open) {
        json_auto_t *path = json_of_text((*desk)->history.database.path);
        if (json_equal(path, json_object_get(item, "history")))
            return *desk;
    }
    return NULL;
}
