/* What the broker makes of a shim that has been taken over. */
#include "broker/history/encoding.h"
#include "tests/unit/broker_rig.h"
#include "tests/unit/check.h"

#define RIG CLEANUP(rig_free) struct rig *rig = rig_new()

static bool takes(struct rig *rig, int64_t type, const int64_t *numbers, size_t count,
                  const char *text)
{
    cleanup_buffer struct buffer payload = {0};
    put_numbers_and_text(&payload, numbers, count, text);
    return rig_take(rig, type, &payload);
}

struct answer {
    int64_t type;
    int64_t action;
    const char *refusal;
};

static struct answer ask(struct rig *rig, const char *path, const char *argument, int64_t parent)
{
    cleanup_buffer struct buffer payload = {0};
    exec_request_put(&payload,
                     &(struct exec_request){1, parent, "", path, "git", "git", "/work",
                                            .argv = (const char *[]){"git", argument}, 2});
    channel_discard(&rig->shim.channel);
    CHECK(rig_take(rig, MESSAGE_EXEC, &payload));
    struct message message;
    CHECK(channel_next(&(struct channel){.incoming = rig->shim.channel.outgoing}, &message));
    reader_int(&message.payload);
    int64_t action = reader_int(&message.payload);
    return (struct answer){message.type, action, reader_string(&message.payload)};
}

TEST(an_answer_needs_a_question_and_the_trust_files_go_once)
{
    RIG;
    CHECK(!takes(rig, MESSAGE_CAUGHT_UP, NO_NUMBERS, NULL));
    CHECK(!takes(rig, MESSAGE_DIALLED, NUMBERS(1, false), NULL));
    CHECK(!takes(rig, MESSAGE_REPOSITORY, NUMBERS(1), ""));
    CHECK(!takes(rig, MESSAGE_NET_OUTCOME, NO_NUMBERS, NULL));
    CHECK(takes(rig, MESSAGE_WANT_TRUST, NO_NUMBERS, NULL));
    CHECK(!takes(rig, MESSAGE_WANT_TRUST, NO_NUMBERS, NULL));
}

TEST(a_connection_is_to_a_host_that_a_lookup_could_give)
{
    RIG;
    EACH_STRING (host, "a.test", "_a.test", "192.0.2.1", "2001:db8::1")
        CHECK(takes(rig, MESSAGE_CONNECTED, NUMBERS(0, 443), host));
    EACH_STRING (host, "", "A.test", "a.test.", "*.test", "a.test/", "a,O=b", "0xc0000201", "a\n")
        CHECK(!takes(rig, MESSAGE_CONNECTED, NUMBERS(0, 443), host));
    CHECK(!takes(rig, MESSAGE_CONNECTED, NUMBERS(0, 0), "a.test"));
    CHECK(!takes(rig, MESSAGE_CONNECTED, NUMBERS(0, 65536), "a.test"));
}

TEST(a_command_needs_a_full_path_and_a_command_of_this_session_as_its_parent)
{
    RIG;
    CHECK_CONTAINS(ask(rig, "git", "log", 0).refusal, "no full path");
    const int64_t strangers[] = {-1, rig->decider.session, rig->decider.history.head.seq, 999};
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        CHECK_CONTAINS(ask(rig, "/bin/git", "log", strangers[i]).refusal, "did not allow");
}

TEST(a_command_is_no_larger_than_a_kernel_would_take)
{
    RIG;
    const size_t longest = 32 * (size_t)getpagesize() - 1;
    const char *argv[64];
    for (size_t i = 0; i < COUNT_OF(argv); i++)
        argv[i] = arena_printf(&rig->arena, "%*s", (int)longest + (i == 0), "");
    CHECK(ask(rig, "/bin/git", argv[1], 0).action);
    struct exec_request request = {1, 0, "", "/a", "a", "a", "/"};
    for (size_t first = 0; first < 2; first++) {
        request.argv = argv + first;
        request.argc = first ? COUNT_OF(argv) - 1 : 1;
        cleanup_buffer struct buffer payload = {0};
        exec_request_put(&payload, &request);
        CHECK(!rig_take(rig, MESSAGE_EXEC, &payload));
    }
}

TEST(an_outcome_is_taken_once_and_only_for_a_running_command)
{
    RIG;
    struct action *request = allocate(sizeof *request);
    request->name = NET_CONNECT;
    request->input = RECORD_OF(&request->arena, FIELD("port", value_long(1)));
    struct verdict verdict = decider_decide(&rig->decider, request, &rig->arena);
    CHECK(verdict.allowed);
    CHECK(!takes(rig, MESSAGE_OUTCOME, NUMBERS(verdict.action, OUTCOME_EXITED, 0, 0), NULL));
    CHECK(!takes(rig, MESSAGE_OUTCOME, NUMBERS(rig->decider.session, OUTCOME_EXITED, 0, 0), NULL));

    int64_t action = ask(rig, "/bin/git", "log", 0).action;
    CHECK(!takes(rig, MESSAGE_OUTCOME, NUMBERS(action, OUTCOME_UNKNOWN + 1, 0, 0), NULL));
    CHECK(!takes(rig, MESSAGE_OUTCOME, NUMBERS(action, OUTCOME_EXITED, 256, 0), NULL));
    CHECK(!takes(rig, MESSAGE_OUTCOME, NUMBERS(action, OUTCOME_EXITED, -1, 0), NULL));
    CHECK(!takes(rig, MESSAGE_OUTCOME, NUMBERS(action, OUTCOME_EXITED, 0, -1), NULL));
    CHECK(takes(rig, MESSAGE_OUTCOME, NUMBERS(action, OUTCOME_EXITED, 255, UINT32_MAX), NULL));
    CHECK(!takes(rig, MESSAGE_OUTCOME, NUMBERS(action, OUTCOME_EXITED, 0, 0), NULL));
}

