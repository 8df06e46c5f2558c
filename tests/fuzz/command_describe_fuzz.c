/* The input is NUL-separated: a user's grammar file, a program's name, and its argv.
 * The words are also its environment. */
#include "broker/command/command.h"
#include "common/messages/overrides.h"
#include "common/text/text.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(struct grammars *grammars, const struct invocation *invocation,
                  struct arena *arena)
{
    struct command command =
        command_describe(grammars, &(struct token_key){{1}}, invocation, arena);
    require(command.args.count == invocation->argc - 1);
    require(invocation->installed_as || string_equal(command.program, invocation->path));
    require(!command.on_repository || *command.effect);

    cleanup_buffer struct buffer printable = {0};
    text_add_printable(&printable, span_of(command.line), ESCAPE_NEWLINES);
    require(string_equal(buffer_string(&printable), command.line));
    for (size_t i = 0; i < command.args.count; i++)
        require(string_equal(command.args.items[i], invocation->argv[i + 1]) ||
                strstr(command.args.items[i], "<secret:"));
}

/* What the sandbox was started with overrides nothing, and no harmless word hides a later one. */
static void check_environment(const char *const *env, const char *value, struct arena *arena)
{
    const char *const none[] = {NULL};
    overrides_in(env, none);
    require(!overrides_in(env, env));
    static const char *const names[] = {"MAKEFLAGS", "NODE_OPTIONS", "NPM_config_if-present"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *entry = arena_printf(arena, "%s=%s --eval", names[i], value);
        require(overrides_in((const char *[]){entry, NULL}, none));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct grammars *built_in;
    cleanup_arena struct arena arena = {0};
    const char *input = arena_span(&arena, (struct span){(const char *)data, size});
    const char **words = arena_new(&arena, const char *, size + 2);
    size_t count = 0;
    for (size_t at = 0; at <= size; at += strlen(input + at) + 1)
        words[count++] = arena_string(&arena, input + at);
    check_environment(words, input, &arena);
    if (count < 3)
        return 0;

    if (!built_in)
        built_in = grammars_new();
    struct grammars *own = *input ? grammars_new() : NULL;
    struct error err;
    if (own && !grammars_add(own, "file", span_of(input), &err))
        require(starts_with(err.message, "file:"));

    struct invocation invocation = {words[1], "./file", words[1], words + 2, count - 2};
    check(own ? own : built_in, &invocation, &arena);
    invocation.installed_as = NULL;
    check(own ? own : built_in, &invocation, &arena);
    grammars_free(own);
    return 0;
}
