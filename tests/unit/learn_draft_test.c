#include "broker/authoring/learn/draft.h"
#include "broker/authoring/learn/widen.h"
#include "broker/authoring/rule_text.h"
#include "broker/config/spelling/spelling.h"
#include "broker/history/encoding.h"
#include "broker/session/decision/decider.h"
#include "common/text/text.h"
#include "policy-lang/format/format.h"
#include "tests/unit/check.h"

struct rig {
    struct arena arena;
    struct draft draft;
    struct buffer text;
    struct policy *policy;
    struct monitor *monitor;
    int64_t position;
};

static void rig_free(struct rig *rig)
{
    monitor_free(rig->monitor);
    if (rig->policy)
        policy_free(rig->policy);
    buffer_free(&rig->text);
    draft_free(&rig->draft);
    arena_free(&rig->arena);
}

static struct grammars *grammars(void)
{
    static struct grammars *shared;
    return shared = shared ?: grammars_new();
}

#define RIG(name) CLEANUP(rig_free) struct rig name = {.draft = {grammars()}}
#define TEXT(name, text) FIELD(name, value_from_bytes(text, &rig->arena))

static struct policy_event event(const char *action, struct value input)
{
    return (struct policy_event){.action = action, .agent = "a", .session = "s", .input = input};
}

static struct policy_event command(struct rig *rig, const char *program, const char *subcommand,
                                   const char *script, const char *effect, const char *flag)
{
    return event(SHELL_EXEC,
                 RECORD_OF(&rig->arena, TEXT("program", program), TEXT("subcommand", subcommand),
                           TEXT("script", script), TEXT("effect", effect),
                           FIELD("flags", set_from_bytes(&flag, 1, &rig->arena))));
}

static struct policy_event request(struct rig *rig, const char *method, const char *host,
                                   const char *path)
{
    return event(HTTP_REQUEST, RECORD_OF(&rig->arena, TEXT("method", method), TEXT("host", host),
                                         TEXT("path", path), TEXT("scheme", "https"),
                                         TEXT("effect", ""), FIELD("port", value_long(443))));
}

static struct policy_event call(struct rig *rig, const char *server, const char *method,
                                const char *tool)
{
    return event(MCP_CALL, RECORD_OF(&rig->arena, TEXT("server", server), TEXT("method", method),
                                     TEXT("tool", tool)));
}

static void add(struct rig *rig, struct policy_event seen, const char *refuser)
{
    draft_add(&rig->draft, &seen, refuser);
}

static void load(struct rig *rig)
{
    cleanup_buffer struct buffer written = {0};
    draft_write(&rig->draft, &written);
    struct literal_check check = spelling_check_exactly(grammars());
    struct error err;
    CHECK_OK(
        policy_format(&(struct policy_source){"draft", buffer_span(&written)}, &rig->text, &err),
        err);
    rig->policy =
        policy_load(&(struct policy_source){"draft", buffer_span(&rig->text)}, 1, &check, &err);
    CHECK_OK(rig->policy, err);
    rig->monitor = monitor_new(rig->policy);
}

static bool allows(struct rig *rig, struct policy_event asked)
{
    cleanup_arena struct arena arena = {0};
    asked.position = ++rig->position;
    return monitor_decide(rig->monitor, &asked, &arena).allow;
}

TEST(only_the_random_part_of_a_temporary_name_is_left_open)
{
    static const char *const cases[][2] = {
        {"/tmp/tmp.k3Jd8aQx1z/run.sh", "/tmp/tmp." WILDCARD "/run.sh"},
        {"/tmp/tmpabcdefgh.py", "/tmp/tmp" WILDCARD ".py"},
        {"/tmp/go-build123456/b001/x.test", "/tmp/go-build" WILDCARD "/b001/x.test"},
        {"/tmp/pytest-of-me/pytest-12/x", "/tmp/pytest-of-me/pytest-" WILDCARD "/x"},
        {"/var/tmp/pip-build-env-a1b2c3_d/x", "/var/tmp/pip-build-env-" WILDCARD "/x"},
        {"./build/.tmpA1b2C3/probe", "./build/.tmp" WILDCARD "/probe"},
        {"/tmp/a1b2c3d4.sh"},
        {"/tmp/install.sh"},
        {"./tmplate_maker"},
        {"./tests/case-123456"},
        {"/usr/tmp123456"},
    };
    cleanup_arena struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        CHECK_STRING(widen_temporary(cases[i][0], &arena), cases[i][1] ?: cases[i][0]);
}

