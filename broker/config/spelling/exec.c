#include "broker/config/spelling/exec.h"

#include "broker/command/grammar.h"
#include "common/text/text.h"

#define STAR_ADVICE "only `like` takes * for any text"

static const char *quoted(const char *text, struct arena *arena)
{
    return value_text(arena, &(struct value){VALUE_STRING, .string = span_of(text)});
}

static const char *advise_on_installed(const char *text, struct arena *arena)
{
    static const char *const read_only[] = {"/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/"};
    for (size_t i = 0; i < COUNT_OF(read_only); i++) {
        if (string_equal(text, read_only[i]))
            return "an installed program goes by its name; test `program_path` for its folder";
        if (starts_with(text, read_only[i]))
            return arena_printf(arena,
                                "an installed program goes by its name: write %s, or test "
                                "`program_path`",
                                quoted(text + strlen(read_only[i]), arena));
    }
    return NULL;
}

static const char *advise_on_program(const char *text, bool is_whole, struct arena *arena)
{
    if (strchr(text, '/'))
        return advise_on_installed(text, arena);
    if (is_whole && strchr(text, ' '))
        return "a program has no arguments; test `subcommand` or `command` for those";
    return is_whole && strchr(text, '*') ? STAR_ADVICE : NULL;
}

static const char *advise_on_command(const char *text, bool is_whole, struct arena *arena)
{
    if (!is_whole || strchr(text, '\''))
        return advise_on_installed(text, arena);
    if (strchr(text, '*'))
        return STAR_ADVICE;
    if (strpbrk(text, "&|;"))
        return "each command of a shell's line is judged by itself; name one";
    if (strchr(text, '"'))
        return "Weir puts an argument in single quotes, where it needs any";
    return advise_on_installed(text, arena);
}

static const char *advise_on_path(const char *text, bool is_whole, struct arena *arena)
{
    size_t size = strlen(text);
    if (is_whole && size > 1 && text[size - 1] == '/')
        return "a path has no / at its end";
    if (*text == '/' || starts_with(text, "./") || starts_with(text, "~/") ||
        string_equal(text, ".") || string_equal(text, "~"))
        return NULL;
    return arena_printf(arena, "a path starts with ./ in the workspace, ~/ in home, or else /: %s",
                        quoted(arena_printf(arena, "./%s", text), arena));
}

const char *spelling_advise_on_exec(const struct grammars *grammars, struct literal literal,
                                    struct arena *arena)
{
    if (span_is(literal.field, "name") && memchr(literal.text.data, '/', literal.text.size))
        return "a name has no folder; test `program_path` for that";
    if (!literal.starts || !literal.text.size)
        return NULL;
    const char *text = arena_span(arena, literal.text);
    if (span_is(literal.field, "program"))
        return advise_on_program(text, literal.ends, arena);
    if (span_is(literal.field, "command"))
        return advise_on_command(text, literal.ends, arena);
    if (span_is(literal.field, "cwd") || span_is(literal.field, "file") ||
        span_is(literal.field, "program_path"))
        return advise_on_path(text, literal.ends, arena);
    /* A user's grammar can add any word. */
    if (span_is(literal.field, "flags") && *text != '-' && !grammars_extended(grammars))
        return arena_printf(arena, "a flag has its dashes: write %s, or test `args` for an operand",
                            quoted(arena_printf(arena, text[1] ? "--%s" : "-%s", text), arena));
    return NULL;
}

const char *spelling_advise_for_program(struct grammars *grammars, const char *program,
                                        struct span field, const char *text, struct arena *arena)
{
    bool is_flag = span_is(field, "flags");
    /* A long option may be a subcommand's own, and look like an abbreviation without it. */
    if (!*program ||
        (is_flag ? starts_with(text, "--") && !strchr(text, '=') : !span_is(field, "subcommand")))
        return NULL;
    struct string_list words = split_words(arena, arena_printf(arena, "%s %s", program, text), " ");
    if (words.count < 2)
        return NULL;
    if (words.count > 2 && string_equal(words.items[1], program))
        return "a subcommand does not repeat its program's name";
    struct command command = command_describe_words(grammars, words, arena);
    if (!is_flag && *command.subcommand && !string_equal(command.subcommand, text))
        return arena_printf(arena, "Weir records this subcommand as %s",
                            quoted(command.subcommand, arena));
    if (is_flag && command.flags.count && !list_contains(&command.flags, text))
        return arena_printf(arena, "each flag stands alone and without its value, such as %s",
                            quoted(command.flags.items[0], arena));
    return NULL;
}
