#include "shell-shim/reads/queue.h"

#include <search.h>
#include <stdalign.h>
#include <stdio.h>
#include <sys/ioctl.h>

bool watch_queue_open(struct watch_queue *queue, struct error *err)
{
    *queue = (struct watch_queue){inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    if (queue->fd >= 0)
        return true;
    error_set_errno(err, "cannot watch for the reads that the policy names");
    if (err->code == EMFILE)
        error_append(err,
                     ". End some sessions, or raise fs.inotify.max_user_instances with sysctl");
    return false;
}

int watch_queue_add(const struct watch_queue *queue, const char *handle, uint32_t mask,
                    const char *path, struct error *err)
{
    int watch = inotify_add_watch(queue->fd, handle, mask);
    if (watch < 0 && errno == ENOSPC)
        error_set(err,
                  "cannot watch %s for reads: this user has no inotify watches left. Each folder "
                  "that an fs:read pattern reaches takes one. Raise fs.inotify.max_user_watches "
                  "with sysctl, or start the pattern with a folder, as in \"./.env*\"",
                  path);
    else if (watch < 0)
        error_set_errno(err, "cannot watch %s for reads", path);
    return watch;
}

bool watch_queue_take(struct watch_queue *queue)
{
    alignas(struct inotify_event) char bytes[32 << 10];
    int due = 0; /* or a busy sandbox could keep this going for ever */
    if (ioctl(queue->fd, FIONREAD, &due) < 0)
        queue->fault = errno;
    for (ssize_t left = due, size = 1; left > 0 && size > 0; left -= size) {
        if ((size = read(queue->fd, bytes, sizeof bytes)) < 0 && errno != EAGAIN)
            queue->fault = errno;
        for (const char *at = bytes; at < bytes + size;) {
            const struct inotify_event *event = (const void *)at;
            if (event->mask != (IN_OPEN | IN_ISDIR))
                buffer_add(&queue->taken, event, sizeof *event + event->len);
            at += sizeof *event + event->len;
        }
    }
    return due > 0;
}

void watch_queue_visit(struct watch_queue *queue,
                       void (*visit)(const struct inotify_event *event, void *context),
                       void *context)
{
    cleanup_buffer struct buffer events = queue->taken;
    queue->taken = (struct buffer){0};
    for (size_t at = 0; at < events.size;) {
        const struct inotify_event *event = (const void *)(events.data + at);
        visit(event, context);
        at += sizeof *event + event->len;
    }
}

int compare_watches(const void *first, const void *second)
{
    return *(const int *)first - *(const int *)second;
}

void *watch_find(void *const *tree, int watch)
{
    void **found = tfind(&watch, tree, compare_watches);
    return found ? *found : NULL;
}