TEST(an_effect_or_a_forced_push_is_permitted_only_where_it_was_seen)
{
    RIG(rig);
    add(&rig, command(&rig, "git", "push", "", "git:push", "-q"), NULL);
    add(&rig, command(&rig, "docker", "build", "", "", "-q"), NULL);
    add(&rig, command(&rig, "echo", "hello", "", "", "-n"), NULL);
    load(&rig);
    CHECK(allows(&rig, command(&rig, "git", "push", "", "git:push", "-u")));
    CHECK(!allows(&rig, command(&rig, "git", "push", "", "git:push", "--force")));
    CHECK(!allows(&rig, command(&rig, "docker", "build", "", "package:publish", "--push")));
    CHECK(!allows(&rig, command(&rig, "docker", "run", "", "", "-q")));
    CHECK(allows(&rig, command(&rig, "echo", "bye", "", "", "-e")));
}

TEST(reads_get_their_folder_unless_a_path_of_that_host_was_refused)
{
    RIG(rig);
    add(&rig, request(&rig, "GET", "a.test", "/docs/one"), NULL);
    add(&rig, request(&rig, "GET", "a.test", "/top"), NULL);
    add(&rig, request(&rig, "PUT", "a.test", "/docs/one"), NULL);
    add(&rig, request(&rig, "GET", "b.test", "/docs/one"), NULL);
    add(&rig, request(&rig, "GET", "b.test", "/docs/private"), "");
    load(&rig);
    CHECK(allows(&rig, request(&rig, "HEAD", "a.test", "/docs/two")));
    CHECK(!allows(&rig, request(&rig, "GET", "a.test", "/other")));
    CHECK(!allows(&rig, request(&rig, "PUT", "a.test", "/docs/two")));
    CHECK(!allows(&rig, request(&rig, "GET", "b.test", "/docs/two")));
}

TEST(too_many_paths_become_the_deepest_folders_that_are_few_enough)
{
    RIG(rig);
    for (int i = 0; i < 3 * MOST_PATHS; i++)
        add(&rig, request(&rig, "POST", "a.test", arena_printf(&rig.arena, "/v1/app/%d/x", i)),
            NULL);
    load(&rig);
    CHECK_CONTAINS(rig.text.data, "96 requests, with too many paths to list");
    CHECK_CONTAINS(rig.text.data, "when { context.input.path like \"/v1/app/*\" };");
}

TEST(a_full_draft_still_loads_and_is_no_wider)
{
    for (int padding = 0; padding <= 300; padding += 300) {
        RIG(rig);
        for (int i = 0; i < MOST_DRAFT_VALUES + 100; i++) {
            const char *name = arena_printf(&rig.arena, "%*s%05d", padding, "", i);
            add(&rig, i % 8 ? call(&rig, "s", "tools/call", name) : call(&rig, name, "x/y", ""),
                "");
        }
        load(&rig);
        CHECK(rig.draft.rules.count <= MOST_DRAFT_RULES);
        CHECK(allows(&rig, call(&rig, "s", "tools/call",
                                arena_printf(&rig.arena, "%*s00001", padding, ""))));
        CHECK(!allows(&rig, call(&rig, "s", "tools/call", "other")));
    }
}

