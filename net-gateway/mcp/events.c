#include "net-gateway/mcp/events.h"

#include <sys/param.h>

#include "common/text/text.h"

enum {
    MAX_ID_BYTES = 4096,
    MAX_RETRY_MILLISECONDS = 60000,
};

/* An id goes back in a header. */
static bool is_fit_id(struct span id)
{
    for (size_t i = 0; i < id.size; i++) {
        if ((unsigned char)id.data[i] < ' ' || id.data[i] == 0x7F)
            return false;
    }
    return id.size <= MAX_ID_BYTES;
}

static void take_field(struct events *events, struct span value)
{
    struct span name;
    span_cut(&value, ':', &name);
    span_skip(&value, " ");
    int64_t number;
    if (span_is(name, "data")) {
        buffer_add_string(&events->data, events->data.size ? "\n" : "");
        buffer_add(&events->data, value.data, value.size);
    } else if (span_is(name, "event")) {
        events->is_other = value.size && !span_is(value, "message");
    } else if (span_is(name, "id") && is_fit_id(value)) {
        buffer_printf(&events->fields, "id: %.*s\n", SPAN_ARG(value));
    } else if (span_is(name, "retry") && span_to_number(value, 10, &number)) {
        events->retry = MIN(number, MAX_RETRY_MILLISECONDS);
        buffer_printf(&events->fields, "retry: %lld\n", (long long)number);
    }
}

/* Only an event that has come whole is one to resume after. */
static void finish(struct events *events)
{
    for (struct span rest = buffer_span(&events->fields), line; span_cut(&rest, '\n', &line);) {
        if (span_skip(&line, "id: ")) {
            buffer_resize(&events->last_id, 0);
            buffer_add(&events->last_id, line.data, line.size);
        }
    }
    if (events->is_other)
        buffer_free(&events->data);
    events->given = true;
}

static void forget_event(struct events *events)
{
    buffer_free(&events->data);
    buffer_free(&events->fields);
    events->given = events->is_other = false;
}

/* The size of the next line, or -1. A stream with CRs alone is searched for an LF only once. */
static ssize_t line_size(struct events *events)
{
    enum {
        STEP = 4096
    };
    struct span text = queue_span(&events->waiting);
    while (events->searched < text.size) {
        const char *from = text.data + events->searched;
        size_t size = MIN(STEP, text.size - events->searched);
        const char *feed = memchr(from, '\n', size);
        const char *ret = memchr(from, '\r', feed ? (size_t)(feed - from) : size);
        if (feed || ret) {
            events->searched = 0;
            events->after_return = ret != NULL;
            return (ret ? ret : feed) - text.data;
        }
        events->searched += size;
    }
    return -1;
}

enum event_result events_next(struct events *events, size_t limit)
{
    if (events->given)
        forget_event(events);
    struct queue *waiting = &events->waiting;
    while (!events->given && queue_size(waiting) &&
           events->data.size + events->fields.size <= limit) {
        if (events->after_return && *queue_span(waiting).data == '\n')
            queue_drop(waiting, 1);
        events->after_return = false;
        ssize_t size = line_size(events);
        if (size < 0)
            break;
        struct span line = {queue_span(waiting).data, size};
        if (!events->begun)
            span_skip(&line, BYTE_ORDER_MARK);
        events->begun = true;
        if (line.size)
            take_field(events, line);
        else
            finish(events);
        queue_drop(waiting, size + 1);
    }
    if (events->given)
        return EVENT_WHOLE;
    return events->data.size + events->fields.size + events->searched > limit ? EVENT_TOO_LONG
                                                                              : EVENT_UNFINISHED;
}

void events_restart(struct events *events)
{
    forget_event(events);
    queue_clear(&events->waiting);
    *events = (struct events){.last_id = events->last_id, .retry = events->retry};
}

void events_free(struct events *events)
{
    events_restart(events);
    buffer_free(&events->last_id);
}
