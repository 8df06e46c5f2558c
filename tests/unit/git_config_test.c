#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "broker/git/config.h"
#include "common/file.h"
#include "tests/unit/check.h"

static struct git_config parse(struct arena *arena, const char *text)
{
    struct git_config config = {arena};
    struct error err;
    CHECK_OK(git_config_parse(&config, span_of(text), &err), err);
    return config;
}

static const char *render(const struct git_config *config)
{
    cleanup_buffer struct buffer text = {0};
    git_config_render(config, &text);
    return arena_span(config->arena, buffer_span(&text));
}

/* Git's versions differ on whether a tab or return inside a bare value becomes a space. */
static const char *level_blanks(struct arena *arena, struct buffer *listing)
{
    char *text = arena_span(arena, buffer_span(listing));
    for (size_t i = 0; i < listing->size; i++) {
        if (text[i] == '\t' || text[i] == '\r')
            text[i] = ' ';
    }
    return text;
}

static const char *our_listing(const struct git_config *config)
{
    cleanup_buffer struct buffer listing = {0};
    for (const struct git_setting *each = NULL; (each = git_config_next(config, each));)
        buffer_printf(&listing, "%s\n%s|", each->key, each->value);
    return level_blanks(config->arena, &listing);
}

/* NULL if git refuses the text. */
static const char *gits_listing(struct arena *arena, const char *text)
{
    cleanup_fd int input = memfd_create("input", 0);
    cleanup_fd int output = memfd_create("output", 0);
    struct error err;
    CHECK_OK(fd_write_all(input, span_of(text), &err), err);
    pid_t child = fork();
    if (child == 0) {
        lseek(input, 0, SEEK_SET);
        dup2(input, STDIN_FILENO);
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
        execlp("git", "git", "-C", "/", "config", "-z", "--list", "--file", "-", (char *)NULL);
        _exit(EXIT_NOT_FOUND);
    }
    int status;
    CHECK_INT(waitpid(child, &status, 0), child);
    if (WEXITSTATUS(status) == EXIT_NOT_FOUND)
        check_skip("git is not installed");
    if (status != 0)
        return NULL;

    cleanup_buffer struct buffer raw = {0};
    cleanup_buffer struct buffer listing = {0};
    lseek(output, 0, SEEK_SET);
    CHECK_OK(fd_read_all(output, GIT_CONFIG_LIMIT, &raw, &err), err);
    for (size_t at = 0; at < raw.size; at += strlen(raw.data + at) + 1)
        buffer_printf(&listing, "%s%s|", raw.data + at,
                      strchr(raw.data + at, '\n') ? "" : "\ntrue");
    return level_blanks(arena, &listing);
}

static const char *random_text(struct arena *arena, uint64_t *seed)
{
    static const char *const parts[] = {
        "[core]", "[A.b]", "[r \"X.y\"]", "[r \"", "\"]",  "[",  "]",   "\n",   "\n",   "\n",
        "\r\n",   "\r",    " ",           "\t",    "k=",   "k=", "K-1", " = v", "=",    "\"",
        "\"q\"",  "\\",    "\\\n",        "\\n",   "\\\"", "#",  ";",   ".",    "\xff", "\v",
    };
    const char *text = "[s]\nk=";
    for (uint64_t left = check_random(seed, 10); left; left--)
        text = arena_printf(arena, "%s%s", text, parts[check_random(seed, COUNT_OF(parts))]);
    return text;
}

TEST(what_is_accepted_means_the_same_to_git_before_and_after_an_edit)
{
    uint64_t seed = 1;
    int accepted = 0;
    for (int round = 0; round < 500; round++) {
        cleanup_arena struct arena arena = {0};
        const char *text = random_text(&arena, &seed);
        const char *expected = gits_listing(&arena, text);
        struct git_config config = {&arena};
        struct error err;
        if (!git_config_parse(&config, span_of(text), &err)) {
            CHECK(!expected || strchr(text, '\\'));
            continue;
        }
        accepted++;
        CHECK_STRING(our_listing(&config), expected ? expected : "refused");

        git_config_next(&config, NULL)->removed = true;
        git_config_add(&config, "core.added", random_text(&arena, &seed));
        git_config_add(&config, "new.a \"b\\.c.added", " x ");
        expected = gits_listing(&arena, render(&config));
        CHECK_STRING(our_listing(&config), expected ? expected : "refused");
    }
    CHECK(accepted > 150);
}

TEST(an_edit_keeps_comments_and_joins_the_existing_section)
{
    cleanup_arena struct arena arena = {0};
    struct git_config config = parse(&arena, "# mine\n[User]\n  name=A ; why\n\n[core]\nbare\n");
    git_config_add(&config, "user.email", "a@b");
    CHECK_STRING(render(&config),
                 "# mine\n[User]\n  name=A ; why\n\temail = a@b\n\n[core]\nbare\n");
}

TEST(a_section_goes_with_its_last_setting)
{
    cleanup_arena struct arena arena = {0};
    struct git_config config = parse(&arena, "[empty]\n[branch \"x\"]\n\tremote = o\n[a]\nb=1\n");
    git_config_find(&config, "branch.x.remote", NULL)->removed = true;
    CHECK_STRING(render(&config), "[empty]\n[a]\nb=1\n");
}

TEST(the_last_value_counts)
{
    cleanup_arena struct arena arena = {0};
    struct git_config config = parse(&arena, "\xef\xbb\xbf[a]b=1\n[A]B=2");
    CHECK_STRING(git_config_get(&config, "a.b"), "2");
    CHECK(git_config_has(&config, "a.b", "1"));
    CHECK(!git_config_get(&config, "a.c"));
}

TEST(each_of_many_keys_has_its_own_values_in_order)
{
    cleanup_arena struct arena arena = {0};
    struct git_config config = parse(&arena, "[b \"7\"]\nk=gone\n[a]\nk=x\n[b \"7\"]\nk=first\n");
    git_config_find(&config, "b.7.k", NULL)->removed = true;
    for (int i = 0; i < 5000; i++)
        git_config_add(&config, arena_printf(&arena, "b.%d.k", i), arena_printf(&arena, "%d", i));
    for (int i = 0; i < 5000; i++)
        CHECK_STRING(git_config_get(&config, arena_printf(&arena, "b.%d.k", i)),
                     arena_printf(&arena, "%d", i));
    CHECK_STRING(git_config_find(&config, "b.7.k", NULL)->value, "first");
    CHECK_CONTAINS(render(&config), "k=first\n\tk = 7\n");
}

TEST(malformed_text_is_refused_with_its_line)
{
    cleanup_arena struct arena arena = {0};
    struct git_config config = {&arena};
    struct error err;
    CHECK(!git_config_parse(&config, SPAN("[a]\nb = 1\nc = \"open\n"), &err));
    CHECK_CONTAINS(err.message, "line 3");
    CHECK(!git_config_parse(&config, SPAN("[a]\nb = continued\\\n"), &err));
    CHECK(!git_config_parse(&config, SPAN("[a]\nb = 1\0\n[core]\npager = x\n"), &err));
}
