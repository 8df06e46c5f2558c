#include "broker/audit/export/courier.h"

#include <poll.h>
#include <sys/param.h>

#include "common/clock.h"

enum {
    FIRST_PAUSE_MILLISECONDS = 250,
    LONGEST_PAUSE_MILLISECONDS = 30000,
    LONGEST_RETRY_AFTER_SECONDS = 3600,
};

struct attempt {
    enum delivery result;
    bool may_retry;
    int64_t retry_after; /* seconds */
};

static bool read_answer(const struct post_reply *reply, bool succeeded, struct otlp_answer *answer,
                        struct arena *arena)
{
    bool is_json = strcasestr(reply->type, "json");
    *answer = (struct otlp_answer){.message = ""};
    if (is_json || strcasestr(reply->type, "protobuf"))
        return otlp_read_answer(reply->body, is_json ? OTLP_JSON : OTLP_PROTOBUF, succeeded, answer,
                                arena);
    if (!succeeded && !strcasestr(reply->type, "html"))
        answer->message = otlp_printable_message(reply->body, arena);
    return !reply->body.size;
}

static const char *remedy_for(long status)
{
    if (status == 401 || status == 403)
        return ". Give it a credential with --header-file";
    if (status == 404 || status == 405)
        return ". Check the endpoint's port and path";
    if (status == 415)
        return ". Try another --protocol or --compression";
    return status / 100 == 3 ? ". No redirect is followed; give the final URL" : "";
}

static struct attempt judge(const struct post_reply *reply, struct otlp_answer *answer,
                            struct arena *arena, struct error *err)
{
    long status = reply->status;
    bool succeeded = status / 100 == 2, is_otlp = read_answer(reply, succeeded, answer, arena);
    if (succeeded && is_otlp)
        return (struct attempt){DELIVERED};
    if (succeeded) {
        /* Taking a proxy's sign-in page for a yes would lose the events. */
        error_set(err, "it answered HTTP %ld, but not in OTLP; check that it is a collector",
                  status);
        return (struct attempt){DELIVERY_REFUSED};
    }
    error_set(err, "it answered HTTP %ld", status);
    if (*answer->message)
        error_append(err, " (%s)", answer->message);
    error_append(err, "%s", remedy_for(status));
    if (status == 429 || status == 502 || status == 503 || status == 504)
        return (struct attempt){DELIVERY_FAILED, true, reply->retry_after};
    return (struct attempt){status == 413   ? DELIVERY_TOO_LARGE
                            : status == 400 ? DELIVERY_INVALID
                                            : DELIVERY_REFUSED};
}

static struct attempt try_once(struct courier *courier, struct span request,
                               struct otlp_answer *answer, struct arena *arena, struct error *err)
{
    struct post_reply reply;
    destination_refresh(courier->destination);
    enum post_result result = poster_send(courier->poster, request, &reply, err);
    if (result == POST_ANSWERED)
        return judge(&reply, answer, arena, err);
    if (result == POST_UNREADABLE)
        return (struct attempt){DELIVERY_REFUSED};
    /* Settings that have worked will again: a certificate is being renewed, perhaps. */
    return (struct attempt){DELIVERY_FAILED, result == POST_BROKEN || courier->has_delivered};
}

enum delivery courier_deliver(struct courier *courier, struct errand *errand,
                              struct otlp_answer *answer, struct arena *arena, struct error *err)
{
    const char *name = courier->destination->name;
    int64_t deadline =
        courier->patience < 0 ? INT64_MAX : steady_milliseconds() + courier->patience * 1000;
    int backoff = FIRST_PAUSE_MILLISECONDS;
    enum delivery reported = DELIVERED;
    for (bool is_first = true;; is_first = false) {
        arena_free(arena);
        struct attempt attempt =
            try_once(courier, buffer_span(&errand->request), answer, arena, err);
        if (attempt.result == DELIVERED) {
            if (!is_first)
                report("%s takes events again", name);
            courier->has_delivered = true;
            courier->had_to_wait = !is_first;
            return DELIVERED;
        }
        error_prepend(err, "cannot send to %s", name);
        int64_t asked = MIN(attempt.retry_after, LONGEST_RETRY_AFTER_SECONDS) * 1000;
        int64_t left = deadline - steady_milliseconds();
        bool renews = errand->renew && attempt.result != DELIVERY_FAILED;
        if (!(attempt.may_retry || renews) || left <= asked)
            return attempt.result;
        if (attempt.result != reported)
            report("%s. Trying again", err->message);
        reported = attempt.result;
        int64_t pause = MAX(asked, backoff / 2) + arc4random_uniform(backoff / 2);
        poll(NULL, 0, (int)MIN(pause, left));
        backoff = MIN(2 * backoff, LONGEST_PAUSE_MILLISECONDS);
        if (renews)
            errand->renew(errand);
    }
}
