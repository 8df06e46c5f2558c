#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "common/file.h"
#include "common/messages/protocol.h"
#include "common/path.h"
#include "common/text/base64.h"
#include "common/text/text.h"
#include "tests/unit/check.h"

static void check_shell_word(const char *word, const char *expected)
{
    cleanup_buffer struct buffer quoted = {0};
    text_add_shell_word(&quoted, word);
    CHECK_STRING(buffer_string(&quoted), expected);
}

TEST(shell_words_are_quoted_only_as_much_as_needed)
{
    check_shell_word("--a=b/c.é", "--a=b/c.é");
    check_shell_word("", "''");
    check_shell_word("it's $x", "'it'\\''s $x'");
    check_shell_word("a\n'\\\xff", "$'a\\n\\'\\\\\\xff'");
}

TEST(malformed_utf8_is_never_decoded)
{
    static const char *const malformed[] = {
        "\x80", "\xc0\xaf", "\xe0\x80\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82", "\xff"};
    uint32_t code_point;
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        CHECK_INT(utf8_decode(span_of(malformed[i]), &code_point), 0);
    CHECK_INT(utf8_decode(SPAN("\xf4\x8f\xbf\xbf"), &code_point), 4);
    CHECK_INT(code_point, 0x10FFFF);
}

TEST(any_bytes_can_be_recovered_from_their_text)
{
    static const char alphabet[] = "a\xee\xbe\xbf\x80\xc3\xa9\xf0\xff";
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        char bytes[9] = "";
        for (size_t i = 0; i + 1 < sizeof bytes; i++)
            bytes[i] = alphabet[check_random(&seed, sizeof alphabet - 1)];
        cleanup_arena struct arena arena = {0};
        cleanup_buffer struct buffer recovered = {0};
        for (const char *text = text_from_bytes(&arena, bytes); *text;) {
            uint32_t code_point;
            size_t length = utf8_decode(span_of(text), &code_point);
            CHECK(length > 0);
            if (code_point >= 0xEF80 && code_point <= 0xEFFF)
                buffer_add_char(&recovered, code_point - 0xEF00);
            else
                buffer_add(&recovered, text, length);
            text += length;
        }
        CHECK_STRING(buffer_string(&recovered), bytes);
    }
}

TEST(a_path_is_below_a_folder_only_at_a_slash)
{
    CHECK_STRING(path_below("/a/b/c", "/a"), "b/c");
    CHECK_STRING(path_below("/a", "/a"), "");
    CHECK_STRING(path_below("/a", "/"), "a");
    CHECK(!path_below("/ab", "/a"));
    CHECK(!path_below("/a", "/a/b"));
}

TEST(a_program_is_found_where_execvp_would_find_it)
{
    cleanup_arena struct arena arena = {0};
    struct path_search search = {"/a::b:", "x"};
    EACH_STRING (expected, "/a/x", "./x", "b/x", "./x")
        CHECK_STRING(path_search_next(&search, &arena), expected);
    CHECK(!path_search_next(&search, &arena));

    CHECK_STRING(path_find_program(&arena, "/", "/etc:bin:/bin", "sh"), "bin/sh");
    CHECK_STRING(path_find_program(&arena, "/bin", "", "sh"), "./sh");
    CHECK_STRING(path_find_program(&arena, "/", "/etc", "bin/sh"), "bin/sh");
    CHECK(!path_find_program(&arena, "/etc", "/", "bin/sh"));
    CHECK(!path_find_program(&arena, "/", "/", "bin"));
    CHECK(!path_find_program(&arena, "/", "/etc", "group"));
}

TEST(making_folders_names_the_first_obstacle)
{
    struct error err;
    char base[] = "/tmp/weir-unit-XXXXXX";
    CHECK(mkdtemp(base) && chdir(base) == 0 && chmod(".", 0555) == 0);
    bool is_root = geteuid() == 0 && seteuid(65534) == 0;
    bool made = make_directories("a/b/c", 0700, &err);
    CHECK((!is_root || seteuid(0) == 0) && chdir("/") == 0 && rmdir(base) == 0);
    CHECK(!made && err.code == EACCES);
}

