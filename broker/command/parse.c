#include "broker/command/parse.h"

#include <ctype.h>
#include <fnmatch.h>
#include <sys/param.h>

/* A program without a grammar is taken to have one word of subcommand. */
static const struct tool unknown_tool = {.grammar.words = 1, .unknown = true};

/* The first pattern that fits decides; one that starts with '!' says no. */
static bool matches(struct string_list patterns, const char *text)
{
    VEC_EACH (pattern, &patterns) {
        bool excludes = **pattern == '!';
        if (fnmatch(*pattern + excludes, text, 0) == 0)
            return !excludes;
    }
    return false;
}

static bool looks_like_option(const char *argument)
{
    return argument[0] == '-' && argument[1];
}

static bool looks_like_command(const char *argument)
{
    if (!isalpha((unsigned char)*argument))
        return false;
    while (isalnum((unsigned char)*argument) || (*argument && strchr("-_:", *argument)))
        argument++;
    return !*argument;
}

static const struct grammar *find_command(const struct parse *parse, const char *word)
{
    const struct grammar *command = names_find(&parse->grammar->commands, span_of(word));
    if (command || !parse->tool->abbreviated_commands || parse->grammar->parent || !*word)
        return command;
    struct completion completion = {.prefix = span_of(word)};
    names_complete(&parse->grammar->commands, &completion);
    return completion.meaning;
}

static const struct grammar *unlisted_command(const struct parse *parse, const char *name)
{
    struct arena *arena = parse->line->arena;
    const char *outer = parse->grammar->path;
    struct grammar *command = arena_new(arena, struct grammar, 1);
    command->parent = parse->grammar;
    command->name = name;
    command->path = outer ? arena_printf(arena, "%s %s", outer, name) : name;
    return command;
}

/* Whether the next operand names a command, be it listed or not. */
static bool needs_command(const struct parse *parse)
{
    const struct grammar *grammar = parse->grammar;
    int depth = 0;
    for (; grammar->parent && !grammar->words_given; grammar = grammar->parent)
        depth++;
    return parse->operands.count == 0 && depth < grammar->words;
}

/* The outer options are hidden from the command's rules: `git -C x branch` is no `branch -C`. */
static void enter(struct parse *parse, const struct grammar *command)
{
    struct flags *flags = &parse->line->flags;
    VEC_EACH (name, &flags->names)
        if (names_find(&parse->grammar->options, span_of(*name)))
            flags_cancel(flags, *name);
    parse->looked_ahead = 0;
    parse->grammar = command->same_as ? command->same_as : command;
}

/* Enters the command that the last argument named. */
static void enter_by_word(struct parse *parse, const struct grammar *command)
{
    struct command_word *word = arena_new(parse->line->arena, struct command_word, 1);
    *word = (struct command_word){parse->line->shown.count - 1, command->name, parse->last_word};
    parse->last_word = word;
    if (command->same_as) {
        for (; word->earlier; word = word->earlier)
            word->folded = NULL;
        word->folded = command->same_as->path;
    }
    enter(parse, command);
}

/* Returns false if there is none. Else the last argument is to be its first operand. */
static bool enter_default_command(struct parse *parse)
{
    const char *name = parse->grammar->default_command;
    const struct grammar *command = name ? find_command(parse, name) : NULL;
    if (!command)
        return false;
    enter_by_word(parse, command);
    parse->last_word->implied = true;
    return true;
}

/* After an option that the grammar lacks, is the next argument its value? It is taken to be if only
 * options and their possible values lie between it and a listed command. */
static bool listed_command_follows(struct parse *parse)
{
    const struct line *line = parse->line;
    if (parse->looked_ahead > line->shown.count)
        return parse->command_ahead;
    size_t at = line->shown.count + 1;
    for (; at < line->count; at++)
        if (!looks_like_option(line->given[at]) &&
            (find_command(parse, line->given[at]) || !looks_like_option(line->given[at - 1])))
            break;
    parse->looked_ahead = at;
    parse->command_ahead = at < line->count && find_command(parse, line->given[at]);
    return parse->command_ahead;
}

static void add_operand(struct parse *parse, const char *given, const char *shown)
{
    const struct tool *tool = parse->tool;
    parse->operands.items[parse->operands.count++] = given;
    size_t last = parse->grammar->options_until;
    parse->options_ended |= last && parse->operands.count >= last && !parse->value_may_follow;
    if (!tool->interpreter || parse->operands.count > 1)
        return;
    parse->options_ended = true;
    if (!string_equal(given, "-") &&
        !flags_any_in_force(&parse->line->flags, &tool->no_script_options)) {
        parse->script = shown;
        parse->runs = given;
    }
}

