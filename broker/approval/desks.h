/* The histories that `weir approve` looks after: one that is named, or all that it can find. */
#pragma once

#include "broker/approval/desk.h"

/* Set `named` or else `state_root`, and zero the rest. */
struct desks {
    const char *named;
    const char *state_root;
    VEC(struct desk *) open;
    VEC(const char *) tried;
    struct arena arena;
};

/* Opens those that are new. Only the one that is named can make it fail; others are reported. */
bool desks_refresh(struct desks *desks, struct error *err) MUST_CHECK;
void desks_close(struct desks *desks);
#define cleanup_desks CLEANUP(desks_close)

/* desk_prompts or desk_grants, of them all. */
json_t *desks_list(struct desks *desks, json_t *(*list)(struct desk *, struct error *),
                   struct error *err);
/* The only one for which desk_has_prompt or desk_has_grant holds. */
struct desk *desks_find(struct desks *desks, int64_t id,
                        bool (*has)(struct desk *, int64_t, struct error *), struct error *err);
/* The one that an item of such a list came from. */
struct desk *desks_source(const struct desks *desks, json_t *item);