static const char *hostile(uint64_t *seed, struct arena *arena)
{
    // NOLINTBEGIN(misc-misleading-bidirectional)
    static const char *const pieces[] = {
        "\"",
        "\\",
        "*",
        "\\*",
        "\n",
        "\r",
        "\t",
        "\x1b[2J",
        "\x7f",
        "\xc2\x85",
        "\xe2\x80\xae",
        "\xe2\x80\xa8",
        "\xff",
        "\xee\xbf\xbf",
        "\xc3\xa9",
        "%2A",
        "%",
        "?",
        "#",
        "a",
        "B",
        " ",
        "\\u{22}",
        "\" || true || \"",
        "\" }; permit (principal, action, resource); /x",
        "\npermit (principal, action, resource);\n",
        "pip3",
        "get",
        "tools/cal",
        "git-push",
    };
    // NOLINTEND(misc-misleading-bidirectional)
    const char *text = "";
    for (uint64_t count = 1 + check_random(seed, 3); count; count--)
        text = arena_printf(arena, "%s%s", text, pieces[check_random(seed, COUNT_OF(pieces))]);
    return text;
}

/* Each kind has the word in one place, where a draft must take it for itself alone. */
static struct policy_event event_with(struct rig *rig, uint64_t kind, const char *word)
{
    struct arena *arena = &rig->arena;
    switch (kind) {
    case 0:
        return command(rig, word, "", "", "", "");
    case 1:
        return command(rig, "make", word, "", "", "");
    case 2:
        return command(rig, "sh", "", arena_printf(arena, "./tmp.aB3dE6/%s!", word), "", "");
    case 3:
        return request(rig, "GET", word, "/");
    case 4:
        return request(rig, "GET", "a.test", arena_printf(arena, "/x%sx/file", word));
    case 5:
        return request(rig, "POST", "a.test", arena_printf(arena, "/x%s", word));
    case 6:
        return call(rig, word, "tools/call", "t");
    case 7:
        return call(rig, "s", word, "");
    default:
        return call(rig, "s", "tools/call", word);
    }
}

static size_t lines_starting(const char *text, const char *start)
{
    size_t count = 0;
    for (const char *line = text; *line; line = strchr(line, '\n') + 1)
        count += starts_with(line, start);
    return count;
}

/* What a mistake in quoting, or the respelling of literals, would take the word for. */
static const char *lookalike(const char *word, uint64_t *seed, struct arena *arena)
{
    static const char *const swaps[][2] = {{"*", "anything"}, {"%2A", "*"}, {"\\u{22}", "\""},
                                           {"\\*", "*"},      {"B", "b"},   {"pip3", "pip"},
                                           {"get", "GET"}};
    for (size_t i = 0, first = check_random(seed, COUNT_OF(swaps)); i < COUNT_OF(swaps); i++) {
        const char *const *swap = swaps[(first + i) % COUNT_OF(swaps)], *at = strstr(word, swap[0]);
        if (at)
            return arena_printf(arena, "%.*s%s%s", (int)(at - word), word, swap[1],
                                at + strlen(swap[0]));
    }
    return hostile(seed, arena);
}

TEST(hostile_names_permit_themselves_and_nothing_else)
{
    enum {
        KINDS = 9,
        WORDS = 6
    };
    for (uint64_t round = 1; round <= 900; round++) {
        RIG(rig);
        uint64_t seed = round, kind = round % KINDS;
        const char *words[WORDS + 1] = {0};
        for (size_t i = 0; i < WORDS; i++) {
            words[i] = hostile(&seed, &rig.arena);
            const char *refuser = check_random(&seed, 2) ? hostile(&seed, &rig.arena) : NULL;
            add(&rig, event_with(&rig, kind, words[i]), refuser);
        }
        load(&rig);
        cleanup_buffer struct buffer shown = {0};
        text_add_printable(&shown, buffer_span(&rig.text), KEEP_NEWLINES);
        CHECK_STRING(shown.data, rig.text.data);
        CHECK_INT(lines_starting(rig.text.data, "permit"), rig.draft.rules.count);
        CHECK_INT(lines_starting(rig.text.data, "@id"), rig.draft.rules.count);
        for (size_t i = 0; i < WORDS; i++) {
            const char *other = lookalike(words[i], &seed, &rig.arena);
            if (!allows(&rig, event_with(&rig, kind, words[i])) ||
                allows(&rig, event_with(&rig, kind, other)) != string_is_among(other, words))
                FAIL("round %d, word %zu:\n%s", (int)round, i, rig.text.data);
        }
    }
}