/* Asks until it is refused, with room for only a few more. Returns the last that was allowed. */
static int64_t fill(struct rig *rig, const char *subcommand, int64_t usual_answer)
{
    int64_t last = 0;
    struct answer answer;
    for (int count = 0; !*(answer = ask(rig, "/bin/git", subcommand, 0)).refusal; count++) {
        CHECK(count < 1000 && answer.type == usual_answer);
        last = answer.action;
    }
    CHECK_CONTAINS(answer.refusal, "fill the 512 MiB");
    return last;
}

TEST(commands_that_never_end_or_never_name_their_repository_take_bounded_memory)
{
    RIG;
    const size_t taken = MOST_HELD_BYTES - (200 << 10);
    rig->decider.held_bytes += taken;
    int64_t last = fill(rig, "log", MESSAGE_VERDICT);
    CHECK(takes(rig, MESSAGE_OUTCOME, NUMBERS(last, OUTCOME_EXITED, 0, 0), NULL));
    decider_flush(&rig->decider);
    CHECK(ask(rig, "/bin/git", "log", 0).action);

    rig->decider.held_bytes -= 200 << 10;
    fill(rig, "push", MESSAGE_FIND_REPOSITORY);
    CHECK(rig->commands.awaiting_repository.count > 0);
    rig->decider.held_bytes -= taken - (200 << 10);
}

static bool takes_change(struct rig *rig, int64_t parent, const char *path, const char *to)
{
    cleanup_buffer struct buffer payload = {0};
    put_numbers_and_text(&payload, NUMBERS(1, parent, 0, 1, FILE_DELETE), path);
    buffer_put_string(&payload, "");
    buffer_put_string(&payload, to);
    return rig_take(rig, MESSAGE_FS_ASK, &payload);
}

TEST(a_use_of_a_file_needs_a_full_path_and_its_outcome_is_taken_once)
{
    RIG;
    EACH_STRING (path, "", "./a", arena_printf(&rig->arena, "/%*s", 128 << 10, "")) {
        CHECK(!takes_change(rig, 0, path, ""));
        CHECK(!*path || !takes_change(rig, 0, "/a", path));
        CHECK(!takes(rig, MESSAGE_FS_SEEN, NUMBERS(0, FILE_READ), path));
    }
    CHECK(!takes(rig, MESSAGE_FS_SEEN, NUMBERS(0, FILE_ACCESS_COUNT), "/a"));
    int64_t command = ask(rig, "/bin/git", "log", 0).action;
    CHECK(takes_change(rig, command, "/work/a", "/work/b"));
    int64_t deletion = rig->decider.history.head.seq;
    CHECK(!takes(rig, MESSAGE_FS_OUTCOME, NUMBERS(command, 0), NULL));
    CHECK(!takes(rig, MESSAGE_OUTCOME, NUMBERS(deletion, OUTCOME_EXITED, 0, 0), NULL));
    CHECK(!takes(rig, MESSAGE_FS_OUTCOME, NUMBERS(deletion, -1), NULL));
    CHECK_CONTAINS(ask(rig, "/bin/git", "log", deletion).refusal, "did not allow");
    CHECK(takes(rig, MESSAGE_FS_OUTCOME, NUMBERS(deletion, EBUSY), NULL));
    CHECK(!takes(rig, MESSAGE_FS_OUTCOME, NUMBERS(deletion, 0), NULL));
}

TEST(a_read_is_recorded_before_the_next_decision_or_nothing_more_is_allowed)
{
    RIG;
    int64_t before = rig->decider.history.head.seq;
    CHECK(takes(rig, MESSAGE_FS_SEEN, NUMBERS(999, FILE_READ), "/work/.env"));
    CHECK_INT(ask(rig, "/bin/git", "log", 0).action, before + 3);
    struct record read;
    struct error err;
    CHECK_OK(history_get(&rig->decider.history, before + 1, &read, &rig->arena, &err), err);
    CHECK_INT(read.kind, RECORD_ALLOWED);
    CHECK_CONTAINS(read.body.data, "\"path\":\"./.env\"");

    rig->decider.held_bytes += MOST_HELD_BYTES;
    CHECK(takes(rig, MESSAGE_FS_SEEN, NUMBERS(0, FILE_READ), "/work/.env"));
    rig->decider.held_bytes -= MOST_HELD_BYTES;
    CHECK_CONTAINS(ask(rig, "/bin/git", "log", 0).refusal, "could not be recorded");
}

TEST(a_session_that_refuses_everything_foresees_no_less)
{
    RIG;
    rig->decider.fault = "it is broken";
    struct action *action = allocate(sizeof *action);
    files_describe(&rig->commands, action, &(struct file_use){.access = FILE_WRITE, "/work/a"});
    struct verdict verdict = decider_foresee(&rig->decider, action, &rig->arena);
    action_free(action);
    CHECK(!verdict.allowed);
    CHECK_CONTAINS(verdict.refusal, "it is broken");
}
