/* The settings that a session carries back (broker/git/finish/carry_back.c) went to the review's
 * copy of the file. They are judged again on their way to the real one. */
#include "broker/git/edit.h"
#include "broker/git/finish/finish.h"
#include "broker/git/layout.h"
#include "broker/review/git/repository.h"

static bool parse_file(const struct inside *folder, size_t limit, struct git_config *config,
                       struct span *kept, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    if (!inside_read(folder, "config", limit, &text, err) && err->code != ENOENT)
        return false;
    *kept = (struct span){arena_span(config->arena, buffer_span(&text)), text.size};
    return git_config_parse(config, *kept, err);
}

static bool merge(struct repository *repository, struct git_config *host, struct error *err)
{
    struct git_config before = {repository->arena}, after = {repository->arena};
    if (!git_config_parse(&before, repository->base_config, err) ||
        !git_config_parse(&after, repository->config, err))
        return false;
    struct git_reach reach = {0};
    VEC_EACH (layer, &repository->review->layers)
        vec_push(&reach.places, (struct git_place){layer->real, true});
    free(repository->settings.items);
    repository->settings =
        git_merge_settings(&(struct git_change){repository->common, &before, &after, &reach}, host,
                           &repository->repoints_remote);
    free(reach.places.items);
    return true;
}

static bool is_set(const struct git_config *config, const char *key, const char *value)
{
    return string_equal(git_config_get(config, key) ?: "", value);
}

bool config_read(struct repository *repository, struct error *err)
{
    struct git_config real = {repository->arena}, inside = {repository->arena};
    cleanup_inside struct inside real_folder = inside_open_real(repository->common);
    cleanup_inside struct inside folder =
        inside_open(repository->review, repository->inside_common);
    struct span text = SPAN("");
    if (!repository->is_new && !parse_file(&real_folder, GIT_CONFIG_LIMIT, &real, &text, err))
        return fail_within(err, "its real configuration");
    bool has_changed =
        repository->owns_refs && (repository->is_new || inside_has_changed(&folder, "config"));
    if (has_changed &&
        !parse_file(&folder, text.size + GIT_CONFIG_MAX_GROWTH, &inside, &repository->config, err))
        return fail_within(err, "its configuration");

    const struct git_config *format = repository->is_new ? &inside : &real;
    repository->is_sha256 = is_set(format, "extensions.objectformat", "sha256");
    if (is_set(format, "extensions.refstorage", "reftable"))
        return fail(err, "it keeps its refs in a reftable, which Weir cannot read");
    return !has_changed || merge(repository, &real, err);
}

bool config_apply(struct repository *repository, struct error *err)
{
    CLEANUP(git_edit_close) struct git_edit edit;
    const char *file = git_resolve(repository->arena, repository->common, "config");
    if (!git_edit_open(&edit, repository->arena, file ?: repository->common, err) ||
        !merge(repository, &edit.config, err) || !git_edit_save(&edit, err))
        return fail_within(err, "%s/config", repository->common);
    repository->base_config = repository->config;
    return true;
}
