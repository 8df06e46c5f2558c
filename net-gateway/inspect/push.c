#include "net-gateway/inspect/push.h"

enum {
    LENGTH_DIGITS = 4,
    LONGEST_PACKET = 65520,
    SHA1_DIGITS = 40,
    SHA256_DIGITS = 64,
};

/* A signed push has its commands inside a certificate. */
enum section {
    COMMANDS,
    CERTIFICATE_START,
    CERTIFICATE_HEADER,
    CERTIFICATE_COMMANDS,
    CERTIFICATE_SIGNATURE,
    AFTER_CERTIFICATE,
};

struct push {
    enum section section;
    VEC(struct span) refs;
    size_t name_bytes;
};

static void push_free(struct push *push)
{
    free(push->refs.items);
}

static bool skip_object_id(struct span *line)
{
    size_t digits = 0;
    while (digits < line->size && digit_value(line->data[digits]) >= 0)
        digits++;
    *line = span_after(*line, digits);
    return digits == SHA1_DIGITS || digits == SHA256_DIGITS;
}

/* Git refuses the others, but a laxer server could take one for another name of a ref. */
static bool is_plain_ref(struct span name)
{
    if (!span_skip(&name, "refs/"))
        return false;
    char previous = '/';
    for (size_t i = 0; i < name.size; previous = name.data[i++]) {
        unsigned char c = name.data[i];
        if (c <= ' ' || c == 0x7f || c == '\\' || (previous == '/' && (c == '/' || c == '.')))
            return false;
    }
    return previous != '/' && previous != '.';
}

static bool read_command(struct push *push, struct span line)
{
    for (int id = 0; id < 2; id++) {
        if (!skip_object_id(&line) || !span_skip(&line, " "))
            return false;
    }
    push->name_bytes += line.size;
    if (!is_plain_ref(line) || push->refs.count == MAX_PUSHED_REFS ||
        push->name_bytes > MAX_PUSHED_NAME_BYTES)
        return false;
    vec_push(&push->refs, line);
    return true;
}

static bool read_plain_packet(struct push *push, struct span packet)
{
    if (packet.size && packet.data[packet.size - 1] == '\n')
        packet.size--;
    if (span_skip(&packet, "shallow "))
        return skip_object_id(&packet) && packet.size == 0;
    struct span line;
    span_cut(&packet, '\0', &line); /* capabilities follow */
    if (!span_is(line, "push-cert"))
        return read_command(push, line);
    push->section = CERTIFICATE_START;
    return push->refs.count == 0;
}

/* Git joins these packets before it looks for lines, and other servers take each for a line. */
static bool read_certificate_packet(struct push *push, struct span packet)
{
    struct span line;
    if (!span_cut(&packet, '\n', &line) || packet.size || memchr(line.data, '\0', line.size))
        return false;
    if (span_is(line, "push-cert-end")) {
        bool whole = push->section == CERTIFICATE_SIGNATURE;
        push->section = AFTER_CERTIFICATE;
        return whole;
    }
    switch (push->section) {
    case CERTIFICATE_START:
        push->section = CERTIFICATE_HEADER;
        return span_skip(&line, "certificate version ");
    case CERTIFICATE_HEADER:
        if (line.size == 0)
            push->section = CERTIFICATE_COMMANDS;
        return true;
    case CERTIFICATE_COMMANDS:
        if (!span_skip(&line, "-----BEGIN "))
            return read_command(push, line);
        push->section = CERTIFICATE_SIGNATURE;
        return true;
    default:
        return push->section == CERTIFICATE_SIGNATURE && !span_skip(&line, "-----BEGIN ");
    }
}

static enum push_reading read_packets(struct push *push, struct span body)
{
    while (body.size >= LENGTH_DIGITS) {
        int64_t size;
        if (!span_to_number((struct span){body.data, LENGTH_DIGITS}, 16, &size))
            return PUSH_UNREADABLE;
        if (size == 0 && (push->section == COMMANDS || push->section == AFTER_CERTIFICATE))
            return PUSH_READ;
        if (size < LENGTH_DIGITS || size > LONGEST_PACKET)
            return PUSH_UNREADABLE;
        if ((size_t)size > body.size)
            break;
        struct span packet = {body.data + LENGTH_DIGITS, size - LENGTH_DIGITS};
        if (!(push->section == COMMANDS ? read_plain_packet : read_certificate_packet)(push,
                                                                                       packet))
            return PUSH_UNREADABLE;
        body = span_after(body, size);
    }
    return PUSH_UNFINISHED;
}

enum push_reading push_read_refs(struct span body, struct string_list *refs, struct arena *arena)
{
    CLEANUP(push_free) struct push push = {0};
    enum push_reading reading = read_packets(&push, body);
    if (reading != PUSH_READ)
        return reading;
    *refs = (struct string_list){arena_new(arena, const char *, push.refs.count)};
    VEC_EACH (ref, &push.refs)
        refs->items[refs->count++] = arena_span(arena, *ref);
    return PUSH_READ;
}
