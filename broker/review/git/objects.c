/* Verifies the agent's objects in a scratch repository, and imports them. */
#include <sys/mman.h>

#include "broker/git/layout.h"
#include "broker/review/git/run.h"
#include "common/text/digest.h"
#include "common/text/text.h"

enum {
    /* Once the whole has failed to verify, this many refs are tried singly. */
    MAX_SINGLE_TRIES = 32,
};

static bool is_hex(const char *text, size_t size)
{
    return strlen(text) == size && strspn(text, "0123456789abcdef") == size;
}

static bool is_object_file(const char *folder, const char *name)
{
    const char *suffix = strrchr(name, '.') ?: "";
    if (string_equal(folder, "pack"))
        return string_equal(suffix, ".pack") || string_equal(suffix, ".idx");
    return is_hex(name, strlen(name));
}

/* Leaves out objects/info, with its alternates and commit graphs, and all that is not a file. */
static bool copy_folder(const struct repository *repository, const struct inside *objects,
                        const char *name, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_inside struct inside folder = inside_enter(objects, name);
    if (!repository->is_new && string_equal(repository->common, repository->inside_common))
        close_fd(&folder.lower);
    struct string_list files = inside_list(&folder, &arena);
    const char *copies = arena_printf(&arena, "%s/unverified/%s", repository->scratch, name);
    if (files.count && !make_directories(copies, 0700, err))
        return false;
    VEC_EACH (file, &files) {
        if (!is_object_file(name, *file) || !S_ISREG(inside_type(&folder, *file)) ||
            git_exists(arena_printf(&arena, "%s/real/%s/%s", repository->scratch, name, *file)))
            continue;
        if (!inside_copy(&folder, *file, git_join(&arena, copies, *file), err) &&
            err->code != ENOENT)
            return false;
    }
    return true;
}

static bool copy_objects(const struct repository *repository, struct error *err)
{
    cleanup_inside struct inside objects = inside_open(
        repository->review, git_join(repository->arena, repository->inside_common, "objects"));
    struct string_list names = inside_list(&objects, repository->arena);
    VEC_EACH (name, &names) {
        if ((is_hex(*name, 2) || string_equal(*name, "pack")) &&
            !copy_folder(repository, &objects, *name, err))
            return false;
    }
    return true;
}

bool move_brings_objects(const struct move *move)
{
    return move->kind != MOVE_BROKEN && is_object_id(span_of(move->ref->value));
}

static void add_known(const struct repository *repository, struct buffer *lines)
{
    VEC_EACH (ref, &repository->real) {
        if (is_object_id(span_of(ref->value)))
            buffer_printf(lines, "^%s\n", ref->value);
    }
}

void objects_add_range(const struct repository *repository, struct buffer *lines)
{
    VEC_EACH (move, &repository->moves) {
        if (move_brings_objects(move))
            buffer_printf(lines, "%s\n", move->ref->value);
    }
    add_known(repository, lines);
}

/* Objects that must be whole, and the type that each must have, or "" for any. */
struct wanted {
    struct buffer ids;
    string_vec types;
};

static void wanted_free(struct wanted *wanted)
{
    buffer_free(&wanted->ids);
    free(wanted->types.items);
}

static void want(struct wanted *wanted, const char *id, const char *type)
{
    buffer_printf(&wanted->ids, "%s\n", id);
    vec_push(&wanted->types, type);
}

static void want_move(struct wanted *wanted, const struct move *move)
{
    if (move_brings_objects(move))
        want(wanted, move->ref->value, starts_with(move->ref->name, "refs/tags/") ? "" : "commit");
}

static void want_all(struct wanted *wanted, const struct repository *repository)
{
    VEC_EACH (move, &repository->moves)
        want_move(wanted, move);
    /* A further worktree's branch is not among its moves. */
    const char *head = moves_head_commit(repository, false);
    if (!repository->owns_refs && head[0])
        want(wanted, head, "commit");
    VEC_EACH (staged, &repository->staged) {
        if (staged->entry[0] == '1' && !starts_with(staged->entry, "160000"))
            want(wanted, strchr(staged->entry, ' ') + 1, "blob");
    }
}

static bool check_types(const struct repository *repository, const struct wanted *wanted,
                        struct error *err)
{
    cleanup_buffer struct buffer answers = {0};
    struct git_run run = {IN_VERIFIED, buffer_span(&wanted->ids), .output = &answers};
    if (!run_git(repository, run, err, "cat-file", "--batch-check=%(objectname) %(objecttype)"))
        return false;
    struct span rest = buffer_span(&answers), line, id;
    VEC_EACH (type, &wanted->types) {
        span_cut(&rest, '\n', &line);
        span_cut(&line, ' ', &id);
        if (span_is(line, "missing") || !line.size)
            return fail(err, "the object %.*s is missing or damaged", SPAN_ARG(id));
        if (**type && !span_is(line, *type))
            return fail(err, "the object %.*s is not a %s", SPAN_ARG(id), *type);
    }
    return true;
}

/* The agent's files can lie about what an id stands for. So they only serve to write a pack, from
 * which git works out the ids itself, and all questions are put to that. */
