/* Copies of a review's upper folders, which it can return to. Each is a folder,
 * REVIEW/snapshots/NUMBER-LABEL, that never changes once it has that name. Every function takes a
 * review that is open. */
#pragma once

#include "broker/config/json.h"
#include "broker/review/layer.h"
#include "broker/review/review.h"

struct snapshot {
    const char *label;
    const char *folder; /* it has the layers, by number */
    long number;
};

/* Returns it as docs/reference/api.md describes. If `label` is NULL, it is labelled with a number.
 */
json_t *snapshot_take(const struct review *review, const char *label, struct error *err);
/* Oldest first. */
json_t *snapshot_list(const struct review *review);
/* A NULL `label` stands for the latest. */
bool snapshot_find(struct snapshot *found, const struct review *review, const char *label,
                   struct arena *arena, struct error *err) MUST_CHECK;
bool snapshot_remove(const struct review *review, const char *label, struct error *err) MUST_CHECK;

/* Copies the layers in `from` to `to`. If they were changing, it tries again, and in the end sets
 * `*is_settled` to whether the copy is of one moment. */
bool snapshot_copy_layers(const struct review *review, struct layer_copy *copy, const char *from,
                          const char *to, bool *is_settled, struct error *err) MUST_CHECK;

/* For a review that no session has. It is restored wholly or not at all. */
bool snapshot_restore(const struct review *review, const struct snapshot *snapshot,
                      struct error *err) MUST_CHECK;
/* The same, if its session was killed in the middle of a restore. */
bool snapshot_finish_restoring(const struct review *review, struct error *err) MUST_CHECK;
/* What a restore returns. */
json_t *snapshot_describe_restore(const struct review *review, const struct snapshot *snapshot,
                                  const struct workspace *surroundings);