TEST(resolving_a_path_agrees_with_the_kernel)
{
    cleanup_arena struct arena arena = {0};
    struct error err;
    char base[] = "/tmp/weir-unit-XXXXXX";
    CHECK(mkdtemp(base) && chdir(base) == 0);
    cleanup_free char *root = getcwd(NULL, 0);
    CHECK_OK(make_directories("d/d/d", 0700, &err), err);
    CHECK(symlink("d/d", "l") == 0 && symlink("..", "d/l") == 0 && symlink(root, "d/d/l") == 0);
    CHECK(symlink("loop", "loop") == 0);

    static const char *const names[] = {"d", "d", "l", "l", ".", "..", ""};
    uint64_t seed = 2;
    int compared = 0;
    for (int round = 0; round < 3000; round++) {
        if (round % 1000 == 0)
            path_remember(round == 1000);
        const char *path = ".";
        for (int length = check_random(&seed, 7); length > 0; length--)
            path = arena_printf(&arena, "%s/%s", path, names[check_random(&seed, COUNT_OF(names))]);
        cleanup_free char *expected = realpath(path, NULL);
        struct path_walk walk = {0};
        CHECK_OK(path_resolve(&walk, root, path, &err), err);
        CHECK_INT(walk.missing, !expected);
        if (expected)
            CHECK_STRING(walk.resolved, expected);
        compared += expected != NULL;
    }
    CHECK(compared > 1000);
    CHECK(!path_resolve(&(struct path_walk){0}, root, "loop", &err) && err.code == ELOOP);
    CHECK(chdir("/") == 0);
    remove_tree(base);
}

TEST(a_message_arrives_whole_however_it_is_split)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    cleanup_channel struct channel sender = channel_over(ends[0]);
    cleanup_channel struct channel receiver = channel_over(ends[1]);
    queue_message(&sender, MESSAGE_VERDICT, NUMBERS(7, -1), "no");
    struct message message;
    struct error err;
    for (size_t i = 0; i < sender.outgoing.size; i++) {
        CHECK(!channel_next(&receiver, &message));
        CHECK(write(sender.fd, &sender.outgoing.data[i], 1) == 1);
        CHECK_OK(channel_fill(&receiver, CHANNEL_WAIT, &err), err);
    }
    CHECK(channel_next(&receiver, &message));
    CHECK_INT(message.type, MESSAGE_VERDICT);
    CHECK_INT(reader_int(&message.payload), 7);
    CHECK_INT(reader_int(&message.payload), -1);
    CHECK_STRING(reader_string(&message.payload), "no");
    CHECK(reader_finished(&message.payload));
}

TEST(an_oversized_message_is_refused_at_its_header)
{
    cleanup_channel struct channel receiver = channel_over(-1);
    buffer_put_int(&receiver.incoming, CHANNEL_MAX_PAYLOAD + 1);
    struct error err;
    CHECK(!channel_fill(&receiver, CHANNEL_NO_WAIT, &err));
    CHECK_CONTAINS(err.message, "larger than the limit");
}

/* A descriptor can be told by its count. */
static void queue_with_descriptors(struct channel *channel, int count, int *last, const char *text)
{
    for (int i = 0; i < count; i++)
        channel_attach(channel, eventfd(++*last, EFD_NONBLOCK));
    queue_message(channel, MESSAGE_JOIN, NUMBERS(count), text);
}

static int64_t take_count(struct channel *channel)
{
    cleanup_fd int fd = channel_take_fd(channel);
    eventfd_t count;
    return eventfd_read(fd, &count) == 0 ? (int64_t)count : -1;
}

TEST(descriptors_arrive_with_their_messages_however_the_stream_is_cut)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int)) == 0);
    cleanup_channel struct channel sender = channel_over(ends[0]);
    cleanup_channel struct channel receiver = channel_over(ends[1]);
    static char filler[30000];
    memset(filler, 'x', sizeof filler - 1);
    uint64_t seed = 1;
    struct error err;
    int sent = 0, taken = 0;
    for (int queued = 0, read = 0; read < 500;) {
        while (queued < read + 20 && check_random(&seed, 2)) {
            const char *text = filler + check_random(&seed, sizeof filler);
            queue_with_descriptors(&sender, check_random(&seed, 9), &sent,
                                   queued++ % 3 ? NULL : text);
        }
        CHECK_OK(channel_flush(&sender, CHANNEL_NO_WAIT, &err), err);
        CHECK_OK(channel_fill(&receiver, CHANNEL_NO_WAIT, &err), err);
        for (struct message message; channel_next(&receiver, &message); read++) {
            for (int64_t left = reader_int(&message.payload); left > 0; left--)
                CHECK_INT(take_count(&receiver), ++taken);
        }
    }
    CHECK(taken > 1000);
}

