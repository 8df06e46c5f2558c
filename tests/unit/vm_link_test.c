/* Two ends of the link, back to back. A test holds the far end of each stream's descriptor. */
#include <netinet/in.h>
#include <sys/param.h>

#include "tests/unit/check.h"
#include "vm/link/launch.h"
#include "vm/link/mux.h"

enum {
    GUEST,
    HOST
};

struct side {
    struct channel link;
    struct mux mux;
};

struct rig {
    struct side sides[2];
};

static struct rig *rig_new(void)
{
    signal(SIGPIPE, SIG_IGN);
    struct rig *rig = allocate(sizeof *rig);
    for (struct side *side = rig->sides; side < rig->sides + 2; side++) {
        struct error err;
        side->link = channel_over(-1);
        CHECK_OK(mux_init(&side->mux, &side->link, &err), err);
    }
    return rig;
}

static void rig_free(struct rig **rig)
{
    for (struct side *side = (*rig)->sides; side < (*rig)->sides + 2; side++) {
        mux_free(&side->mux);
        channel_close(&side->link);
    }
    free(*rig);
}

#define RIG CLEANUP(rig_free) struct rig *rig = rig_new()

/* Returns how many bytes of streams `link` has queued. */
static size_t queued_data(const struct channel *link)
{
    struct channel queued = {.incoming = link->outgoing};
    size_t size = 0;
    for (struct message frame; channel_next(&queued, &frame);)
        size += frame.type == FRAME_DATA ? frame.payload.rest.size - sizeof(int64_t) : 0;
    return size;
}

/* One side looks at its descriptors, and the other takes its first `most` frames. */
static bool take_turn(struct rig *rig, int from, size_t most)
{
    struct side *side = &rig->sides[from];
    mux_collect(&side->mux);
    mux_send(&side->mux);
    CHECK(queued_data(&side->link) <= LINK_WINDOW);
    struct buffer *wire = &side->link.outgoing;
    struct channel arrived = {.incoming = *wire};
    for (struct message frame; most-- && channel_next(&arrived, &frame);)
        CHECK(mux_on_frame(&rig->sides[!from].mux, &frame));
    if (arrived.consumed) {
        memmove(wire->data, wire->data + arrived.consumed, wire->size - arrived.consumed);
        buffer_resize(wire, wire->size - arrived.consumed);
    }
    return arrived.consumed;
}

static void settle(struct rig *rig)
{
    for (int quiet = 0, side = GUEST; quiet < 4; side = !side)
        quiet = take_turn(rig, side, SIZE_MAX) ? 0 : quiet + 1;
}

static void pair_tcp(int ends[2])
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    cleanup_fd int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0 &&
          getsockname(listener, (void *)&address, &(socklen_t){sizeof address}) == 0);
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(ends[0], (void *)&address, sizeof address) == 0);
    ends[1] = accept(listener, NULL, NULL);
}

struct stream {
    int id;
    int fds[2];
};

static void stream_close(struct stream *stream)
{
    close_fd(&stream->fds[GUEST]);
    close_fd(&stream->fds[HOST]);
}

#define STREAM(name, family) CLEANUP(stream_close) struct stream name = stream_open(rig, family)

static struct stream stream_open(struct rig *rig, int family)
{
    struct stream stream = {mux_unused_stream(&rig->sides[GUEST].mux)};
    while (take_turn(rig, GUEST, SIZE_MAX)) /* what is sent before FRAME_OPEN arrives before it */
        continue;
    CHECK(!rig->sides[HOST].mux.streams[stream.id]);
    for (int side = GUEST; side <= HOST; side++) {
        int ends[2];
        if (family == AF_INET)
            pair_tcp(ends);
        else
            CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
        mux_add(&rig->sides[side].mux, stream.id, ends[0], FLOW_BOTH);
        stream.fds[side] = ends[1];
    }
    return stream;
}

