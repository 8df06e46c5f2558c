/* Turns each spelling of an option into flags, and takes its value. */
#include <ctype.h>

#include "broker/command/parse.h"

enum {
    LONGEST_OPTION = 80
};

/* An argument that starts with a dash. */
struct option_word {
    const char *text;
    size_t visible; /* bytes before any credential */
};

static const struct tool_option *find_exact(const struct grammar *grammar, struct span name)
{
    const struct tool_option *option = names_find(&grammar->options, name);
    for (; grammar && !option; grammar = grammar->parent)
        option = names_find(&grammar->global_options, name);
    return option;
}

static const struct tool_option *find_long(const struct parse *parse, struct span name)
{
    const struct tool_option *option = find_exact(parse->grammar, name);
    if (option || !parse->tool->abbreviated_options || name.size <= 2 || name.data[1] != '-')
        return option;
    struct completion completion = {.prefix = name};
    names_complete(&parse->grammar->options, &completion);
    for (const struct grammar *grammar = parse->grammar; grammar; grammar = grammar->parent)
        names_complete(&grammar->global_options, &completion);
    return completion.meaning;
}

struct spelling {
    char text[LONGEST_OPTION];
};

/* `prefix`, then `name`; empty if that is too long to be an option. */
static struct span respell(struct spelling *room, const char *prefix, struct span name)
{
    size_t size = strlen(prefix) + name.size;
    if (size >= sizeof room->text)
        return SPAN("");
    memcpy(stpcpy(room->text, prefix), name.data, name.size);
    return (struct span){room->text, size};
}

/* `name` as it is with one dash more, or one less. */
static struct span with_other_dashes(struct spelling *room, struct span name)
{
    return name.size > 1 && name.data[1] == '-' ? span_after(name, 1) : respell(room, "-", name);
}

static void add_flag(struct parse *parse, struct span name)
{
    flags_add(&parse->line->flags, name);
    if (parse->tool->one_dash_options && parse->tool->no_clusters) {
        struct spelling room;
        struct span twin = with_other_dashes(&room, name);
        if (twin.size)
            flags_add(&parse->line->flags, twin);
    }
}

static bool is_named(const struct tool_option *option, const char *name)
{
    return name && list_contains(&option->spellings, name);
}

/* Only a tool's own options select a repository: `git commit -C` is another matter. */
static void note_repository(struct parse *parse, const struct tool_option *option,
                            const char *value)
{
    const struct tool *tool = parse->tool;
    if (parse->grammar != &tool->grammar)
        return;
    if (value && is_named(option, tool->directory_option))
        parse->directories.items[parse->directories.count++] = value;
    else if (value && is_named(option, tool->git_dir_option))
        parse->git_dir = value;
    else if (!*parse->git_dir && is_named(option, tool->bare_option))
        parse->git_dir = ".";
}

/* `value` is what was attached to the option, or NULL. */
static void use_option(struct parse *parse, const struct tool_option *option, const char *value)
{
    if (!value && option->value == REQUIRED_VALUE && (value = line_peek(parse->line))) {
        line_take(parse->line, ARGUMENT_IS_VALUE);
        parse->value_may_follow = value[0] == '-';
    }
    struct string_list spellings = option->spellings;
    VEC_EACH (spelling, &spellings) {
        add_flag(parse, span_of(*spelling));
        parse->options_ended |= list_contains(&parse->grammar->last_options, *spelling);
    }
    struct option_use *use = arena_new(parse->line->arena, struct option_use, 1);
    *use = (struct option_use){option, value ? value : "", parse->last_option};
    parse->last_option = use;
    note_repository(parse, option, value);
    if (value && is_named(option, parse->tool->module_option))
        parse->runs = value;
}

static bool use_negation(struct parse *parse, struct span name)
{
    if (!parse->tool->negated_options || !starts_with(name.data, "--no-"))
        return false;
    struct spelling room;
    const struct tool_option *option = find_long(parse, respell(&room, "--", span_after(name, 5)));
    if (!option)
        return false;
    struct string_list spellings = option->spellings;
    VEC_EACH (spelling, &spellings) {
        flags_cancel(&parse->line->flags, *spelling);
        if (!starts_with(*spelling, "--"))
            continue;
        struct span negated = respell(&room, "--no-", span_of(*spelling + 2));
        if (negated.size)
            add_flag(parse, negated);
    }
    return true;
}

static struct span name_in(struct option_word word)
{
    return (struct span){word.text, strcspn(word.text, "=")};
}

/* Takes the word as a single option, if the grammar has it. */
static bool use_whole_word(struct parse *parse, struct option_word word)
{
    struct span name = name_in(word);
    const struct tool_option *option = find_long(parse, name);
    struct spelling room;
    if (!option && parse->tool->one_dash_options)
        option = find_exact(parse->grammar, with_other_dashes(&room, name));
    if (!option)
        return use_negation(parse, name);
    use_option(parse, option, word.text[name.size] ? word.text + name.size + 1 : NULL);
    return true;
}

static void add_unknown(struct parse *parse, struct option_word word)
{
    struct span name = name_in(word);
    parse->value_may_follow = !word.text[name.size];
    if (name.size <= word.visible && strcspn(word.text, " \t\n/,") >= name.size)
        add_flag(parse, name);
}

static void use_cluster(struct parse *parse, struct option_word word)
{
    for (size_t i = 1; word.text[i]; i++) {
        struct span name = {(char[]){'-', word.text[i]}, 2};
        const struct tool_option *option = find_exact(parse->grammar, name);
        if (option && option->value != NO_VALUE) {
            use_option(parse, option, word.text[i + 1] ? word.text + i + 1 : NULL);
            return;
        }
        if (option) {
            use_option(parse, option, NULL);
        } else if (isalnum((unsigned char)word.text[i]) && i < word.visible) {
            add_flag(parse, name);
            parse->value_may_follow = true;
        } else {
            return;
        }
    }
}

void parse_option(struct parse *parse, const char *text)
{
    struct option_word word = {text, 0};
    const char *shown = line_take(parse->line, ARGUMENT_IS_NO_VALUE);
    while (word.text[word.visible] && word.text[word.visible] == shown[word.visible])
        word.visible++;

    parse->value_may_follow = false;
    if (use_whole_word(parse, word))
        return;
    bool cluster = word.text[1] != '-' && !parse->tool->no_clusters;
    if (cluster)
        use_cluster(parse, word);
    /* Without a grammar, -name may be four options or one. */
    if (!cluster || parse->tool->unknown)
        add_unknown(parse, word);
}
