/* Checks a grammar's JSON and turns it into the structures of grammar.h. */
#include "broker/command/grammar.h"

#include "common/text/text.h"

enum {
    LARGEST_COUNT = 16,
    DEEPEST_COMMAND = 8,
};

/* A "same_as", which is looked up once all commands are known. */
struct synonym {
    struct grammar *grammar;
    const char *target;
    const struct json_place *place;
    struct synonym *next;
};

struct loader {
    struct arena *arena;
    const struct json_place *place; /* of the value being read; after a failure, of the fault */
    struct synonym *synonyms;
    int depth;
    struct error *err;
};

/* A key of a JSON object. `read` stores its value `offset` bytes into the object's structure. */
struct key {
    const char *name;
    bool (*read)(struct loader *loader, json_t *json, void *field);
    size_t offset;
};

/* Places are kept in the arena, since a "same_as" may be blamed after its object has been read. */
static void descend(struct loader *loader, const char *key, size_t index)
{
    struct json_place *place = arena_new(loader->arena, struct json_place, 1);
    *place = (struct json_place){loader->place, key, index};
    loader->place = place;
}

static void ascend(struct loader *loader)
{
    loader->place = loader->place->parent;
}

static bool read_flag(struct loader *loader, json_t *json, void *field)
{
    *(bool *)field = json_is_true(json);
    return json_is_boolean(json) || fail(loader->err, "expected true or false");
}

static bool read_count(struct loader *loader, json_t *json, void *field)
{
    json_int_t count = json_integer_value(json);
    if (!json_is_integer(json) || count < 0 || count > LARGEST_COUNT)
        return fail(loader->err, "expected a whole number from 0 to %d", LARGEST_COUNT);
    *(int *)field = count;
    return true;
}

static bool read_string(struct loader *loader, json_t *json, void *field)
{
    if (!json_is_string(json))
        return fail(loader->err, "expected a string");
    *(const char **)field = arena_string(loader->arena, json_string_value(json));
    return true;
}

/* Appends to the list. */
static bool read_strings(struct loader *loader, json_t *json, void *field)
{
    struct string_list *list = field;
    if (!json_is_array(json))
        return fail(loader->err, "expected a list of strings");
    const char **items =
        arena_new(loader->arena, const char *, list->count + json_array_size(json));
    if (list->count)
        memcpy(items, list->items, list->count * sizeof *items);
    list->items = items;
    for (size_t i = 0; i < json_array_size(json); i++, list->count++)
        if (!read_string(loader, json_array_get(json, i), &items[list->count]))
            return fail(loader->err, "expected a list of strings");
    return true;
}

static bool remove_suffix(char *text, const char *suffix)
{
    char *found = strstr(text, suffix);
    if (!found || !string_equal(found, suffix))
        return false;
    *found = '\0';
    return true;
}

/* `text` is like "-o --output=". */
static bool add_option(struct loader *loader, struct names *options, const char *text)
{
    struct tool_option *option = arena_new(loader->arena, struct tool_option, 1);
    option->spellings = split_words(loader->arena, text, " ");
    VEC_EACH (item, &option->spellings) {
        char *spelling = (char *)*item;
        if (remove_suffix(spelling, "[=]"))
            option->value = ATTACHED_VALUE;
        else if (remove_suffix(spelling, "="))
            option->value = REQUIRED_VALUE;
        size_t dashes = strspn(spelling, "-+");
        if (dashes == 0 || !spelling[dashes] || strchr(spelling, '='))
            return fail(loader->err,
                        "\"%s\" is not an option; write them like \"-f --force, -o --output=\"",
                        text + strspn(text, " "));
        names_set(options, loader->arena, spelling, option);
    }
    return true;
}

static bool read_options(struct loader *loader, json_t *json, void *field)
{
    struct string_list lines = {0};
    if (!read_strings(loader, json, &lines))
        return false;
    VEC_EACH (line, &lines) {
        struct string_list options = split_words(loader->arena, *line, ",");
        VEC_EACH (option, &options)
            if (!add_option(loader, field, *option))
                return false;
    }
    return true;
}

