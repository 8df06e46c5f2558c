#include "broker/config/spelling/spelling.h"

#include "broker/command/grammar.h"
#include "broker/config/spelling/exec.h"
#include "broker/config/spelling/network.h"
#include "broker/config/test_command.h"
#include "common/text/text.h"

static struct literal_fix review_program(struct grammars *grammars, const char *name,
                                         struct arena *arena)
{
    const char *program = grammars_program(grammars, name);
    if (string_equal(program, name))
        return (struct literal_fix){0};
    /* A name such as git-push stands for only a part of its program, and must not be widened. */
    const char *line = command_describe_words(grammars, (struct string_list){&name, 1}, arena).line;
    if (string_equal(line, program))
        return respell(name, program);
    return advise(
        arena_printf(arena, "Weir records this as the command `%s`; test `subcommand` too", line));
}

static bool needs_quotes(struct string_list words)
{
    VEC_EACH (word, &words) {
        cleanup_buffer struct buffer quoted = {0};
        text_add_shell_word(&quoted, *word);
        if (quoted.size != strlen(*word))
            return true;
    }
    return false;
}

static struct literal_fix review_command(struct grammars *grammars, const char *line,
                                         struct arena *arena)
{
    /* These are spelt right, and parsing a grammar to learn that would slow every start. */
    if (!grammars_extended(grammars) && test_command_is_usual(line))
        return (struct literal_fix){0};
    struct string_list words = split_words(arena, line, " ");
    if (words.count == 0 || strchr(words.items[0], '/'))
        return (struct literal_fix){0};
    const char *name = words.items[0];
    const char *program = grammars_program(grammars, name);
    if (needs_quotes(words) && !string_equal(program, name))
        return advise(arena_printf(arena, "Weir records this program as `%s`", program));
    if (needs_quotes(words))
        return (struct literal_fix){0};
    /* Another name leads to this program, and the name itself to another tool. */
    if (!string_equal(grammars_program(grammars, name), grammars_find(grammars, name).program))
        return (struct literal_fix){0};

    struct command command = command_describe_words(grammars, words, arena);
    for (size_t i = 0; i < command.args.count; i++)
        if (!string_equal(command.args.items[i], words.items[i + 1]))
            return advise(
                "Weir records a token in place of a credential; match around it with `like`");
    return respell(line, command.line);
}

struct literal_fix review_choice(const char *name, struct string_list choices, const char *plural,
                                 struct arena *arena)
{
    if (list_contains(&choices, name))
        return (struct literal_fix){0};
    struct suggestion nearest = {.word = span_of(name)};
    cleanup_buffer struct buffer all = {0};
    VEC_EACH (choice, &choices) {
        suggestion_offer(&nearest, span_of(*choice));
        buffer_add_string(&all, all.size ? ", " : "");
        text_add_printable(&all, span_of(*choice), ESCAPE_NEWLINES);
    }
    if (!nearest.best.size)
        return advise(arena_printf(arena, "the %s are: %s", plural, buffer_string(&all)));
    cleanup_buffer struct buffer shown = {0};
    text_add_printable(&shown, nearest.best, ESCAPE_NEWLINES);
    return advise(arena_printf(arena, "did you mean \"%s\"?", buffer_string(&shown)));
}

static struct literal_fix review_effect(struct grammars *grammars, const char *name,
                                        struct arena *arena)
{
    return *name ? review_choice(name, grammars_effects(grammars), "effects", arena)
                 : (struct literal_fix){0};
}

static struct literal_fix review(void *grammars, struct literal literal, struct arena *arena)
{
    static const struct {
        const char *field;
        struct literal_fix (*review)(struct grammars *grammars, const char *text,
                                     struct arena *arena);
    } checks[] = {
        {"program", review_program},   {"caller", review_program},
        {"ancestors", review_program}, {"command", review_command},
        {"effect", review_effect},     {"ancestor_effects", review_effect},
    };
    const char *advice = spelling_advise_on_exec(grammars, literal, arena);
    if (advice)
        return advise(advice);
    for (size_t i = 0; i < COUNT_OF(checks) && literal.starts && literal.ends; i++)
        if (span_is(literal.field, checks[i].field))
            return checks[i].review(grammars, arena_span(arena, literal.text), arena);
    return spelling_review_network(literal, arena);
}

struct literal_check spelling_check(struct grammars *grammars)
{
    return (struct literal_check){review, grammars};
}

static struct literal_fix review_exactly(void *grammars, struct literal literal,
                                         struct arena *arena)
{
    const char *spelling = spelling_review_network(literal, arena).spelling;
    if (!spelling)
        return review(grammars, literal, arena);
    /* A path with a ? or a * can be written only in its encoded form. */
    literal.text = span_of(spelling);
    struct literal_fix again = spelling_review_network(literal, arena);
    if (span_is(literal.field, "path") && (again.advice || again.spelling))
        return (struct literal_fix){.spelling = spelling};
    cleanup_buffer struct buffer shown = {0};
    text_add_printable(&shown, span_of(spelling), ESCAPE_NEWLINES);
    return advise(arena_printf(arena, "write \"%s%s%s\", as Weir records it",
                               literal.starts ? "" : "*", buffer_string(&shown),
                               literal.ends ? "" : "*"));
}

struct literal_check spelling_check_exactly(struct grammars *grammars)
{
    return (struct literal_check){review_exactly, grammars};
}