static void say(int fd, const char *text)
{
    CHECK_INT(send(fd, text, strlen(text), MSG_DONTWAIT), strlen(text));
}

/* Returns what one read gives: bytes, "end", or an error's name. Loopback may take a moment. */
static const char *hear(struct rig *rig, int fd)
{
    static char text[64];
    for (int tries = 0; tries < 1000; tries++) {
        settle(rig);
        if (poll(&(struct pollfd){fd, POLLIN}, 1, 10))
            break;
    }
    ssize_t size = recv(fd, text, sizeof text - 1, MSG_DONTWAIT);
    text[MAX(size, 0)] = '\0';
    return size > 0 ? text : size == 0 ? "end" : strerrorname_np(errno);
}

TEST(a_stream_that_is_closed_one_way_goes_on_the_other)
{
    RIG;
    STREAM(stream, AF_INET);
    say(stream.fds[GUEST], "question");
    shutdown(stream.fds[GUEST], SHUT_WR);
    CHECK_STRING(hear(rig, stream.fds[HOST]), "question");
    CHECK_STRING(hear(rig, stream.fds[HOST]), "end");
    say(stream.fds[HOST], "answer");
    close_fd(&stream.fds[HOST]);
    CHECK_STRING(hear(rig, stream.fds[GUEST]), "answer");
    CHECK_STRING(hear(rig, stream.fds[GUEST]), "end");
    CHECK_INT(mux_unused_stream(&rig->sides[GUEST].mux), stream.id);
    CHECK_INT(mux_unused_stream(&rig->sides[HOST].mux), stream.id);
}

TEST(a_reset_arrives_as_one_and_after_what_was_sent)
{
    RIG;
    STREAM(stream, AF_INET);
    say(stream.fds[HOST], "cut sh");
    setsockopt(stream.fds[HOST], SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
               sizeof(struct linger));
    close_fd(&stream.fds[HOST]);
    CHECK_STRING(hear(rig, stream.fds[GUEST]), "cut sh");
    CHECK_STRING(hear(rig, stream.fds[GUEST]), "ECONNRESET");
    CHECK_INT(mux_unused_stream(&rig->sides[GUEST].mux), stream.id);
}

TEST(a_stream_without_a_descriptor_is_broken_off)
{
    RIG;
    int ends[2];
    pair_tcp(ends);
    cleanup_fd int client = ends[1];
    mux_add(&rig->sides[GUEST].mux, FIRST_CONNECTION, ends[0], FLOW_BOTH);
    mux_add(&rig->sides[HOST].mux, FIRST_CONNECTION, -1, FLOW_BOTH);
    say(client, "crosses the closing");
    CHECK_STRING(hear(rig, client), "ECONNRESET");
    CHECK_INT(mux_unused_stream(&rig->sides[HOST].mux), FIRST_CONNECTION);
}

TEST(a_stalled_stream_takes_bounded_memory_and_holds_up_no_other)
{
    RIG;
    STREAM(stalled, AF_UNIX);
    STREAM(lively, AF_UNIX);
    static char block[4096];
    size_t taken = 0;
    for (ssize_t size; (size = send(stalled.fds[HOST], block, sizeof block, MSG_DONTWAIT)) > 0;) {
        CHECK((taken += size) < 16 << 20);
        settle(rig);
    }
    say(lively.fds[HOST], "ahead");
    CHECK_STRING(hear(rig, lively.fds[GUEST]), "ahead");
    for (ssize_t size; (size = recv(stalled.fds[GUEST], block, sizeof block, MSG_DONTWAIT)) > 0;) {
        taken -= size;
        settle(rig);
    }
    CHECK_INT(taken, 0);
}

/* One way of a stream. Its bytes follow from its `salt` and their place. */
struct transfer {
    uint64_t salt;
    size_t total, sent, received;
    bool ended;
};

static char byte_at(const struct transfer *transfer, size_t place)
{
    return (char)((place + transfer->salt) * 2654435761U >> 13);
}

