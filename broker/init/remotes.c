/* The repository's git remotes. */
#include "broker/git/config.h"
#include "broker/git/layout.h"
#include "broker/git/settings.h"
#include "broker/init/needs.h"
#include "common/text/text.h"

enum {
    MAX_REMOTE_URLS = 2 * MAX_NEEDS /* each takes a pass over the settings */
};

/* The NAME of section.NAME.key. */
static struct span subsection(const char *key)
{
    const char *start = strchr(key, '.') + 1;
    return (struct span){start, strrchr(key, '.') - start};
}

/* As the longest of the settings `rewrites` changes it, or NULL if none applies. */
static const char *rewritten(const struct git_config *config, const char *rewrites, const char *url)
{
    const struct git_setting *best = NULL;
    for (const struct git_setting *each = NULL; (each = git_config_next(config, each));) {
        if (git_key_matches(each->key, rewrites) && starts_with(url, each->value) &&
            (!best || strlen(each->value) > strlen(best->value)))
            best = each;
    }
    return best ? arena_printf(config->arena, "%.*s%s", SPAN_ARG(subsection(best->key)),
                               url + strlen(best->value))
                : NULL;
}

static void add_remote(struct needs *needs, const char *key, const char *url)
{
    if (!url || url[strcspn(url, ":/")] != ':')
        return; /* a local path */
    cleanup_buffer struct buffer place = {0};
    buffer_add_string(&place, "the git remote ");
    text_add_printable(&place, subsection(key), ESCAPE_NEWLINES);
    needs_add(needs, url, USE_REMOTE,
              (struct finding){"git", arena_string(needs->arena, place.data)});
}

void needs_find_remotes(struct needs *needs)
{
    struct arena *arena = needs->arena;
    const char *folder = git_folder_of(arena, needs->workspace->root);
    const char *common = folder ? git_common_of(arena, folder) : NULL;
    struct git_config config = {arena};
    if (!common || !git_read_config(&config, common, "config"))
        return;
    size_t count = 0;
    for (const struct git_setting *each = NULL; (each = git_config_next(&config, each));) {
        bool fetches = git_key_matches(each->key, "remote.*.url");
        if ((!fetches && !git_key_matches(each->key, "remote.*.pushurl")) ||
            ++count > MAX_REMOTE_URLS)
            continue;
        add_remote(needs, each->key,
                   rewritten(&config, "url.*.insteadof", each->value) ?: each->value);
        if (fetches)
            add_remote(needs, each->key, rewritten(&config, "url.*.pushinsteadof", each->value));
    }
}
