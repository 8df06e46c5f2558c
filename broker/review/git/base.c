#include "broker/review/git/base.h"

#include "broker/git/config.h"
#include "broker/git/layout.h"
#include "broker/review/git/repository.h"
#include "common/text/digest.h"

#define BASE_PREFIX "git-base-"

enum {
    NAME_DIGITS = 32,
    MAX_BASE_BYTES = 1 << 30,
};

static const char *base_path(const struct repository *repository)
{
    return arena_printf(repository->arena, "%s/" BASE_PREFIX "%s", repository->review->folder,
                        digest_hex(repository->arena, span_of(repository->prefix), NAME_DIGITS));
}

bool base_save(const struct repository *repository, struct error *err)
{
    cleanup_buffer struct buffer bytes = {0};
    buffer_put_bytes(&bytes, repository->base_config);
    buffer_put_int(&bytes, (int64_t)repository->base.count);
    VEC_EACH (ref, &repository->base) {
        buffer_put_string(&bytes, ref->name);
        buffer_put_string(&bytes, ref->value);
    }
    return file_replace(base_path(repository), 0600, buffer_span(&bytes), err);
}

static struct span read_real_config(const struct repository *repository)
{
    cleanup_buffer struct buffer text = {0};
    struct error ignored;
    if (repository->is_new ||
        !file_read(AT_FDCWD, git_join(repository->arena, repository->common, "config"),
                   GIT_CONFIG_LIMIT, &text, &ignored))
        return SPAN("");
    return (struct span){arena_span(repository->arena, buffer_span(&text)), text.size};
}

/* A start records only the workspace's own repository, since finding the others takes a search of
 * the tree. For those, a real ref whose file is older than the review is as it was, which the end
 * of the session records. */
static void infer(struct repository *repository)
{
    struct arena *arena = repository->arena;
    const struct refs *real = &repository->real;
    repository->base_config = read_real_config(repository);
    repository->base = (struct refs){arena_new(arena, struct ref, real->count + 1), real->count};
    for (size_t i = 0; i < real->count; i++) {
        const char *name = real->items[i].name;
        const char *file = git_join(
            arena, string_equal(name, "HEAD") ? repository->folder : repository->common, name);
        if (!git_exists(file))
            file = git_join(arena, repository->common, "packed-refs");
        repository->base.items[i] =
            (struct ref){name, real_has_changed(repository->review, file) ? UNKNOWN_VALUE
                                                                          : real->items[i].value};
    }
}

bool base_load(struct repository *repository, struct error *err)
{
    struct arena *arena = repository->arena;
    cleanup_buffer struct buffer bytes = {0};
    if (repository->is_new ||
        !file_read(AT_FDCWD, base_path(repository), MAX_BASE_BYTES, &bytes, err)) {
        infer(repository);
        return repository->is_new || err->code == ENOENT;
    }
    struct reader reader = {{arena_span(arena, buffer_span(&bytes)), bytes.size}};
    repository->base_config = reader_bytes(&reader);
    size_t count = reader_count(&reader);
    repository->base = (struct refs){arena_new(arena, struct ref, count + 1), count};
    VEC_EACH (ref, &repository->base) {
        ref->name = reader_string(&reader);
        ref->value = reader_string(&reader);
    }
    if (!reader_finished(&reader)) /* it is not synced, so a crash can cut it short */
        infer(repository);
    return true;
}

bool git_base_record(const struct review *review, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct repository repository = {review, &arena, review->layers.items[0].real, ""};
    /* Those of the name's last review. */
    struct string_list names = inside_list(&(struct inside){review->lock, -1}, &arena);
    VEC_EACH (name, &names) {
        if (starts_with(*name, BASE_PREFIX))
            unlinkat(review->lock, *name, 0);
    }
    /* Refs that cannot be read are reported when the review is. */
    if (!repository_locate(&repository) || !repository_read_real(&repository, err))
        return true;
    repository.base = repository.real;
    repository.base_config = read_real_config(&repository);
    return base_save(&repository, err);
}

bool git_base_copy(const char *from, const char *to, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_inside struct inside folder = inside_open_real(from);
    struct string_list names = inside_list(&folder, &arena);
    VEC_EACH (name, &names) {
        if (starts_with(*name, BASE_PREFIX) &&
            !inside_copy(&folder, *name, git_join(&arena, to, *name), err))
            return false;
    }
    return true;
}
