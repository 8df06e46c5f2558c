/* Whatever URLs a project's file, its remotes or a list of mirrors hold, `weir init` makes a policy
 * and settings that load, and a printable report. */
#include "broker/config/settings.h"
#include "broker/config/spelling/spelling.h"
#include "broker/init/needs.h"
#include "common/text/text.h"
#include "tests/fuzz/served.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require_loading(const struct needs *needs)
{
    static struct grammars *grammars;
    grammars = grammars ?: grammars_new();
    struct literal_check check = spelling_check(grammars);
    struct error err;
    cleanup_buffer struct buffer rules = {0};
    needs_add_rules(needs, &rules);
    struct policy *policy =
        policy_load(&(struct policy_source){"policy.dw", buffer_span(&rules)}, 1, &check, &err);

    cleanup_buffer struct buffer json = {0};
    buffer_add_string(&json, "{\"policy\": []");
    needs_add_settings(needs, &json);
    buffer_add_char(&json, '}');
    struct settings settings;
    if (!policy || !settings_parse(&settings, &(struct json_file){"weir.json", buffer_span(&json)},
                                   (struct path_bases){"/work", "/home"}, needs->arena, &err)) {
        report("%s", err.message);
        abort();
    }
    policy_free(policy);
}

static void add_remotes_and_mirrors(struct needs *needs, const char *text)
{
    struct arena *arena = needs->arena;
    const char *config =
        arena_printf(arena,
                     "[remote \"a\"]\nurl=a:b\n[url \"https://c/\"]\ninsteadOf=a:\n"
                     "[remote \"b\"]\nurl=%s",
                     text);
    put_file(scratch_folder(), ".git/config", span_of(config), arena);
    needs_find_remotes(needs);

    char **usual = environ;
    environ = (char *[]){arena_printf(arena, "UV_INDEX=%s", text),
                         arena_printf(arena, "PIP_INDEX_URL=http://%s", text), NULL};
    string_vec variables = {0};
    needs_find_for_server(needs, "a", "python", &variables);
    environ = usual;
    free(variables.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    const char *text = arena_span(&arena, (struct span){(const char *)data, size});
    cleanup_vec string_vec urls = {0};
    urls_find(text, (struct url_context){0}, &urls, &arena);
    vec_push(&urls, text);
    vec_push(&urls, arena_printf(&arena, "https://%s", text));
    vec_push(&urls, arena_printf(&arena, "https://github.com/%s", text));
    vec_push(&urls, arena_printf(&arena, "https://a/%s.git", text));

    cleanup_needs struct needs needs = {&(struct workspace){scratch_folder(), scratch_folder()},
                                        &arena};
    add_remotes_and_mirrors(&needs, text);
    VEC_EACH (url, &urls) {
        for (enum use use = USE_DOWNLOADS; use <= USE_REMOTE; use++)
            needs_add(&needs, *url, use,
                      (struct finding){"any", "a file", size % 2 ? FROM_USER : FROM_PROJECT});
    }
    require_loading(&needs);

    cleanup_buffer struct buffer shown = {0};
    cleanup_buffer struct buffer printable = {0};
    needs_describe(&needs, &shown);
    text_add_printable(&printable, buffer_span(&shown), KEEP_NEWLINES);
    if (!span_equal(buffer_span(&shown), buffer_span(&printable)))
        abort();
    return 0;
}