static void send_some(struct transfer *transfer, int fd, size_t most)
{
    char bytes[1 << 16];
    size_t size = MIN(most, transfer->total - transfer->sent);
    for (size_t i = 0; i < size; i++)
        bytes[i] = byte_at(transfer, transfer->sent + i);
    ssize_t sent = size ? send(fd, bytes, size, MSG_DONTWAIT) : 0;
    CHECK(sent >= 0 || errno == EAGAIN);
    if ((transfer->sent += MAX(sent, 0)) == transfer->total)
        shutdown(fd, SHUT_WR);
}

static void receive_some(struct transfer *transfer, int fd, size_t most)
{
    char bytes[1 << 16];
    ssize_t size = recv(fd, bytes, most, MSG_DONTWAIT);
    CHECK(size >= 0 || errno == EAGAIN);
    for (ssize_t i = 0; i < size; i++)
        CHECK(bytes[i] == byte_at(transfer, transfer->received++));
    if ((transfer->ended = size == 0))
        CHECK_INT(transfer->received, transfer->total);
}

struct conversation {
    struct stream stream;
    struct transfer from[2];
};

static struct conversation conversation_open(struct rig *rig, uint64_t *seed)
{
    struct conversation conversation = {stream_open(rig, AF_UNIX)};
    for (int side = GUEST; side <= HOST; side++)
        conversation.from[side] = (struct transfer){
            check_random(seed, 1 << 20), check_random(seed, 1 << check_random(seed, 21))};
    return conversation;
}

/* take_turn checks at each step that no message would wait behind more than LINK_WINDOW. */
TEST(bytes_cross_intact_in_any_order_of_events_while_numbers_are_reused)
{
    RIG;
    uint64_t seed = 5;
    struct conversation all[6];
    for (size_t i = 0; i < COUNT_OF(all); i++)
        all[i] = conversation_open(rig, &seed);
    for (int steps = 0, finished = 0; finished < 300; steps++) {
        CHECK(steps < 1000000);
        struct conversation *one = &all[check_random(&seed, COUNT_OF(all))];
        int side = check_random(&seed, 2), event = check_random(&seed, 400);
        size_t most = 1 + check_random(&seed, 1 << check_random(&seed, 17));
        if (event < 160)
            send_some(&one->from[side], one->stream.fds[side], 1 << 16);
        else if (event < 200)
            send_some(&one->from[side], one->stream.fds[side], most);
        else if (event < 320)
            receive_some(&one->from[!side], one->stream.fds[side], event % 2 ? most : 1 << 16);
        else
            take_turn(rig, side, check_random(&seed, 16));
        if (event == 399 || (one->from[GUEST].ended && one->from[HOST].ended)) {
            stream_close(&one->stream);
            *one = conversation_open(rig, &seed);
            CHECK(one->stream.id < FIRST_CONNECTION + 32);
            finished += event != 399;
        }
    }
    for (size_t i = 0; i < COUNT_OF(all); i++)
        stream_close(&all[i].stream);
    settle(rig);
    for (int id = 0; id < MAX_STREAMS; id++)
        CHECK(!rig->sides[GUEST].mux.streams[id] && !rig->sides[HOST].mux.streams[id]);
}

static bool takes(struct mux *mux, int64_t type, const int64_t *numbers, size_t count, size_t bytes)
{
    cleanup_buffer struct buffer payload = {0};
    for (size_t i = 0; i < count; i++)
        buffer_put_int(&payload, numbers[i]);
    buffer_printf(&payload, "%*s", (int)bytes, "");
    return mux_on_frame(mux, &(struct message){type, {buffer_span(&payload)}});
}