/* Reads the next argument, `given`, which is not an option. */
static void parse_word(struct parse *parse, const char *given)
{
    const struct tool *tool = parse->tool;
    bool first = parse->operands.count == 0;
    bool needed = needs_command(parse);

    /* In `git stash -- list`, where no command is needed, the word is a file. */
    bool may_be_command = needed || (first && !parse->options_ended);
    const struct grammar *command = may_be_command ? find_command(parse, given) : NULL;
    bool passed_over =
        !command && ((first && !parse->last_word && matches(tool->skip, given)) ||
                     (needed && parse->value_may_follow && listed_command_follows(parse)));

    const char *shown =
        line_take(parse->line,
                  command || tool->plain_operands ? ARGUMENT_IS_NO_VALUE : ARGUMENT_MAY_BE_VALUE);
    if (passed_over || (!command && needed && shown != given))
        return;
    if (!command && needed && !enter_default_command(parse) && looks_like_command(given))
        command = unlisted_command(parse, given);
    if (command)
        enter_by_word(parse, command);
    else
        add_operand(parse, given, shown);
}

static bool has_value(const struct parse *parse, const struct effect_rule *rule)
{
    for (const struct option_use *use = parse->last_option; use; use = use->earlier)
        VEC_EACH (name, &rule->with)
            if (list_contains(&use->option->spellings, *name) && matches(rule->values, use->value))
                return true;
    return false;
}

static bool rule_applies(const struct parse *parse, const struct effect_rule *rule)
{
    const struct flags *flags = &parse->line->flags;
    if ((rule->with.count && !flags_any_in_force(flags, &rule->with)) ||
        flags_any_in_force(flags, &rule->without) || parse->operands.count < (size_t)rule->operands)
        return false;
    if ((rule->values.count && !has_value(parse, rule)) ||
        (rule->operand_is.count &&
         !matches(rule->operand_is, parse->operands.items[rule->operands - 1])))
        return false;
    if (rule->matching.count == 0)
        return true;
    for (size_t i = MAX(rule->operands - 1, 0); i < parse->operands.count; i++)
        if (matches(rule->matching, parse->operands.items[i]))
            return true;
    return false;
}

/* Only straight after the command and alone: elsewhere it may be an unknown option's value. */
static bool asks_for_help(const struct parse *parse, size_t start)
{
    const struct line *line = parse->line;
    size_t next = parse->last_word ? parse->last_word->index + 1 : start;
    return next + 1 == line->count && list_contains(&parse->tool->help, line->given[next]) &&
           parse->operands.count == 0;
}

static const char *apply_rules(struct parse *parse)
{
    const char *effect = NULL;
    for (const struct effect_rule *rule = parse->grammar->rules; rule; rule = rule->next) {
        if (!rule_applies(parse, rule))
            continue;
        effect = effect ? effect : rule->effect;
        parse->subcommand = parse->subcommand ? parse->subcommand : rule->subcommand;
        for (size_t i = 0; i < rule->flags.count; i++)
            flags_add(&parse->line->flags, span_of(rule->flags.items[i]));
    }
    return effect ? effect : parse->grammar->effect;
}

/* A shell's +o is the one kind of option that has no dash. */
static bool is_option(const struct parse *parse, const char *argument)
{
    return looks_like_option(argument) ||
           (argument[0] == '+' && names_find(&parse->grammar->options, span_of(argument)));
}

struct parse parse_arguments(struct line *line, const struct tool *tool, const char *command)
{
    size_t start = line->shown.count;
    struct parse parse = {
        .line = line, .tool = tool ? tool : &unknown_tool, .script = "", .git_dir = ""};
    parse.grammar = &parse.tool->grammar;
    parse.operands.items = arena_new(line->arena, const char *, line->count - start);
    if (parse.tool->directory_option)
        parse.directories.items = arena_new(line->arena, const char *, line->count - start);
    if (command) {
        const struct grammar *listed = find_command(&parse, command);
        enter(&parse, listed ? listed : unlisted_command(&parse, command));
        parse.first_word = listed ? listed->name : NULL;
    }

    for (const char *argument; !parse.runs && (argument = line_peek(line));) {
        if (parse.options_ended || !is_option(&parse, argument)) {
            parse_word(&parse, argument);
            parse.value_may_follow = false;
        } else if (string_equal(argument, "--")) {
            line_take(line, ARGUMENT_IS_NO_VALUE);
            parse.options_ended = true;
        } else {
            parse_option(&parse, argument);
        }
    }
    const char *effect = apply_rules(&parse);
    parse.effect = effect && !asks_for_help(&parse, start) ? effect : "";
    if (!parse.subcommand)
        parse.subcommand = parse.grammar->path ? parse.grammar->path : "";
    return parse;
}