TEST(a_descriptor_that_there_is_no_room_for_does_not_shift_the_others)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    cleanup_channel struct channel sender = channel_over(ends[0]);
    cleanup_channel struct channel receiver = channel_over(ends[1]);
    struct error err;
    queue_with_descriptors(&sender, 3, &(int){0}, NULL);
    CHECK_OK(channel_flush(&sender, CHANNEL_WAIT, &err), err);

    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    for (int i = 0; i < 3; i++) {
        struct rlimit limit = {i == 1 ? 0 : usual.rlim_cur, usual.rlim_max};
        CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
        CHECK_OK(channel_fill(&receiver, CHANNEL_NO_WAIT, &err), err);
    }
    CHECK(channel_next(&receiver, &(struct message){0}));
    CHECK_INT(take_count(&receiver), 1);
    CHECK_INT(channel_take_fd(&receiver), -1);
    CHECK_INT(take_count(&receiver), 3);
}

TEST(a_bounded_log_keeps_its_latest_reports_whole)
{
    cleanup_fd int usual = dup(STDERR_FILENO);
    cleanup_fd int log = memfd_create("log", 0);
    CHECK(fcntl(log, F_SETFL, O_APPEND) == 0 && dup2(log, STDERR_FILENO) >= 0);
    report_keep_within(1000);
    for (int i = 0; i < 500; i++)
        report("number %d", i);
    report_keep_within(0);
    CHECK(dup2(usual, STDERR_FILENO) >= 0 && lseek(log, 0, SEEK_SET) == 0);

    cleanup_buffer struct buffer text = {0};
    struct error err;
    CHECK_OK(fd_read_all(log, 1000, &text, &err), err);
    CHECK(starts_with(text.data, "weir: earlier reports were dropped\nweir: number 4"));
    CHECK(strstr(text.data, "weir: number 498\nweir: number 499\n"));
}

TEST(a_large_backlog_is_not_moved_for_each_socketful)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    cleanup_channel struct channel sender = channel_over(ends[0]);
    cleanup_channel struct channel receiver = channel_over(ends[1]);
    cleanup_buffer struct buffer payload = {0};
    for (int64_t number = 0; number < 1 << 20; number++)
        buffer_put_int(&payload, number);
    channel_queue(&sender, MESSAGE_FILE, &payload);
    struct message message;
    struct error err;
    size_t moved = 0;
    while (!channel_next(&receiver, &message)) {
        size_t before = sender.outgoing.size;
        CHECK_OK(channel_flush(&sender, CHANNEL_NO_WAIT, &err), err);
        moved += sender.outgoing.size < before ? sender.outgoing.size : 0;
        CHECK_OK(channel_fill(&receiver, CHANNEL_WAIT, &err), err);
    }
    CHECK(span_equal(message.payload.rest, buffer_span(&payload)));
    CHECK(sender.outgoing.size == 0 && moved < 2 * payload.size);
}

TEST(base64_decodes_alike_wherever_a_line_breaks)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        cleanup_buffer struct buffer bytes = {0}, text = {0}, broken = {0}, decoded = {0};
        for (size_t left = 1 + check_random(&seed, 40); left; left--)
            buffer_add_char(&bytes, (char)check_random(&seed, 256));
        base64_add(&text, buffer_span(&bytes));
        int at = (int)check_random(&seed, text.size + 1);
        buffer_printf(&broken, "%.*s\n%s", at, text.data, text.data + at);
        CHECK(base64_decode(&decoded, buffer_span(&broken)));
        CHECK(span_equal(buffer_span(&decoded), buffer_span(&bytes)));
        broken.data[at] = '*';
        CHECK(!base64_decode(&decoded, buffer_span(&broken)));
    }
}
