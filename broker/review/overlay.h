/* The mounts that put a review in place of the real folders, for this process and all that it
 * starts. */
#pragma once

#include "broker/review/review.h"

enum {
    MOST_LAYERS = 2
};

struct overlay {
    size_t count;
    struct {
        int real;   /* what the mount covers */
        int merged; /* its root */
        bool is_mounted;
    } layers[MOST_LAYERS];
    int inside;       /* the mount namespace that has them */
    int outside;      /* one that has the real folders */
    int read_only;    /* a detached mount of the real workspace */
    int history_lock; /* if the history lies in one of them */
};

#define NO_OVERLAY \
    ((struct overlay){.inside = -1, .outside = -1, .read_only = -1, .history_lock = -1})

/* Moves this process, which must have no other thread, into namespaces of its own for good.
 * `history` stays the real file wherever it lies. Call overlay_close even if this fails. */
bool overlay_enter(struct overlay *overlay, const struct review *review, const char *history,
                   struct error *err) MUST_CHECK;
/* After the history is closed. False if the review still lies over the real files, where a
 * comparison would find no change. */
bool overlay_close(struct overlay *overlay, const struct review *review) MUST_CHECK;

/* Has the calling thread see the real folders, and then the review again. */
bool overlay_step_outside(const struct overlay *overlay, struct error *err) MUST_CHECK;
void overlay_step_back(const struct overlay *overlay);
/* For a child that is about to execute Weir, so that it need not nest a user namespace. */
void overlay_hand_down_powers(void);

/* Lets this process read the user's own files whatever modes the agent gave them, if it can. It
 * must have no other thread. */
void overlay_override_modes(void);