static const struct key *find_key(struct loader *loader, const struct key *keys, size_t count,
                                  const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (string_equal(keys[i].name, name))
            return &keys[i];

    struct suggestion nearest = {.word = span_of(name)};
    for (size_t i = 0; i < count; i++)
        suggestion_offer(&nearest, span_of(keys[i].name));
    error_set(loader->err, "unknown key \"%s\"", name);
    if (nearest.best.size)
        error_append(loader->err, "; did you mean \"%.*s\"?", SPAN_ARG(nearest.best));
    return NULL;
}

static bool read_object(struct loader *loader, json_t *json, const struct key *keys, size_t count,
                        void *structure)
{
    if (!json_is_object(json))
        return fail(loader->err, "expected an object");
    const char *name;
    json_t *value;
    json_object_foreach (json, name, value) {
        descend(loader, name, 0);
        const struct key *key = find_key(loader, keys, count, name);
        if (!key || !key->read(loader, value, (char *)structure + key->offset))
            return false;
        ascend(loader);
    }
    return true;
}

static const struct key rule_keys[] = {
    {"with", read_strings, offsetof(struct effect_rule, with)},
    {"values", read_strings, offsetof(struct effect_rule, values)},
    {"without", read_strings, offsetof(struct effect_rule, without)},
    {"operands", read_count, offsetof(struct effect_rule, operands)},
    {"operand_is", read_strings, offsetof(struct effect_rule, operand_is)},
    {"matching", read_strings, offsetof(struct effect_rule, matching)},
    {"effect", read_string, offsetof(struct effect_rule, effect)},
    {"subcommand", read_string, offsetof(struct effect_rule, subcommand)},
    {"flags", read_strings, offsetof(struct effect_rule, flags)},
};

/* New rules go before those already there, so that a user's come first. */
static bool read_rules(struct loader *loader, json_t *json, void *field)
{
    if (!json_is_array(json))
        return fail(loader->err, "expected a list of rules");
    const struct effect_rule **link = field;
    for (size_t i = 0; i < json_array_size(json); i++) {
        struct effect_rule *rule = arena_new(loader->arena, struct effect_rule, 1);
        descend(loader, NULL, i);
        if (!read_object(loader, json_array_get(json, i), rule_keys, COUNT_OF(rule_keys), rule))
            return false;
        if (!rule->effect && !rule->flags.count && !rule->subcommand)
            return fail(loader->err, "a rule needs \"effect\" or \"flags\" or \"subcommand\"");
        if (rule->values.count && !rule->with.count)
            return fail(loader->err, "\"values\" needs \"with\" to name the options");
        if (rule->operand_is.count && !rule->operands)
            return fail(loader->err, "\"operand_is\" needs \"operands\" to say which");
        ascend(loader);
        rule->next = *link;
        *link = rule;
        link = &rule->next;
    }
    return true;
}

static bool read_words(struct loader *loader, json_t *json, void *field)
{
    struct grammar *grammar = field;
    grammar->words_given = true;
    return read_count(loader, json, &grammar->words);
}

static bool read_same_as(struct loader *loader, json_t *json, void *field)
{
    struct synonym *synonym = arena_new(loader->arena, struct synonym, 1);
    *synonym = (struct synonym){field, NULL, loader->place, loader->synonyms};
    loader->synonyms = synonym;
    return read_string(loader, json, &synonym->target);
}

static bool read_commands(struct loader *loader, json_t *json, void *field);

/* clang-format off */
#define GRAMMAR_KEY(name, read) {#name, read, offsetof(struct grammar, name)}
#define TOOL_KEY(name, read) {#name, read, offsetof(struct tool, name)}
/* clang-format on */

/* A tool starts with its struct grammar, so these fit both. */
#define SHARED_KEYS                                                                      \
    GRAMMAR_KEY(options, read_options), GRAMMAR_KEY(global_options, read_options),       \
        GRAMMAR_KEY(options_until, read_count), GRAMMAR_KEY(last_options, read_strings), \
        GRAMMAR_KEY(effect, read_string), GRAMMAR_KEY(rules, read_rules)

static const struct key command_keys[] = {
    SHARED_KEYS,
    {"commands", read_commands, 0},
    {"words", read_words, 0},
    {"same_as", read_same_as, 0},
    GRAMMAR_KEY(separate_file, read_flag),
    GRAMMAR_KEY(other_repository, read_flag),
};

