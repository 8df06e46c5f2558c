/* Parses a subcommand's options from its table, and prints that as help. */
#include <stdio.h>

#include "broker/cli/cli.h"
#include "common/text/text.h"

static size_t count_options(const struct cli_option *table)
{
    size_t count = 0;
    while (table[count].name)
        count++;
    return count;
}

const struct cli_option *cli_join_options(const struct cli_option *first,
                                          const struct cli_option *second, struct arena *arena)
{
    size_t before = count_options(first), after = count_options(second);
    struct cli_option *both = arena_new(arena, struct cli_option, before + after + 1);
    memcpy(both, first, before * sizeof *both);
    memcpy(both + before, second, after * sizeof *both);
    return both;
}

static void print_help(const struct cli_syntax *syntax, struct arena *arena)
{
    printf("Usage: %s\n\n%s\n\nOptions:\n", syntax->usage, syntax->summary);
    for (const struct cli_option *option = syntax->options; option->name; option++) {
        const char *placeholder = option->placeholder ? option->placeholder : "";
        printf("  --%-20s %s\n", arena_printf(arena, "%s %s", option->name, placeholder),
               option->help);
    }
}

static const struct cli_option *find_option(const struct cli_syntax *syntax, const char *word,
                                            struct error *err)
{
    const char *name = word + strspn(word, "-");
    struct suggestion nearest = {.word = {name, strcspn(name, "=")}};
    for (const struct cli_option *option = syntax->options; option->name; option++) {
        if (name == word + 2 && span_is(nearest.word, option->name))
            return option;
        suggestion_offer(&nearest, span_of(option->name));
    }
    error_set(err, "unknown option %.*s", (int)strcspn(word, "="), word);
    if (nearest.best.size)
        error_append(err, "; did you mean --%.*s?", SPAN_ARG(nearest.best));
    error_append(err, "\nUsage: %s (--help lists the options)", syntax->usage);
    return NULL;
}

/* `*word` is the option. It is moved on to the value, if that is a word of its own. */
static bool take_option(const struct cli_syntax *syntax, char ***word, size_t most_values,
                        struct arena *arena, struct error *err)
{
    const struct cli_option *option = find_option(syntax, **word, err);
    if (!option)
        return false;
    const char *equals = strchr(**word, '=');
    if (option->flag) {
        *option->flag = true;
        return !equals || fail(err, "--%s takes no value", option->name);
    }
    const char *value = equals ? equals + 1 : *++*word;
    if (!value || !*value || string_equal(value, "--"))
        return fail(err, "--%s needs a value: --%s %s", option->name, option->name,
                    option->placeholder);
    if (option->list) {
        if (!option->list->items)
            option->list->items = arena_new(arena, const char *, most_values);
        option->list->items[option->list->count++] = value;
    } else if (*option->value) {
        return fail(err, "--%s is given twice; keep one", option->name);
    } else {
        *option->value = value;
    }
    return true;
}

bool cli_parse(const struct cli_syntax *syntax, char **argv, struct string_list *operands,
               struct arena *arena, struct error *err)
{
    size_t words = 0;
    while (argv[words])
        words++;
    *operands = (struct string_list){arena_new(arena, const char *, words), 0};

    bool options_ended = false;
    for (char **word = argv + 1; *word; word++) {
        if (options_ended || (*word)[0] != '-' || !(*word)[1]) {
            operands->items[operands->count++] = *word;
            options_ended |= syntax->operands_end_options;
        } else if (string_equal(*word, "--")) {
            options_ended = true;
        } else if (string_equal(*word, "--help") || string_equal(*word, "-h")) {
            print_help(syntax, arena);
            exit(0);
        } else if (!take_option(syntax, &word, words, arena, err)) {
            return false;
        }
    }
    if (operands->count > syntax->max_operands)
        return fail(err, "unexpected argument '%s'\nUsage: %s",
                    operands->items[syntax->max_operands], syntax->usage);
    if (operands->count < syntax->min_operands)
        return fail(err, "an argument is missing\nUsage: %s", syntax->usage);
    return true;
}