TEST(frames_that_break_the_rules_are_refused)
{
    RIG;
    STREAM(stream, AF_UNIX);
    struct mux *mux = &rig->sides[HOST].mux;
    CHECK(!takes(mux, FRAME_DATA, NUMBERS(stream.id + 1), 1));
    CHECK(!takes(mux, FRAME_DATA, NUMBERS(-1), 1));
    CHECK(!takes(mux, FRAME_DATA, NUMBERS(MAX_STREAMS), 1));
    CHECK(!takes(mux, FRAME_DATA, NUMBERS(stream.id), STREAM_WINDOW + 1));
    CHECK(!takes(mux, FRAME_CREDIT, NUMBERS(stream.id, 1), 0));
    CHECK(!takes(mux, FRAME_ACK, NUMBERS(1), 0));
    CHECK(!takes(mux, FRAME_PING, NUMBERS(stream.id), 0));
    CHECK(takes(mux, FRAME_DATA, NUMBERS(stream.id), STREAM_WINDOW));
    CHECK(takes(mux, FRAME_END, NUMBERS(stream.id), 0));
    CHECK(!takes(mux, FRAME_DATA, NUMBERS(stream.id), 1));
    CHECK(takes(mux, FRAME_CLOSE, NUMBERS(stream.id, false), 0));
    CHECK(!takes(mux, FRAME_CLOSE, NUMBERS(stream.id, false), 0));
}

static void launch_free(struct launch *launch)
{
    plan_free(&launch->plan);
}

TEST(a_launch_crosses_whole_but_for_what_only_the_host_may_know)
{
    struct plan_mount mounts[] = {{MOUNT_WRITE, "/cache", "/the/hosts/state", 7},
                                  {MOUNT_PRIVATE, "/tmp", "1777", -1}};
    struct plan_guard guards[] = {
        {GUARD_PIN, "/cache/pinned"}, {GUARD_HIDE, "/cache/hidden"}, {GUARD_PIN, "/tmp/pinned"}};
    struct plan plan = {{mounts, 2},
                        {guards, 3},
                        {(const char *[]){"/cache"}, 1},
                        .has_trust_files = true,
                        .cwd = "/tmp",
                        .argv = (char *[]){"sh", "", "\xFF", NULL},
                        .env = (char *[]){NULL},
                        .open_files = {5, 6},
                        .terminal_fds = 5,
                        .start_in_background = true};
    sigaddset(&plan.blocked_signals, SIGUSR1);
    signal(SIGUSR2, SIG_IGN);
    struct launch sent;
    launch_describe_caller(&sent, &plan);
    sent.host.null_fds = 0;
    cleanup_buffer struct buffer bytes = {0};
    launch_put(&bytes, &sent);
    EACH_STRING (private, "state", "hidden", "/cache/pinned")
        CHECK(!memmem(bytes.data, bytes.size, private, strlen(private)));

    cleanup_arena struct arena arena = {0};
    CLEANUP(launch_free) struct launch got;
    CHECK(launch_read(&(struct reader){buffer_span(&bytes)}, &got, &arena));
    CHECK(got.plan.mounts.count == 2 && got.plan.mounts.items[0].tree == -1);
    CHECK_STRING(got.plan.mounts.items[1].source, "1777");
    CHECK_INT(got.plan.guards.count, 1);
    CHECK_STRING(got.plan.guards.items[0].path, "/tmp/pinned");
    CHECK_STRING(got.plan.argv[2], "\xFF");
    CHECK(!got.plan.argv[3] && !got.plan.env[0]);
    CHECK(sigismember(&got.plan.blocked_signals, SIGUSR1));
    CHECK(got.host.ignored_signals >> (SIGUSR2 - 1) & 1);
    CHECK(launch_has_stream(&got, STDOUT_FILENO) && !launch_has_stream(&got, STDIN_FILENO));
    cleanup_buffer struct buffer again = {0};
    launch_put(&again, &got);
    CHECK(span_equal(buffer_span(&again), buffer_span(&bytes)));

    for (size_t size = 0; size < bytes.size; size++) {
        CLEANUP(launch_free) struct launch cut;
        CHECK(!launch_read(&(struct reader){{bytes.data, size}}, &cut, &arena));
    }
}
