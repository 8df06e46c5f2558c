#include "broker/config/spelling.h"

#include "broker/command/grammar.h"
#include "broker/config/test_command.h"
#include "common/text.h"

static const char *recorded_as(const char *what, const char *spelling, struct arena *arena)
{
    cleanup_buffer struct buffer shown = {0};
    text_add_printable(&shown, span_of(spelling), ESCAPE_NEWLINES);
    return arena_printf(arena, "Weir records this %s as \"%s\"", what, buffer_string(&shown));
}

static const char *advise_program(struct grammars *grammars, const char *name, struct arena *arena)
{
    const char *program = grammars_program(grammars, name);
    return string_equal(program, name) ? NULL : recorded_as("program", program, arena);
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

static const char *advise_command(struct grammars *grammars, const char *line, struct arena *arena)
{
    /* These are spelt right, and parsing a grammar to learn that would slow every start. */
    if (!grammars_extended(grammars) && test_command_is_usual(line))
        return NULL;
    struct string_list words = split_words(arena, line, " ");
    if (words.count == 0 || strchr(words.items[0], '/'))
        return NULL;
    const char *name = words.items[0];
    if (words.count == 1 || needs_quotes(words))
        return advise_program(grammars, name, arena);
    /* Another name leads to this program, and the name itself to another tool. */
    if (!string_equal(grammars_program(grammars, name), grammars_find(grammars, name).program))
        return NULL;

    struct invocation invocation = {name, name, name, words.items, words.count};
    struct command command =
        command_describe(grammars, &(struct token_key){{0}}, &invocation, arena);
    for (size_t i = 0; i < command.args.count; i++)
        if (!string_equal(command.args.items[i], words.items[i + 1]))
            return "Weir records a token in place of a credential; match around it with `like`";
    return string_equal(command.line, line) ? NULL : recorded_as("command", command.line, arena);
}

static const char *advise_effect(struct grammars *grammars, const char *name, struct arena *arena)
{
    struct string_list effects = grammars_effects(grammars);
    if (!*name || list_contains(&effects, name))
        return NULL;
    struct suggestion nearest = {.word = span_of(name)};
    cleanup_buffer struct buffer all = {0};
    VEC_EACH (effect, &effects) {
        suggestion_offer(&nearest, span_of(*effect));
        buffer_add_string(&all, all.size ? ", " : "the effects are: ");
        text_add_printable(&all, span_of(*effect), ESCAPE_NEWLINES);
    }
    if (!nearest.best.size)
        return arena_span(arena, buffer_span(&all));
    cleanup_buffer struct buffer shown = {0};
    text_add_printable(&shown, nearest.best, ESCAPE_NEWLINES);
    return arena_printf(arena, "did you mean \"%s\"?", buffer_string(&shown));
}

static const char *advise(void *grammars, struct span field, struct span text, struct arena *arena)
{
    static const struct {
        const char *field;
        const char *(*advise)(struct grammars *grammars, const char *text, struct arena *arena);
    } checks[] = {
        {"program", advise_program},   {"caller", advise_program},
        {"ancestors", advise_program}, {"command", advise_command},
        {"effect", advise_effect},     {"ancestor_effects", advise_effect},
    };
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (span_is(field, checks[i].field))
            return checks[i].advise(grammars, arena_span(arena, text), arena);
    return NULL;
}

struct literal_check spelling_check(struct grammars *grammars)
{
    return (struct literal_check){advise, grammars};
}
