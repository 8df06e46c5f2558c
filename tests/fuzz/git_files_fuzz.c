/* Any bytes as a git configuration, an index or refs, all of which the sandbox can write. */
#include <sys/mman.h>

#include "broker/git/config.h"
#include "broker/git/index.h"
#include "broker/git/logins.h"
#include "broker/git/settings.h"
#include "broker/review/git/refs.h"
#include "common/file.h"
#include "common/path.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Settings that are copied to another file must read the same there, and bring no others along. */
static void check_config(struct span text)
{
    cleanup_arena struct arena arena = {0};
    struct git_config original = {&arena}, copy = {&arena}, reread = {&arena};
    struct error err;
    if (!git_config_parse(&original, text, &err))
        return;
    size_t unmatched = 0;
    for (const struct git_setting *each = NULL; (each = git_config_next(&original, each));) {
        if (git_key_has_section(each->key)) {
            git_config_add(&copy, each->key, each->value);
            unmatched++;
        }
    }
    cleanup_buffer struct buffer rendered = {0};
    git_config_render(&copy, &rendered);
    if (!git_config_parse(&reread, buffer_span(&rendered), &err))
        abort();
    for (const struct git_setting *each = NULL; (each = git_config_next(&reread, each));) {
        if (!git_config_has(&original, each->key, each->value))
            abort();
        unmatched--;
    }
    if (unmatched)
        abort();
}

/* The sandbox's copy is a configuration with nothing left to withhold, and no setting that runs a
 * program may leave the sandbox. */
static void check_settings(struct span text)
{
    cleanup_arena struct arena arena = {0};
    struct git_config none = {&arena}, config = {&arena}, copy = {&arena};
    struct error err;
    if (!git_config_parse(&config, text, &err))
        return;
    struct span shown = git_without_logins(&arena, text, NULL);
    require(git_config_parse(&copy, shown, &err) &&
            span_equal(git_without_logins(&arena, shown, NULL), shown));

    const struct git_change change = {"/none/.git", &none, &config, &(struct git_reach){0}};
    for (const struct git_setting *each = NULL; (each = git_config_next(&config, each));) {
        bool leaves = git_may_carry_back(&change, each->key, each->value);
        leaves |= git_is_harmless(&change, each->key, each->value);
        require(!leaves || !git_runs_program(&change, each->key, each->value));
        git_is_preference(each->key, each->value);
    }
}

static void check_framed_settings(struct span text)
{
    static const char *const starts[] = {"[remote \"a\"]\nurl=", "[remote \"a\"]\nurl=https://",
                                         "[url \"https://",      "[branch \"a\"]\nremote=",
                                         "[http]\nproxy=",       "[core]\nworktree="};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        cleanup_buffer struct buffer framed = {0};
        buffer_add_string(&framed, starts[i]);
        buffer_add(&framed, text.data, text.size);
        check_settings(buffer_span(&framed));
    }
}

static void check_name(const char *path, void *unused)
{
    (void)unused;
    if (strlen(path) >= PATH_MAX)
        abort();
}

/* Names and values become words in lines of git's input. */
static void check_refs(struct span text)
{
    cleanup_arena struct arena arena = {0};
    struct refs refs = refs_parse(text, text, text, &arena);
    VEC_EACH (ref, &refs) {
        const char *value = ref_target(ref->value) ?: ref->value;
        if (strpbrk(ref->name, " \t\n") || strpbrk(value, " \t\n") || value[0] == '-' ||
            refs_value(&refs, ref->name) != ref->value)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span bytes = {(const char *)data, size};
    check_config(bytes);
    check_settings(bytes);
    check_framed_settings(bytes);
    check_refs(bytes);

    cleanup_fd int index = memfd_create("index", MFD_CLOEXEC);
    struct error err;
    if (!fd_write_all(index, SPAN("DIRC\0\0\0"), &err) || !fd_write_all(index, bytes, &err))
        abort();
    struct git_index_scan scan = {.visit = check_name, .every_entry = true};
    if (!git_index_scan(&scan, index, &err) && !*err.message)
        abort();
    return 0;
}
