#include "shell-shim/plan_wire.h"

#include <fcntl.h>

static void put_list(struct buffer *out, char *const *list)
{
    size_t count = 0;
    while (list && list[count])
        count++;
    put_strings(out, (const char *const *)list, count);
}

void plan_put(struct buffer *out, const struct plan *plan)
{
    buffer_put_int(out, plan->mounts.count);
    VEC_EACH (mount, &plan->mounts) {
        buffer_put_int(out, mount->kind);
        buffer_put_string(out, mount->path);
        buffer_put_string(out, mount->source);
    }
    buffer_put_int(out, plan->guards.count);
    VEC_EACH (guard, &plan->guards) {
        buffer_put_int(out, guard->kind);
        buffer_put_string(out, guard->path);
        buffer_put_string(out, guard->target ?: "");
    }
    put_strings(out, plan->written_elsewhere.items, plan->written_elsewhere.count);
    put_strings(out, plan->granted_to_read.items, plan->granted_to_read.count);
    buffer_put_int(out, plan->routed_ports.count);
    VEC_EACH (port, &plan->routed_ports)
        buffer_put_int(out, *port);
    file_rules_put(out, &plan->file_rules);
    PUT_PLAIN(out, plan->ceilings);
    PUT_PLAIN(out, plan->processors);
    buffer_put_int(out, plan->has_trust_files);
    buffer_put_string(out, plan->cwd);
    put_list(out, plan->argv);
    buffer_put_int(out, plan->takes_runs);
    put_list(out, plan->env);
    PUT_PLAIN(out, plan->blocked_signals);
    PUT_PLAIN(out, plan->open_files);
    buffer_put_int(out, plan->terminal_fds);
    buffer_put_int(out, plan->start_in_background);
    buffer_put_int(out, plan->is_emulated);
}

void plan_read(struct reader *payload, struct plan *plan, struct arena *arena)
{
    *plan = (struct plan){0};
    for (size_t left = reader_count(payload); left > 0; left--) {
        struct plan_mount mount = {reader_below(payload, MOUNT_FOLDER + 1), .tree = -1};
        mount.path = reader_string(payload);
        mount.source = reader_string(payload);
        vec_push(&plan->mounts, mount);
    }
    for (size_t left = reader_count(payload); left > 0; left--) {
        struct plan_guard guard = {reader_below(payload, GUARD_ABSENT + 1)};
        guard.path = reader_string(payload);
        guard.target = reader_string(payload);
        vec_push(&plan->guards, guard);
    }
    for (size_t left = reader_count(payload); left > 0; left--)
        vec_push(&plan->written_elsewhere, reader_string(payload));
    for (size_t left = reader_count(payload); left > 0; left--)
        vec_push(&plan->granted_to_read, reader_string(payload));
    for (size_t left = reader_count(payload); left > 0; left--)
        vec_push(&plan->routed_ports, reader_below(payload, UINT16_MAX + 1));
    file_rules_read(payload, &plan->file_rules, arena);
    READ_PLAIN(payload, plan->ceilings);
    READ_PLAIN(payload, plan->processors);
    plan->has_trust_files = reader_int(payload);
    plan->cwd = reader_string(payload);
    size_t count;
    plan->argv = (char *const *)read_strings(payload, &count, arena);
    if (count == 0)
        plan->argv = NULL;
    plan->takes_runs = reader_int(payload);
    plan->env = (char *const *)read_strings(payload, &count, arena);
    READ_PLAIN(payload, plan->blocked_signals);
    READ_PLAIN(payload, plan->open_files);
    plan->terminal_fds = reader_int(payload);
    plan->start_in_background = reader_int(payload);
    plan->is_emulated = reader_int(payload);
}

/* A descriptor goes beside the payload, which says only whether there is one. */
static bool attach(struct channel *channel, struct buffer *payload, int fd)
{
    buffer_put_int(payload, fd > 0);
    if (fd <= 0)
        return true;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0)
        channel_attach(channel, copy);
    return copy >= 0;
}

static bool detach(struct channel *channel, struct reader *payload, int *fd)
{
    return !reader_int(payload) || (*fd = channel_take_fd(channel)) >= 0;
}

bool plan_send(struct channel *channel, const struct plan *plan, struct error *err)
{
    cleanup_buffer struct buffer payload = {0};
    plan_put(&payload, plan);
    PUT_PLAIN(&payload, plan->built_in);
    buffer_put_int(&payload, plan->cgroup.memory);
    bool attached = true;
    const int *const named[] = {PLAN_DESCRIPTORS(plan)};
    for (size_t i = 0; i < COUNT_OF(named); i++)
        attached = attached && attach(channel, &payload, *named[i]);
    VEC_EACH (mount, &plan->mounts)
        attached = attached && attach(channel, &payload, mount->tree);
    if (!attached)
        return fail_errno(err, "cannot give the sandbox its files");
    if (payload.size > CHANNEL_MAX_PAYLOAD)
        return fail(err,
                    "the sandbox's paths and command take more than %d MiB; grant or hide folders "
                    "in place of single files",
                    CHANNEL_MAX_PAYLOAD >> 20);
    channel_queue(channel, MESSAGE_PLAN, &payload);
    return channel_flush(channel, CHANNEL_WAIT, err);
}

bool plan_receive(struct channel *channel, struct plan *plan, struct arena *arena,
                  struct error *err)
{
    struct message message;
    if (!channel_await(channel, &message, err))
        return false;
    struct reader payload = reader_copy(&message.payload, arena);
    plan_read(&payload, plan, arena);
    READ_PLAIN(&payload, plan->built_in);
    plan->cgroup.memory = reader_int(&payload);
    bool detached = true;
    int *const named[] = {PLAN_DESCRIPTORS(plan)};
    for (size_t i = 0; i < COUNT_OF(named); i++)
        detached = detached && detach(channel, &payload, named[i]);
    VEC_EACH (mount, &plan->mounts)
        detached = detached && detach(channel, &payload, &mount->tree);
    if (!detached)
        return fail(err, "the sandbox has no room for its files; raise `ulimit -n`");
    return (message.type == MESSAGE_PLAN && reader_finished(&payload)) ||
           fail(err, "the sandbox was sent a malformed plan");
}
