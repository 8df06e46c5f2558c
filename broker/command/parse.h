/* Reads one tool's arguments by its grammar: options.c takes the options, parse.c the rest.
 * Meaning comes from the arguments as given, and every text that is kept from their redacted forms,
 * so redaction can neither change a parse nor be bypassed by one. */
#pragma once

#include "broker/command/flags.h"
#include "broker/command/grammar.h"

/* An argument that names a command, or part of one. */
struct command_word {
    size_t index;
    const char *folded; /* what stands for it in the `command` field; NULL for nothing */
    struct command_word *earlier;
    bool implied; /* the argument is an operand of the default command, and follows `folded` */
};

struct option_use {
    const struct tool_option *option;
    const char *value; /* "" if it has none */
    const struct option_use *earlier;
};

/* What the tools on one command line share: an interpreter, and the tool that it runs. */
struct line {
    struct arena *arena;
    const char *const *given;
    size_t count;
    struct string_list shown; /* the arguments read so far, redacted */
    struct redactor redactor;
    struct flags flags;
};

struct parse {
    struct line *line;
    const struct tool *tool;

    const struct grammar *grammar; /* of the innermost command so far */
    const char *first_word;        /* the listed command that came with the program's name */
    struct command_word *last_word;
    const struct option_use *last_option;
    size_t looked_ahead; /* where the last search for a listed command stopped */
    bool command_ahead;  /* whether it found one */
    bool options_ended;
    bool value_may_follow; /* the last argument looked like an option, but isn't a known one */
    struct string_list operands;

    const char *subcommand;
    const char *effect;
    const char *script; /* redacted */
    const char *runs;   /* an interpreter's script or module, whose arguments are still unread */
    struct string_list directories;
    const char *git_dir;
};

/* Reads the rest of `line`, or for an interpreter up to its script. `tool` is NULL for a
 * program without a grammar. `command`, unless it is NULL, is a first command word that came with
 * the program's name. */
struct parse parse_arguments(struct line *line, const struct tool *tool, const char *command);

/* Reads the next argument, `text`, as an option, with its value if it has one. */
void parse_option(struct parse *parse, const char *text);

static inline const char *line_peek(const struct line *line)
{
    return line->shown.count < line->count ? line->given[line->shown.count] : NULL;
}

/* Moves past an argument, and returns its redacted form. */
static inline const char *line_take(struct line *line, enum argument_role role)
{
    const char *shown = redact_argument(&line->redactor, line_peek(line), role);
    line->shown.items[line->shown.count++] = shown;
    return shown;
}