static const struct key tool_keys[] = {
    SHARED_KEYS,
    {"commands", read_commands, 0},
    {"words", read_words, 0},
    GRAMMAR_KEY(default_command, read_string),
    TOOL_KEY(abbreviated_options, read_flag),
    TOOL_KEY(abbreviated_commands, read_flag),
    TOOL_KEY(negated_options, read_flag),
    TOOL_KEY(one_dash_options, read_flag),
    TOOL_KEY(no_clusters, read_flag),
    TOOL_KEY(plain_operands, read_flag),
    TOOL_KEY(skip, read_strings),
    TOOL_KEY(help, read_strings),
    TOOL_KEY(becomes, read_strings),
    TOOL_KEY(interpreter, read_flag),
    TOOL_KEY(no_script_options, read_strings),
    TOOL_KEY(module_option, read_string),
    TOOL_KEY(directory_option, read_string),
    TOOL_KEY(git_dir_option, read_string),
    TOOL_KEY(bare_option, read_string),
};

/* `text` is a name and its synonyms. Returns the command, which is made if it is new. */
static struct grammar *add_command(struct loader *loader, struct grammar *parent, const char *text)
{
    struct string_list names = split_words(loader->arena, text, " ");
    if (names.count == 0 || names.items[0][0] == '-') {
        error_set(loader->err, "\"%s\" is not the name of a command", text);
        return NULL;
    }
    const char *name = names.items[0];
    struct grammar *command = names_find(&parent->commands, span_of(name));
    if (!command) {
        command = arena_new(loader->arena, struct grammar, 1);
        command->parent = parent;
        command->name = name;
        command->path =
            parent->path ? arena_printf(loader->arena, "%s %s", parent->path, name) : name;
    }
    VEC_EACH (synonym, &names)
        names_set(&parent->commands, loader->arena, *synonym, command);
    return command;
}

static bool read_commands(struct loader *loader, json_t *json, void *field)
{
    if (!json_is_object(json))
        return fail(loader->err, "expected an object with a key for each command");
    if (++loader->depth > DEEPEST_COMMAND)
        return fail(loader->err, "commands nest more than %d deep", DEEPEST_COMMAND);
    const char *key;
    json_t *value;
    json_object_foreach (json, key, value) {
        descend(loader, key, 0);
        struct string_list commands = split_words(loader->arena, key, ",");
        VEC_EACH (names, &commands) {
            struct grammar *command = add_command(loader, field, *names);
            if (!command ||
                !read_object(loader, value, command_keys, COUNT_OF(command_keys), command))
                return false;
        }
        ascend(loader);
    }
    loader->depth--;
    return true;
}

static bool link_synonym(struct loader *loader, const struct grammar *target,
                         const struct synonym *synonym)
{
    struct string_list words = split_words(loader->arena, synonym->target, " ");
    for (size_t i = 0; target && i < words.count; i++)
        target = names_find(&target->commands, span_of(words.items[i]));
    if (!target || !target->path) {
        loader->place = synonym->place;
        return fail(loader->err, "there is no command \"%s\"", synonym->target);
    }
    synonym->grammar->same_as = target;
    return true;
}

bool tool_extend(struct tool *tool, struct arena *arena, const struct json_file *file,
                 const struct json_place *place, json_t *json, struct error *err)
{
    struct loader loader = {.arena = arena, .place = place, .err = err};
    bool ok = read_object(&loader, json, tool_keys, COUNT_OF(tool_keys), tool);
    for (const struct synonym *synonym = loader.synonyms; ok && synonym; synonym = synonym->next)
        ok = link_synonym(&loader, &tool->grammar, synonym);
    const char *fallback = tool->grammar.default_command;
    if (ok && fallback && !names_find(&tool->grammar.commands, span_of(fallback))) {
        descend(&loader, "default_command", 0);
        ok = fail(err, "there is no command \"%s\"", fallback);
    }
    if (!tool->grammar.words_given)
        tool->grammar.words = tool->grammar.commands.count > 0;
    return ok || json_blame(file, loader.place, err);
}
