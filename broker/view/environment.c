#include "broker/view/layout.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

/* These say who the user is, how to show text and which toolchain to use. */
static const char *const harmless[] = {
    "PATH",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "COLORTERM",
    "NO_COLOR",
    "LANG",
    "LANGUAGE",
    "TZ",
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NUMERIC",
    "LC_TIME",
    "JAVA_HOME",
    "GOROOT",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "RBENV_ROOT",
    "RBENV_VERSION",
    "NVM_DIR",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
};

struct environment {
    char **entries;
    size_t count;
};

static void set(struct environment *environment, char *entry)
{
    size_t name_and_sign = strcspn(entry, "=") + 1;
    size_t i = 0;
    while (i < environment->count && strncmp(environment->entries[i], entry, name_and_sign) != 0)
        i++;
    environment->entries[i] = entry;
    environment->count += i == environment->count;
}

static void pass(struct environment *environment, const char *const *names, size_t count,
                 struct arena *arena)
{
    for (size_t i = 0; i < count; i++) {
        const char *value = getenv(names[i]);
        if (value)
            set(environment, arena_printf(arena, "%s=%s", names[i], value));
    }
}

char *const *layout_environment(struct view *view, const struct config *config,
                                const char *session_id)
{
    struct arena *arena = view->arena;
    char *const own[] = {
        arena_string(arena, "PATH=" DEFAULT_PATH),
        arena_printf(arena, "HOME=%s", view->workspace->home),
        arena_printf(arena, "PWD=%s", view->plan.cwd),
        arena_printf(arena, "WEIR_SESSION=%s", session_id),
    };
    size_t most =
        COUNT_OF(own) + COUNT_OF(harmless) + config->env_pass.count + config->env_set.count;
    struct environment environment = {arena_new(arena, char *, most + 1), 0};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        set(&environment, own[i]);
    pass(&environment, harmless, COUNT_OF(harmless), arena);
    pass(&environment, config->env_pass.items, config->env_pass.count, arena);
    for (size_t i = 0; i < config->env_set.count; i++)
        set(&environment, arena_string(arena, config->env_set.items[i]));
    return environment.entries;
}
