/* Works out which tool a file is, has its arguments parsed, and assembles the fields. */
#include "broker/command/command.h"

#include "broker/command/parse.h"
#include "common/path.h"
#include "common/text/text.h"

struct request {
    struct grammars *grammars;
    const struct token_key *key;
    const struct invocation *invocation;
    struct arena *arena;
};

/* The tool that the file is, before argv[0] has its say. */
static struct tool_match identify_file(const struct request *request)
{
    const struct invocation *invocation = request->invocation;
    if (invocation->installed_as)
        return grammars_find(request->grammars, invocation->installed_as);
    struct tool_match match = grammars_find(request->grammars, path_name(invocation->path));
    return match.tool ? match : grammars_find(request->grammars, invocation->called_as);
}

static bool is_separate_file(const struct tool_match *file)
{
    const struct grammar *command =
        file->command ? names_find(&file->tool->grammar.commands, span_of(file->command)) : NULL;
    return command && command->separate_file;
}

/* The interpreter's parse gives way to that of a tool which it runs. */
static struct parse parse_script_arguments(const struct request *request, const struct parse *outer)
{
    struct line *line = outer->line;
    struct tool_match inner = grammars_find(request->grammars, path_name(outer->runs));
    if (inner.tool && !inner.tool->interpreter) {
        if (inner.command)
            inner.command = redact_text(line->arena, request->key, inner.command);
        return parse_arguments(line, inner.tool, inner.command);
    }
    while (line_peek(line))
        line_take(line, ARGUMENT_MAY_BE_VALUE);
    return *outer;
}

static void add_word(struct buffer *text, const char *word)
{
    buffer_add_char(text, ' ');
    text_add_shell_word(text, word);
}

/* `first_word`, unless it is NULL, goes before the arguments. `folded` are the words to replace. */
static const char *format_line(const struct line *line, const char *program, const char *first_word,
                               const struct command_word *folded)
{
    const struct command_word **word_at =
        arena_new(line->arena, const struct command_word *, folded ? folded->index + 1 : 0);
    for (const struct command_word *word = folded; word; word = word->earlier)
        word_at[word->index] = word;

    cleanup_buffer struct buffer text = {0};
    text_add_shell_word(&text, program);
    if (first_word)
        add_word(&text, first_word);
    for (size_t i = 0; i < line->count; i++) {
        const struct command_word *named = folded && i <= folded->index ? word_at[i] : NULL;
        if (named && named->folded) {
            struct string_list words = split_words(line->arena, named->folded, " ");
            VEC_EACH (word, &words)
                add_word(&text, *word);
        }
        if (!named || named->implied)
            add_word(&text, line->shown.items[i]);
    }
    return arena_span(line->arena, buffer_span(&text));
}

static struct command describe_as(const struct request *request, struct tool_match match)
{
    const struct invocation *invocation = request->invocation;
    struct arena *arena = request->arena;
    struct line line = {
        .arena = arena,
        .given = invocation->argv + 1,
        .count = invocation->argc - 1,
        .shown = {arena_new(arena, const char *, invocation->argc - 1), 0},
        .redactor = redactor_start(arena, request->key, match.program),
        .flags = {arena},
    };
    const char *first_word = match.command ? redact_text(arena, request->key, match.command) : NULL;
    struct parse outer = parse_arguments(&line, match.tool, first_word);
    struct parse parse = outer.runs ? parse_script_arguments(request, &outer) : outer;

    struct command command = {
        .program = invocation->installed_as ? match.program : invocation->path,
        .subcommand = parse.subcommand,
        .effect = parse.effect,
        .args = line.shown,
        .flags = flags_finish(&line.flags),
        .script = outer.script,
        .on_repository =
            *parse.effect && parse.tool->git_dir_option && !parse.grammar->other_repository,
        .git_dir = "",
    };
    if (command.on_repository) {
        command.directories = parse.directories;
        command.git_dir = parse.git_dir;
    }
    if (invocation->installed_as && outer.first_word)
        first_word = outer.first_word;
    /* A writable file may be anything, so the tool's synonyms are not assumed for it. */
    if (!invocation->installed_as && match.command &&
        string_equal(path_name(invocation->path), path_name(invocation->argv[0])))
        first_word = NULL;
    command.line = format_line(&line, command.program, first_word,
                               invocation->installed_as ? outer.last_word : NULL);
    return command;
}

struct command command_describe(struct grammars *grammars, const struct token_key *key,
                                const struct invocation *invocation, struct arena *arena)
{
    struct request request = {grammars, key, invocation, arena};
    struct tool_match file = identify_file(&request);
    if (!file.tool || is_separate_file(&file))
        return describe_as(&request, file);

    const char *argv0 = path_name(invocation->argv[0]);
    struct tool_match called = grammars_find(grammars, argv0);
    if (list_contains(&file.tool->becomes, argv0) || (called.tool == file.tool && called.command))
        return describe_as(&request, called);

    /* Under any other argv[0], a git-status that is a link to git takes its command from the
     * arguments. Whether it is such a link can't be seen here, so an effect either way counts. */
    if (file.command) {
        struct command plain = describe_as(&request, (struct tool_match){file.tool, file.program});
        if (*plain.effect)
            return plain;
    }
    return describe_as(&request, file);
}

struct command command_describe_words(struct grammars *grammars, struct string_list words,
                                      struct arena *arena)
{
    const char *name = words.items[0];
    struct invocation invocation = {name, name, name, words.items, words.count};
    return command_describe(grammars, &(struct token_key){{0}}, &invocation, arena);
}
