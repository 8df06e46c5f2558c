#include "broker/git/logins.h"

#include <fcntl.h>

#include "broker/command/redact.h"
#include "broker/git/edit.h"
#include "broker/git/settings.h"
#include "common/text/digest.h"
#include "common/text/text.h"

/* The `user:password@` of a URL, or nothing. */
static struct span login_of(const char *value)
{
    const char *scheme_end = strstr(value, "://");
    const char *start = scheme_end ? scheme_end + strlen("://") : "";
    const char *at = memrchr(start, '@', strcspn(start, "/ "));
    return at ? (struct span){start, at + 1 - start} : SPAN("");
}

static const char *without(struct arena *arena, struct span text, struct span part)
{
    const char *found = span_find(text, part);
    if (!found)
        return NULL;
    const char *rest = found + part.size;
    return arena_printf(arena, "%.*s%.*s", (int)(found - text.data), text.data,
                        (int)(text.data + text.size - rest), rest);
}

static bool holds_login(struct arena *arena, const struct git_setting *setting)
{
    static const char *const by_name[] = {"http.extraheader", "http.*.extraheader",
                                          "sendemail.smtppass", "sendemail.*.smtppass"};
    for (size_t i = 0; i < COUNT_OF(by_name); i++) {
        if (git_key_matches(setting->key, by_name[i]))
            return true;
    }
    if (git_key_matches(setting->key, "*.proxy") &&
        !strstr(setting->value, "://")) /* it needs none */
        return holds_credential(arena_printf(arena, "http://%s", setting->value));
    /* Names of branches and the like are the user's own words, but `git push -u URL` leaves that
     * URL as a branch's remote. */
    if (starts_with(setting->key, "branch.") || starts_with(setting->key, "core.") ||
        starts_with(setting->key, "user."))
        return login_of(setting->value).size && holds_credential(setting->value);
    return holds_credential(arena_printf(arena, "%s=%s", setting->key, setting->value));
}

static void clean(struct arena *arena, struct git_setting *setting)
{
    struct span login = login_of(setting->value);
    const char *value = without(arena, span_of(setting->value), login);
    const char *text = without(arena, setting->text, login);
    setting->value = value ?: setting->value;
    /* Without what followed it, a backslash could continue the line past the end of the file. */
    setting->removed = !value || !text || strchr(text, '\\') || holds_login(arena, setting);
    if (!setting->removed)
        setting->text = span_of(text);
}

struct span git_without_logins(struct arena *arena, struct span text, struct buffer *names)
{
    struct git_config config = {arena};
    struct error ignored;
    if (!git_config_parse(&config, text, &ignored))
        return text;
    bool found = false;
    for (struct git_setting *each = NULL; (each = git_config_next(&config, each));) {
        if (!holds_login(arena, each))
            continue;
        found = true;
        if (names)
            git_name_key(names, redact_text(arena, &(struct token_key){{0}}, each->key));
        clean(arena, each);
    }
    if (!found)
        return text;
    cleanup_buffer struct buffer cleaned = {0};
    git_config_render(&config, &cleaned);
    return (struct span){arena_span(arena, buffer_span(&cleaned)), cleaned.size};
}

/* Leaves a mark in the workspace's state. If that fails, the user is told again. */
static bool was_told(const struct view *view, const char *notice)
{
    const char *mark = arena_printf(view->arena, "%s/git-notice-%s", view->workspace->state,
                                    digest_hex(view->arena, span_of(notice), 16));
    cleanup_fd int fd = open(mark, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 && errno == EEXIST;
}

struct span git_withhold_logins(struct arena *arena, const struct view *view, const char *file,
                                struct span text)
{
    cleanup_buffer struct buffer names = {0};
    struct span shown = git_without_logins(arena, text, &names);
    if (!names.size)
        return shown;
    const char *notice = arena_printf(arena,
                                      "%s: the sandbox does not get the credentials in %s. Give it "
                                      "one with \"secrets\" in weir.json",
                                      file, names.data);
    if (view->is_survey)
        report("%s", notice);
    else if (!was_told(view, notice))
        report("%s. Later sessions will not repeat this", notice);
    return shown;
}
