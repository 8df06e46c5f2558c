/* The unpacker's process: see unpack.h. */
#include <stdio.h>

#include "common/file.h"
#include "unpack/checksum.h"
#include "unpack/confine.h"
#include "unpack/manifest.h"
#include "unpack/stream.h"
#include "unpack/unpack.h"

/* An archive's members can come in any order, so they are first put here. */
#define MEMBERS "/members"

static const struct quota limits = {.max_bytes = 64LL << 30, .max_entries = 4000000};

static void tell_broker(struct span bytes)
{
    struct error ignored;
    if (!fd_write_all(UNPACK_REPORT_FD, bytes, &ignored))
        _exit(EXIT_FAILURE);
}

static void show_progress(int percent)
{
    static int shown = -1;
    if (percent != shown)
        tell_broker((struct span){&(char){(char)(UNPACK_PROGRESS + percent)}, 1});
    shown = percent;
}

static int64_t size_of(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_size : 0;
}

static bool apply_layer(int folder, const struct manifest_layer *layer, const struct tree *tree,
                        struct progress *progress, struct error *err)
{
    cleanup_fd int fd = blob_open(folder, layer->blob, err);
    bool has_own_digest = layer->blob.digest && !string_equal(layer->blob.digest, layer->diff_id);
    return fd >= 0 && (!has_own_digest || blob_verify(fd, layer->blob, err)) &&
           stream_apply(fd, layer->diff_id, tree, progress, err);
}

static bool unpack_folder(int folder, const char *tag, int first_percent, struct error *err)
{
    CLEANUP(manifest_free) struct manifest manifest = {0};
    if (!manifest_read(&manifest, folder, tag, err))
        return false;
    struct progress progress = {show_progress, first_percent, 100};
    VEC_EACH (layer, &manifest.layers) {
        cleanup_fd int fd = blob_open(folder, layer->blob, err);
        if (fd < 0)
            return false;
        progress.total += size_of(fd);
    }
    struct quota quota = limits;
    if (!make_directories(UNPACKED_ROOT, 0755, err))
        return false;
    VEC_EACH (layer, &manifest.layers) {
        if (!apply_layer(folder, layer, &(struct tree){UNPACKED_ROOT, &quota}, &progress, err))
            return fail_within(err, "layer %td", layer - manifest.layers.items + 1);
    }
    return file_write(AT_FDCWD, UNPACKED_ENV, O_CREAT, 0600, buffer_span(&manifest.env), err);
}

/* As `docker export` writes it. */
static bool check_if_root(int folder, bool *is_root, struct error *err)
{
    static const char *const signs[] = {SIGNS_OF_A_ROOT};
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (!folder_look_for(folder, signs[i], is_root, err))
            return false;
    }
    return true;
}

static bool unpack_archive(int archive, const char *tag, struct error *err)
{
    struct quota quota = limits;
    struct progress progress = {show_progress, 0, 25, size_of(archive)};
    if (!make_directories(MEMBERS, 0755, err) ||
        !stream_apply(archive, NULL, &(struct tree){MEMBERS, &quota}, &progress, err))
        return false;
    cleanup_fd int folder = open(MEMBERS, O_RDONLY | O_CLOEXEC);
    if (folder < 0)
        return fail_errno(err, "cannot read what it holds");
    bool is_root = false;
    if (!check_if_root(folder, &is_root, err))
        return false;
    if (!is_root) {
        bool unpacked = unpack_folder(folder, tag, progress.to, err);
        remove_tree(MEMBERS);
        return unpacked;
    }
    if (*tag)
        return fail(err, "it is the archive of a root directory, which has no tags");
    return (rename(MEMBERS, UNPACKED_ROOT) == 0 || fail_errno(err, "cannot move it")) &&
           file_write(AT_FDCWD, UNPACKED_ENV, O_CREAT, 0600, SPAN(""), err);
}

static bool unpack(const char *path, const char *tag, const char *destination, struct error *err)
{
    /* With no terminal of the user's, it cannot read or fake what is typed and shown there. */
    if (dup2(UNPACK_REPORT_FD, STDERR_FILENO) < 0)
        return fail_errno(err, "cannot close the terminal");
    umask(022);
    checksum_prepare();
    cleanup_fd int source = confine_unpacker(path, destination, err);
    struct stat status;
    if (source < 0)
        return false;
    if (fstat(source, &status) < 0)
        return fail_errno(err, "cannot read it");
    show_progress(0);
    return S_ISDIR(status.st_mode) ? unpack_folder(source, tag, 0, err)
                                   : unpack_archive(source, tag, err);
}

/* It ends with _exit, since the sanitizers' search for leaks needs /proc. */
int main(int argc, char **argv)
{
    struct error err = {.message = "this program is run by weir"};
    if (argc == 4 && unpack(argv[1], argv[2], argv[3], &err))
        _exit(EXIT_SUCCESS);
    for (char *c = err.message; *c; c++) {
        if (*c < ' ' || *c > '~')
            *c = '?';
    }
    tell_broker(span_of(err.message));
    _exit(err.code == ENOSPC || err.code == EDQUOT ? UNPACK_EXIT_NO_ROOM : EXIT_FAILURE);
}
