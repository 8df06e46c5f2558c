#include "broker/git/private.h"

#include "broker/git/logins.h"
#include "common/file.h"
#include "common/path.h"
#include "common/text/digest.h"

static const char *path_of(struct arena *arena, const char *state,
                           const struct git_known_config *known)
{
    return arena_printf(arena, "%s/git-settings-%s", state,
                        digest_hex(arena, span_of(known->entry), 16));
}

struct span git_private_copy_text(const struct git_record *record, const struct view *view,
                                  const struct git_known_config *known)
{
    struct arena *arena = record->arena;
    const char *state = workspace_records(view->workspace);
    cleanup_buffer struct buffer text = {0};
    struct git_config settings = {arena}, host = {arena}, copy = {arena};
    struct span shown = git_withhold_logins(arena, view, known->file, known->text);
    struct error ignored;
    if (!file_read(AT_FDCWD, path_of(arena, state, known), GIT_CONFIG_LIMIT, &text, &ignored) ||
        !git_config_parse(&settings, buffer_span(&text), &ignored) ||
        !git_config_parse(&host, known->text, &ignored) ||
        !git_config_parse(&copy, shown, &ignored))
        return shown;
    for (const struct git_setting *each = NULL; (each = git_config_next(&settings, each));) {
        if (!git_config_get(&host, each->key))
            git_config_add(&copy, each->key, each->value);
    }
    buffer_resize(&text, 0);
    git_config_render(&copy, &text);
    return (struct span){arena_span(arena, buffer_span(&text)), text.size};
}

bool git_private_keep(const struct git_record *record, const struct git_known_config *known,
                      const struct git_config *settings, struct error *err)
{
    const char *path = path_of(record->arena, path_parent(record->arena, record->path), known);
    cleanup_buffer struct buffer text = {0};
    git_config_render(settings, &text);
    if (text.size)
        return file_replace(path, 0600, buffer_span(&text), err);
    return unlink(path) == 0 || errno == ENOENT || fail_errno(err, "cannot remove %s", path);
}
