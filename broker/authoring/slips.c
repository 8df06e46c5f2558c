#include "broker/authoring/slips.h"

#include "broker/command/grammar.h"
#include "common/text/text.h"

static const char *advise_on_effect(struct grammars *grammars, struct literal part,
                                    struct arena *arena)
{
    cleanup_buffer struct buffer all = {0};
    const char *text = arena_span(arena, part.text);
    struct string_list effects = grammars_effects(grammars);
    VEC_EACH (effect, &effects) {
        if (part.starts ? starts_with(*effect, text) : strstr(*effect, text) != NULL)
            return NULL;
        buffer_printf(&all, "%s%s", all.size ? ", " : "", *effect);
    }
    return arena_printf(arena, "the effects are: %s", buffer_string(&all));
}

/* Loading folds the synonyms in a whole command, but not in a pattern. Only whole words tell, since
 * "npm i" is also the start of "npm install". */
static const char *advise_on_command_start(struct grammars *grammars, const char *text,
                                           struct arena *arena)
{
    const char *end = strrchr(text, ' ');
    if (!end || strpbrk(text, "'\""))
        return NULL;
    const char *start = arena_span(arena, (struct span){text, end - text});
    struct string_list words = split_words(arena, arena_printf(arena, "%s x", start), " ");
    if (words.count < 2 || strchr(words.items[0], '/'))
        return NULL;
    /* Another name leads to this program, and the name itself to another tool. */
    const char *name = words.items[0];
    if (!string_equal(grammars_program(grammars, name), grammars_find(grammars, name).program))
        return NULL;
    struct command command = command_describe_words(grammars, words, arena);
    size_t size = strlen(command.line);
    /* A credential's token is in the arguments too, and the last word may have become one. */
    if (starts_with(command.line, arena_printf(arena, "%s ", start)) || size < 2 ||
        !string_equal(command.line + size - 2, " x") || strchr(command.line, '\''))
        return NULL;
    return arena_printf(arena, "Weir records such a command as `%.*s ...`", (int)(size - 2),
                        command.line);
}

static bool sets_a_variable(const char *command)
{
    size_t size = strspn(command, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return size && command[size] == '=';
}

static bool has_dot_step(const char *path, struct arena *arena)
{
    const char *steps = arena_printf(arena, "%s/", path);
    return strstr(steps, "/../") || strstr(steps, "/./") || strstr(steps, "//");
}

static const char *advise_on_whole(struct grammars *grammars, struct span field, const char *text,
                                   struct arena *arena)
{
    static const char *const programs[] = {"name", "caller", "ancestors", NULL};
    static const char *const words[] = {"server", "tool", "subcommand", "flags", NULL};
    bool is_bare_program = span_is_among(field, programs) && !strchr(text, '/');
    if (strchr(text, '*') && (is_bare_program || span_is_among(field, words)))
        return "only `like` takes * for any text";
    if (is_bare_program && strchr(text, ' '))
        return "it names a program, without its arguments";
    if (span_is(field, "cwd") && text[0] && text[1] && has_dot_step(text, arena))
        return "a path is recorded resolved, with no `..`, `.` or `//` inside";
    if (grammars_extended(grammars)) /* a user's grammar can add any word */
        return NULL;
    if (span_is(field, "subcommand") && (*text == '-' || strstr(text, " -")))
        return "a subcommand has no options; test `flags` for those";
    if (span_is(field, "flags") && strpbrk(text, "= "))
        return "each flag stands alone and without its value; test `args` for that";
    return NULL;
}

const char *slip_advise(struct grammars *grammars, struct literal literal, struct arena *arena)
{
    const char *text = arena_span(arena, literal.text);
    bool is_command = span_is(literal.field, "command");
    if (literal.starts && span_is(literal.field, "query") && *text == '?')
        return "a query is what follows the ?";
    if (literal.starts && is_command && sets_a_variable(text))
        return "a shell's variables are no part of a command; start with the program";
    if (literal.starts && literal.ends)
        return advise_on_whole(grammars, literal.field, text, arena);
    if (span_is(literal.field, "effect") || span_is(literal.field, "ancestor_effects"))
        return advise_on_effect(grammars, literal, arena);
    return literal.starts && is_command ? advise_on_command_start(grammars, text, arena) : NULL;
}
