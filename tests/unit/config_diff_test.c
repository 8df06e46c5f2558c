#include <sys/param.h>

#include "broker/config/diff.h"
#include "tests/unit/check.h"

static void check_diff(const char *before, const char *after, const char *expected)
{
    cleanup_buffer struct buffer out = {0};
    diff_add(&out, span_of(before), span_of(after));
    CHECK_STRING(buffer_string(&out), expected);
}

TEST(equal_texts_have_no_hunks)
{
    check_diff("", "", "");
    check_diff("a\nb\n", "a\nb\n", "");
}

TEST(a_new_or_removed_text_is_shown_whole)
{
    check_diff("", "a\nb\n", "@@ -0,0 +1,2 @@\n+a\n+b\n");
    check_diff("a\n", "", "@@ -1,1 +0,0 @@\n-a\n");
}

TEST(distant_changes_get_their_own_hunks_with_context)
{
    check_diff("a\n1\n2\n3\n4\n5\n6\n7\nb\n", "A\n1\n2\n3\n4\n5\n6\n7\nB\n",
               "@@ -1,4 +1,4 @@\n-a\n+A\n 1\n 2\n 3\n@@ -6,4 +6,4 @@\n 5\n 6\n 7\n-b\n+B\n");
}

TEST(near_changes_share_a_hunk)
{
    check_diff("a\n1\nb\n", "1\nB\n", "@@ -1,3 +1,2 @@\n-a\n 1\n-b\n+B\n");
}

TEST(invisible_changes_are_made_visible)
{
    check_diff("a\n", "a", "@@ -1,1 +1,1 @@\n-a\n+a\n\\ No newline at end of file\n");
    check_diff("", "x\r\x1b[2K\xff\n", "@@ -0,0 +1,1 @@\n+x\\x0d\\x1b[2K\\xff\n");
}

enum {
    MOST_LINES = 24
};

/* Each line is one letter. */
static size_t add_random_lines(struct buffer *text, uint64_t *seed)
{
    size_t count = check_random(seed, MOST_LINES + 1);
    for (size_t i = 0; i < count; i++)
        buffer_printf(text, "%c\n", (char)('a' + check_random(seed, 3)));
    return count;
}

static size_t count_common_lines(struct span a, struct span b)
{
    size_t common[MOST_LINES + 1][MOST_LINES + 1] = {0};
    for (size_t i = 0; i < a.size / 2; i++) {
        for (size_t j = 0; j < b.size / 2; j++)
            common[i + 1][j + 1] = a.data[2 * i] == b.data[2 * j]
                                       ? common[i][j] + 1
                                       : MAX(common[i][j + 1], common[i + 1][j]);
    }
    return common[a.size / 2][b.size / 2];
}

static void apply(const char *diff, const char *before, struct buffer *out)
{
    const char *next = before;
    for (const char *line = diff; *line; line = strchr(line, '\n') + 1) {
        if (*line == '@') {
            const char *start = before + 2 * MAX(strtol(line + 4, NULL, 10) - 1, 0);
            buffer_add(out, next, start - next);
            next = start;
            continue;
        }
        if (*line != '+') {
            CHECK_INT(*next, line[1]);
            next += 2;
        }
        if (*line != '-')
            buffer_add(out, line + 1, 2);
    }
    buffer_add_string(out, next);
}

TEST(a_diff_is_minimal_and_turns_the_old_text_into_the_new)
{
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        cleanup_buffer struct buffer before = {0}, after = {0}, diff = {0}, patched = {0};
        size_t lines = add_random_lines(&before, &seed);
        lines += add_random_lines(&after, &seed);
        struct diff_totals totals = diff_add(&diff, buffer_span(&before), buffer_span(&after));
        apply(buffer_string(&diff), buffer_string(&before), &patched);
        CHECK_STRING(buffer_string(&patched), buffer_string(&after));
        CHECK_INT(totals.added + totals.removed,
                  lines - 2 * count_common_lines(buffer_span(&before), buffer_span(&after)));
    }
}

static struct diff_totals diff_of_long_texts(int lines, int change_every)
{
    cleanup_buffer struct buffer before = {0}, after = {0}, diff = {0};
    for (int i = 0; i < lines; i++) {
        buffer_printf(&before, "old %d\n", i);
        buffer_printf(&after, "%s %d\n", i % change_every ? "old" : "new", i);
    }
    return diff_add(&diff, buffer_span(&before), buffer_span(&after));
}

TEST(a_few_changes_in_a_long_text_are_found_exactly)
{
    CHECK_INT(diff_of_long_texts(200000, 2000).added, 100);
}

TEST(very_many_changes_are_found_between_unique_lines)
{
    CHECK_INT(diff_of_long_texts(200000, 2).added, 100000);
}
