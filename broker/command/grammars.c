/* The tools that have grammars, by the names that they go under. */
#include <ctype.h>

#include "broker/command/grammar.h"
#include "common/embed.h"

/* Each file holds one key, so that its names can be read without parsing it. */
// clang-format off
#define BUILT_IN(X) \
    X(aws) X(cargo) X(docker) X(gh) X(git) X(go) X(kubectl) X(make) X(node) X(npm) \
    X(npx) X(perl) X(pip) X(pnpm) X(python) X(rm) X(ruby) X(rustup) X(shell) X(ssh) X(terraform) \
    X(twine) X(uv) X(uvx) X(yarn)
// clang-format on

#define EMBED(name) EMBED_FILE(name##_grammar, "broker/command/data/" #name ".json")
BUILT_IN(EMBED)

/* All that the built-in grammars may use. */
static const char *const built_in_effects[] = {"git:push", "git:change", "package:install",
                                               "package:publish"};

struct entry {
    struct tool tool;
    struct span unparsed; /* a built-in's file, until its first use */
};

struct tool_name {
    const char *pattern;
    const char *program;
    struct entry *entry;
};

struct grammars {
    struct arena arena;
    VEC(struct tool_name) names;
    VEC(const char *) effects;
    bool extended;
};

/* A final '#' in `pattern` stands for a version number, and a final '*' for a command. */
static bool name_matches(const char *pattern, const char *name, const char **command)
{
    while (*pattern && *pattern == *name)
        pattern++, name++;
    *command = *pattern == '*' ? name : NULL;
    if (*pattern == '#')
        return isdigit((unsigned char)*name) && !name[strspn(name, "0123456789.")];
    return *pattern == '*' ? *name != '\0' : *pattern == *name;
}

/* Later names win, so a user's "git-town" comes before the built-in "git-*". */
static const struct tool_name *find_name(const struct grammars *grammars, const char *name,
                                         const char **command)
{
    for (size_t i = grammars->names.count; i--;)
        if (name_matches(grammars->names.items[i].pattern, name, command))
            return &grammars->names.items[i];
    return NULL;
}

static void add_names(struct grammars *grammars, struct string_list names, const char *program,
                      struct entry *entry)
{
    VEC_EACH (name, &names)
        vec_push(&grammars->names, (struct tool_name){*name, program, entry});
}

static void add_built_in(struct grammars *grammars, struct span file)
{
    struct arena *arena = &grammars->arena;
    struct entry *entry = arena_new(arena, struct entry, 1);
    entry->unparsed = file;
    const char *key = strchr(file.data, '"') + 1;
    struct string_list programs =
        split_words(arena, arena_span(arena, (struct span){key, strcspn(key, "\"")}), ",");
    VEC_EACH (program, &programs) {
        struct string_list names = split_words(arena, *program, " ");
        add_names(grammars, names, names.items[0], entry);
    }
}

struct grammars *grammars_new(void)
{
    struct grammars *grammars = allocate(sizeof *grammars);
#define FILE_OF(name) name##_grammar(),
    const struct span files[] = {BUILT_IN(FILE_OF)};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        add_built_in(grammars, files[i]);
    for (size_t i = 0; i < COUNT_OF(built_in_effects); i++)
        vec_push(&grammars->effects, built_in_effects[i]);
    return grammars;
}

void grammars_free(struct grammars *grammars)
{
    if (!grammars)
        return;
    arena_free(&grammars->arena);
    free(grammars->names.items);
    free(grammars->effects.items);
    free(grammars);
}

static struct tool *tool_of(struct grammars *grammars, const struct tool_name *name)
{
    struct entry *entry = name->entry;
    if (entry->unparsed.size) {
        struct error err;
        struct json_file file = {name->program, entry->unparsed};
        cleanup_json json_t *json = json_parse_file(file.name, file.text, &err);
        void *only = json_object_iter(json);
        struct json_place place = {.key = json_object_iter_key(only)};
        if (!json || !tool_extend(&entry->tool, &grammars->arena, &file, &place,
                                  json_object_iter_value(only), &err)) {
            report("cannot load a built-in grammar: %s", err.message);
            _exit(EXIT_WEIR_FAILED);
        }
        entry->unparsed.size = 0;
    }
    return &entry->tool;
}

struct tool_match grammars_find(struct grammars *grammars, const char *name)
{
    const char *command;
    const struct tool_name *found = find_name(grammars, name, &command);
    if (!found)
        return (struct tool_match){NULL, name, NULL};
    return (struct tool_match){tool_of(grammars, found), found->program, command};
}

const char *grammars_program(const struct grammars *grammars, const char *name)
{
    VEC_EACH (known, &grammars->names)
        if (string_equal(known->program, name))
            return name;
    const char *command;
    const struct tool_name *found = find_name(grammars, name, &command);
    return found ? found->program : name;
}

struct string_list grammars_effects(const struct grammars *grammars)
{
    return (struct string_list){grammars->effects.items, grammars->effects.count};
}

bool grammars_extended(const struct grammars *grammars)
{
    return grammars->extended;
}

/* `json` is part of a valid grammar, which bounds its depth. */
static void note_effects(struct grammars *grammars, json_t *json)
{
    const char *effect = json_string_value(json_object_get(json, "effect"));
    struct string_list known = grammars_effects(grammars);
    if (effect && *effect && !list_contains(&known, effect))
        vec_push(&grammars->effects, arena_string(&grammars->arena, effect));
    for (size_t i = 0; i < json_array_size(json); i++)
        note_effects(grammars, json_array_get(json, i));
    const char *key;
    json_t *value;
    json_object_foreach (json, key, value)
        note_effects(grammars, value);
}

/* `text` is a program's name and its other names. */
static bool add_tool(struct grammars *grammars, const char *text, const struct json_file *file,
                     const struct json_place *place, json_t *json, struct error *err)
{
    struct string_list names = split_words(&grammars->arena, text, " ");
    if (names.count == 0 || strchr(text, '/') || strpbrk(names.items[0], "*#"))
        return fail_at(file, place, err, "\"%s\" is not the name of a program", text);

    const char *command;
    const struct tool_name *known = find_name(grammars, names.items[0], &command);
    struct tool_name name = {.program = names.items[0]};
    if (known && !command)
        name = *known;
    else
        name.entry = arena_new(&grammars->arena, struct entry, 1);
    add_names(grammars, names, name.program, name.entry);
    return tool_extend(tool_of(grammars, &name), &grammars->arena, file, place, json, err);
}

bool grammars_add(struct grammars *grammars, const char *file_name, struct span text,
                  struct error *err)
{
    struct json_file file = {file_name, text};
    cleanup_json json_t *json = json_parse_file(file_name, text, err);
    if (!json)
        return false;
    if (!json_is_object(json))
        return fail_at(&file, NULL, err, "expected an object with a key for each tool");
    grammars->extended = true;
    const char *key;
    json_t *value;
    json_object_foreach (json, key, value) {
        struct string_list programs = split_words(&grammars->arena, key, ",");
        VEC_EACH (program, &programs)
            if (!add_tool(grammars, *program, &file, &(struct json_place){.key = key}, value, err))
                return false;
        if (programs.count)
            note_effects(grammars, value);
    }
    return true;
}