static bool repack(struct repository *repository, struct span objects, struct error *err)
{
    cleanup_buffer struct buffer hash = {0};
    if (!run_git(repository, ((struct git_run){IN_UNVERIFIED, objects, .output = &hash}), err,
                 "pack-objects", "--quiet", "--window=0", "--delta-base-offset", "outgoing"))
        return false;
    const char *pack = arena_printf(repository->arena, "%s/outgoing-%.*s.pack", repository->scratch,
                                    (int)strcspn(buffer_string(&hash), "\n"), buffer_string(&hash));
    if (!run_git(repository, ((struct git_run){IN_VERIFIED, .input_file = pack}), err, "index-pack",
                 "--stdin", "--fsck-objects"))
        return false;
    repository->pack = pack;
    return true;
}

static bool verify(struct repository *repository, const struct wanted *wanted, struct error *err)
{
    repository->pack = NULL;
    if (!wanted->types.count)
        return true;
    /* Nothing that an earlier try let in may count for this one. */
    const char *packs = scratch_path(repository, "objects/pack");
    remove_tree(packs);
    cleanup_buffer struct buffer range = {0};
    cleanup_buffer struct buffer objects = {0};
    buffer_add_string(&range, buffer_string(&wanted->ids));
    add_known(repository, &range);
    struct git_run list = {IN_UNVERIFIED, buffer_span(&range), .output = &objects};
    struct git_run connect = {IN_VERIFIED, buffer_span(&range)};
    return make_directories(packs, 0700, err) &&
           run_git(repository, list, err, "rev-list", "--objects", "--no-object-names",
                   "--ignore-missing", "--stdin") &&
           (!objects.size || repack(repository, buffer_span(&objects), err)) &&
           check_types(repository, wanted, err) &&
           run_git(repository, connect, err, "rev-list", "--objects", "--quiet", "--ignore-missing",
                   "--stdin");
}

static bool verify_all(struct repository *repository, struct error *err)
{
    CLEANUP(wanted_free) struct wanted wanted = {0};
    want_all(&wanted, repository);
    return verify(repository, &wanted, err);
}

bool objects_verify(struct repository *repository, struct error *err)
{
    if (!repository->moves.count && !repository->staged.count)
        return true;
    if (!git_scratch_make(repository, err) || !copy_objects(repository, err))
        return false;
    if (verify_all(repository, err))
        return true;
    if (repository->moves.count > MAX_SINGLE_TRIES || err->code == ENOENT)
        return false;
    VEC_EACH (move, &repository->moves) {
        CLEANUP(wanted_free) struct wanted wanted = {0};
        want_move(&wanted, move);
        if (!verify(repository, &wanted, err)) {
            move->kind = MOVE_BROKEN;
            move->caution = arena_string(repository->arena, err->message);
        }
    }
    return verify_all(repository, err);
}

static bool has_digest(const char *path, const char *expected)
{
    cleanup_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    void *bytes = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    if (bytes == MAP_FAILED)
        return false;
    cleanup_arena struct arena arena = {0};
    const char *found = digest_hex(&arena, (struct span){bytes, size}, 2 * (size_t)DIGEST_BYTES);
    munmap(bytes, size);
    return string_equal(found, expected);
}

static bool import_large_file(struct repository *repository, const struct inside *folder,
                              const char *id, struct error *err)
{
    struct arena *arena = repository->arena;
    const char *path =
        arena_printf(arena, "%s/lfs/objects/%.2s/%.2s/%s", repository->common, id, id + 2, id);
    const char *partial = arena_printf(arena, "%s/lfs/weir-incoming", repository->common);
    if (git_exists(path))
        return true;
    if (!make_directories(path_parent(arena, path), 0777, err) ||
        !inside_copy(folder, id, partial, err))
        return false;
    if (!has_digest(partial, id)) {
        vec_push(&repository->notes, arena_printf(arena, "the LFS object %s is damaged", id));
        unlink(partial);
        return true;
    }
    cleanup_fd int fd = open(partial, O_RDONLY | O_CLOEXEC);
    return (fsync(fd) == 0 && rename(partial, path) == 0) ||
           fail_errno(err, "cannot write %s", path);
}

/* Git LFS keeps each under its SHA-256, two folders deep. */
static bool import_large_files(struct repository *repository, const struct inside *folder,
                               int depth, struct error *err)
{
    struct string_list names = inside_list(&(struct inside){folder->upper, -1}, repository->arena);
    VEC_EACH (name, &names) {
        cleanup_inside struct inside child = inside_enter(folder, *name);
        if (depth
                ? !import_large_files(repository, &child, depth - 1, err)
                : is_hex(*name, 2 * (size_t)DIGEST_BYTES) && S_ISREG(inside_type(folder, *name)) &&
                      !import_large_file(repository, folder, *name, err))
            return false;
    }
    return true;
}

bool objects_import(struct repository *repository, struct error *err)
{
    cleanup_inside struct inside large = inside_open(
        repository->review, git_join(repository->arena, repository->inside_common, "lfs/objects"));
    struct git_run run = {IN_REAL, .input_file = repository->pack};
    return import_large_files(repository, &large, 2, err) &&
           (!repository->pack || run_git(repository, run, err, "index-pack", "--stdin"));
}
