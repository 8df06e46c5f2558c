#include "vm/host/read_link.h"

#include <sys/socket.h>

#include "vm/link/frames.h"

bool read_reporter_open(struct read_reporter *reporter, const struct plan *plan, int *theirs,
                        struct error *err)
{
    int ends[2] = {-1, -1};
    if (file_rules_name(&plan->file_rules, FILE_READ) &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot create the channel for reads");
    reporter->relay = channel_over(ends[0]);
    *theirs = ends[1];
    return true;
}

/* After a failure it hangs up, and the relay then ends the session. */
void read_reporter_serve(struct read_reporter *reporter, bool is_asked, bool has_events)
{
    struct channel *relay = &reporter->relay;
    struct error ignored;
    if (is_asked && !channel_fill(relay, CHANNEL_NO_WAIT, &ignored))
        close_fd(&relay->fd);
    for (struct message question; channel_next(relay, &question);) {
        reads_set_idle(reporter->reads, reader_int(&question.payload));
        reads_catch_up(reporter->reads);
        queue_message(relay, MESSAGE_CAUGHT_UP, NO_NUMBERS, NULL);
    }
    reads_serve(reporter->reads, has_events);
    if (!channel_flush(relay, CHANNEL_WAIT, &ignored)) {
        channel_discard(relay);
        close_fd(&relay->fd);
    }
}

static bool take_reports(struct read_link *link, enum channel_wait wait, bool *is_answered,
                         struct error *err)
{
    if (!channel_fill(&link->warden, wait, err))
        return fail_within(err, "cannot learn what the microVM has read");
    for (struct message message; channel_next(&link->warden, &message);) {
        if (message.type == MESSAGE_FAILED)
            return fail(err, "%s", reader_string(&message.payload));
        if (message.type == MESSAGE_CAUGHT_UP)
            *is_answered = true;
        else
            channel_pass(link->broker, message);
    }
    return true;
}

bool read_link_pass(struct read_link *link, struct error *err)
{
    return take_reports(link, CHANNEL_NO_WAIT, &(bool){false}, err);
}

static bool catch_up(struct read_link *link, struct error *err)
{
    queue_message(&link->warden, MESSAGE_CATCH_UP, NUMBERS(link->is_idle), NULL);
    bool healthy = channel_flush(&link->warden, CHANNEL_WAIT, err);
    for (bool is_answered = false; healthy && !is_answered;)
        healthy = take_reports(link, CHANNEL_WAIT, &is_answered, err);
    return healthy;
}

bool read_link_on_broker(struct read_link *link, struct message message, struct error *err)
{
    if (link->warden.fd < 0 || !is_errand(message.type))
        return true;
    link->errands++;
    bool was_idle = link->is_idle;
    link->is_idle = false;
    return !was_idle || catch_up(link, err);
}

bool read_link_on_guest(struct read_link *link, struct message frame, struct error *err)
{
    if (link->warden.fd < 0 || frame.type >= FRAME_LAUNCH || frame.type == MESSAGE_RUN_OUTPUT ||
        frame.type == MESSAGE_RUN_FED)
        return true;
    /* It is out of date if another errand is on its way. */
    bool falls_idle = frame.type == MESSAGE_IDLE && reader_int(&frame.payload) == link->errands;
    if (link->is_caught_up && !falls_idle)
        return true;
    link->is_idle |= falls_idle;
    link->is_caught_up = true;
    return catch_up(link, err);
}

void read_link_salvage(struct read_link *link)
{
    struct error ignored;
    if (link->warden.fd >= 0)
        catch_up(link, &ignored);
}
