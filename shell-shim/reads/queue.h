/* An inotify instance, and the events that have been taken from it but not yet dealt with. */
#pragma once

#include <stdint.h>
#include <sys/inotify.h>

#include "shell-shim/process/notify.h"

struct watch_queue {
    int fd;
    struct buffer taken;
    int fault; /* the errno with which some could not be taken, or 0 */
};

bool watch_queue_open(struct watch_queue *queue, struct error *err) MUST_CHECK;
/* Watches what `handle` leads to. Returns the watch's number, which is the same for all names of
 * one file, or -1. `path` is for the error. */
int watch_queue_add(const struct watch_queue *queue, const char *handle, uint32_t mask,
                    const char *path, struct error *err);
/* Takes the events so far, but for the opening of folders. Returns whether there were any at all.
 */
bool watch_queue_take(struct watch_queue *queue);
/* Calls `visit` for each that has been taken, and drops them. It may take more for the next time.
 */
void watch_queue_visit(struct watch_queue *queue,
                       void (*visit)(const struct inotify_event *event, void *context),
                       void *context);

/* For tsearch, on structures that start with a watch's number. */
int compare_watches(const void *first, const void *second);
/* The one of that number in such a tree, or NULL. */
void *watch_find(void *const *tree, int watch);
