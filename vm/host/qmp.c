#include "vm/host/qmp.h"

#include <jansson.h>
#include <sys/socket.h>

#include "common/members.h"
#include "common/messages/channel.h"

/* Takes no more than one line, so that nothing need be kept between calls. */
static bool read_line(struct vmm *vmm, struct buffer *line, struct error *err)
{
    enum {
        PIECE_BYTES = 1024
    };
    for (const char *end = NULL; !end;) {
        char *room = buffer_reserve(line, PIECE_BYTES);
        if (!vmm_await(vmm, vmm->control, err))
            return false;
        ssize_t size = recv(vmm->control, room, PIECE_BYTES, MSG_PEEK);
        if (size > 0 && (end = memchr(room, '\n', size)))
            size = end + 1 - room;
        if (size <= 0 || recv(vmm->control, room, size, 0) != size)
            return fail(err, "QEMU ended");
        buffer_resize(line, line->size + size);
    }
    return true;
}

/* Passes over the greeting and events. */
static json_t *ask(struct vmm *vmm, const char *command, const char *arguments, int fd,
                   struct error *err)
{
    cleanup_channel struct channel out = channel_over(dup(vmm->control));
    if (fd >= 0)
        channel_attach(&out, dup(fd));
    buffer_printf(&out.outgoing, "{\"execute\": \"%s\", \"arguments\": {%s}}\n", command,
                  arguments);
    if (!channel_flush(&out, CHANNEL_WAIT, err)) {
        error_set(err, "QEMU ended");
        return NULL;
    }
    for (;;) {
        cleanup_buffer struct buffer line = {0};
        if (!read_line(vmm, &line, err))
            return NULL;
        json_auto_t *reply = json_loadb(line.data, line.size, 0, NULL);
        const char *refusal;
        if (json_unpack(reply, "{s:{s:s}}", "error", "desc", &refusal) == 0) {
            error_set(err, "QEMU refused %s: %s", command, refusal);
            return NULL;
        }
        if (json_object_get(reply, "return"))
            return json_incref(json_object_get(reply, "return"));
    }
}

bool qmp_run(struct vmm *vmm, const char *command, const char *arguments, int fd, struct error *err)
{
    json_auto_t *answer = ask(vmm, command, arguments, fd, err);
    return answer;
}

bool qmp_await_migration(struct vmm *vmm, struct error *err)
{
    for (;; usleep(500)) {
        json_auto_t *answer = ask(vmm, "query-migrate", "", -1, err);
        const char *status = text_in(answer, "status");
        if (!answer || string_equal(status, "completed"))
            return answer;
        if (string_equal(status, "failed"))
            return fail(err, "QEMU could not transfer the guest's state");
    }
}
