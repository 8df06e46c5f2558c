/* Whatever a shim says and in whatever order, the broker answers each exec that it understands,
 * records all of it, and ends up holding nothing. */
#include "tests/fuzz/frames.h"
#include "tests/fuzz/require.h"
#include "tests/unit/broker_rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct rig *rig;

/* Ids count back from the latest record, or are 0. */
static int64_t next_action(struct span *input)
{
    uint8_t back = next_byte(input) % 16;
    return back ? rig->decider.history.head.seq + 2 - back : 0;
}

static const char *next_word(struct span *input, struct arena *arena)
{
    static const char *const likely[] = {"",   "/",   "/work", "/work/a", "git", "push",
                                         "-C", "env", "sh",    "node",    "..",  "../a"};
    uint8_t choice = next_byte(input);
    return choice < 192 ? likely[choice % COUNT_OF(likely)]
                        : arena_span(arena, next_bytes(input, choice - 192));
}

static const char **next_words(struct span *input, size_t count, struct arena *arena)
{
    const char **words = arena_new(arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        words[i] = next_word(input, arena);
    return words;
}

static void next_exec(struct span *input, struct buffer *out)
{
    cleanup_arena struct arena arena = {0};
    const char **words = next_words(input, 7, &arena);
    struct exec_request request = {next_byte(input) % 4,
                                   0,
                                   words[0],
                                   words[1],
                                   words[2],
                                   words[3],
                                   words[4],
                                   .interpreter = {.path = words[5], words[6]}};
    request.parent = next_action(input);
    request.interprets = next_action(input);
    request.interpreted_argument = next_byte(input) % 4;
    request.argv = next_words(input, request.argc = next_byte(input) % 8, &arena);
    request.interpreter.word_count = next_byte(input) % 4;
    request.interpreter.words = next_words(input, request.interpreter.word_count, &arena);
    exec_request_put(out, &request);
}

static void next_file_use(struct span *input, int64_t type, struct buffer *out)
{
    cleanup_arena struct arena arena = {0};
    if (type == MESSAGE_FS_ASK)
        buffer_put_int(out, next_byte(input));
    buffer_put_int(out, next_action(input));
    next_payload(input, type == MESSAGE_FS_ASK ? "nnn" : "n", out);
    for (int paths = type == MESSAGE_FS_ASK ? 3 : 1; paths > 0; paths--)
        buffer_put_string(out, next_word(input, &arena));
}

static void play(struct span *input)
{
    static const struct {
        int64_t type;
        const char *shape;
    } others[] = {{MESSAGE_OUTCOME, "nnn"},   {MESSAGE_REPOSITORY, "ns"}, {MESSAGE_DIALLED, "nn"},
                  {MESSAGE_CONNECTED, "nns"}, {MESSAGE_CAUGHT_UP, ""},    {MESSAGE_EXEC, NULL},
                  {MESSAGE_FS_ASK},           {MESSAGE_FS_SEEN},          {MESSAGE_FS_OUTCOME, "n"},
                  {MESSAGE_FS_WITHDRAW, "n"}, {MESSAGE_CEILING_HIT, "s"}};
    size_t choice = next_byte(input) % (2 * COUNT_OF(others));
    int64_t type = choice < COUNT_OF(others) ? others[choice].type : MESSAGE_EXEC;
    cleanup_buffer struct buffer payload = {0};
    if (type == MESSAGE_CEILING_HIT)
        buffer_put_int(&payload, next_byte(input) % (CEILING_COUNT + 2) - 1);
    if (type == MESSAGE_OUTCOME || type == MESSAGE_FS_OUTCOME || type == MESSAGE_CEILING_HIT)
        buffer_put_int(&payload, next_action(input));
    if (type == MESSAGE_FS_ASK || type == MESSAGE_FS_SEEN)
        next_file_use(input, type, &payload);
    else if (choice < COUNT_OF(others))
        next_payload(input, others[choice].shape, &payload);
    else
        next_exec(input, &payload);

    struct buffer *answers = &rig->shim.channel.outgoing;
    buffer_resize(answers, 0);
    bool understood = rig_take(rig, type, &payload);
    require((answers->size > 0) ==
            (understood &&
             (type == MESSAGE_EXEC || type == MESSAGE_REPOSITORY || type == MESSAGE_FS_ASK)));
    decider_flush(&rig->decider);
    require(rig->decider.endings.count == 0);
}

static void end_session(void)
{
    rig_free(&rig);
}

/* A history for each input would take most of the time. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static unsigned inputs;
    if (!rig)
        atexit(end_session);
    else if (inputs % 2000 == 0)
        end_session();
    if (inputs++ % 2000 == 0)
        rig = rig_new();
    struct span input = {(const char *)data, size};
    for (int turns = 0; input.size && turns < 16; turns++)
        play(&input);
    return 0;
}
