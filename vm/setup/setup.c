#include "vm/setup/setup.h"

#include <stdio.h>
#include <sys/file.h>

#include "common/file.h"
#include "common/path.h"
#include "common/text/digest.h"
#include "common/text/text.h"
#include "vm/setup/apt.h"
#include "vm/setup/contents.h"
#include "vm/setup/modules.h"
#include "vm/setup/tool.h"
#include "vm/vm.h"

#define IMAGE_RELEASE "release"
#define IMAGE_ORIGIN "origin" /* what it was made from, and the digests of what was made */
/* It must change whenever the same packages would give another image. */
#define RECIPE "recipe 1 " GUEST_MODULES "\n"

enum {
    MAX_FILE_BYTES = 1 << 30,
    MAX_NOTE_BYTES = 1 << 20,
};

static const char *const image_files[] = {IMAGE_KERNEL, IMAGE_MODULES, IMAGE_RELEASE, IMAGE_ORIGIN,
                                          NULL};

struct setup {
    const char *folder;
    const char *scratch; /* beside it, so that renaming works */
    struct string_list packages;
    struct apt_kernel kernel; /* if there are no `packages` */
    struct buffer sources;
    struct arena arena;
};

static void setup_free(struct setup *setup)
{
    buffer_free(&setup->sources);
    arena_free(&setup->arena);
}

static const char *join(struct setup *setup, const char *folder, const char *name)
{
    return arena_printf(&setup->arena, "%s/%s", folder, name);
}

PRINTF_LIKE(1) static void progress(const char *format, ...)
{
    cleanup_buffer struct buffer line = {0}, printable = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&line, format, args);
    va_end(args);
    text_add_printable(&printable, buffer_span(&line), ESCAPE_NEWLINES);
    puts(buffer_string(&printable));
    fflush(stdout);
}

const char *setup_release(const char *folder, struct arena *arena)
{
    cleanup_buffer struct buffer text = {0};
    struct error ignored;
    struct span rest, line;
    if (!file_read(AT_FDCWD, arena_printf(arena, "%s/" IMAGE_RELEASE, folder), NAME_MAX, &text,
                   &ignored))
        return "unknown";
    rest = buffer_span(&text);
    span_cut(&rest, '\n', &line);
    return arena_span(arena, line);
}

/* The folder around the image is the lock, so no file is left for it. Tools inherit it: if this
 * process is killed, the next setup waits until they have stopped writing. */
static int lock(struct setup *setup, struct error *err)
{
    const char *parent = path_parent(&setup->arena, setup->folder);
    if (!make_directories(parent, 0700, err))
        return -1;
    cleanup_fd int fd = open(parent, O_RDONLY | O_DIRECTORY);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        progress("Waiting for another setup to finish");
    if (fd >= 0 && flock(fd, LOCK_EX) == 0)
        return take_fd(&fd);
    error_set_errno(err, "cannot lock %s", parent);
    return -1;
}

static bool check_replaceable(const char *folder, struct error *err)
{
    cleanup_dir DIR *dir = opendir(folder);
    if (!dir)
        return errno == ENOENT || fail_errno(err, "cannot put the image in %s", folder);
    for (const char *name; (name = next_name(dir));) {
        struct stat status;
        if (!string_is_among(name, image_files) ||
            fstatat(dirfd(dir), name, &status, AT_SYMLINK_NOFOLLOW) < 0 || S_ISDIR(status.st_mode))
            return fail(err,
                        "the image would replace %s, where %s is no part of one; name a new or "
                        "empty folder with --output",
                        folder, name);
    }
    return true;
}

static bool add_digest(struct buffer *note, const char *label, const char *path, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer bytes = {0};
    if (!file_read(AT_FDCWD, path, MAX_FILE_BYTES, &bytes, err))
        return false;
    buffer_printf(note, "%s %s\n", label, digest_hex(&arena, buffer_span(&bytes), 64));
    return true;
}

static bool find_sources(struct setup *setup, struct error *err)
{
    buffer_add_string(&setup->sources, RECIPE);
    VEC_EACH (package, &setup->packages) {
        if (!add_digest(&setup->sources, "package", *package, err))
            return false;
    }
    if (setup->packages.count)
        return true;
    if (!apt_find_kernel(&setup->kernel, &setup->arena, err))
        return false;
    buffer_printf(&setup->sources, "%s %s\n", setup->kernel.name, setup->kernel.version);
    return true;
}

static bool compose_origin(struct setup *setup, const char *folder, struct buffer *origin,
                           struct error *err)
{
    buffer_add_string(origin, buffer_string(&setup->sources));
    return add_digest(origin, IMAGE_KERNEL, join(setup, folder, IMAGE_KERNEL), err) &&
           add_digest(origin, IMAGE_MODULES, join(setup, folder, IMAGE_MODULES), err);
}

/* A damaged image is not. */
static bool is_current(struct setup *setup)
{
    cleanup_buffer struct buffer noted = {0}, actual = {0};
    struct error ignored;
    return file_read(AT_FDCWD, join(setup, setup->folder, IMAGE_ORIGIN), MAX_NOTE_BYTES, &noted,
                     &ignored) &&
           compose_origin(setup, setup->folder, &actual, &ignored) &&
           span_equal(buffer_span(&noted), buffer_span(&actual));
}

static bool unpack(const char *package, const char *tree, struct error *err)
{
    progress("Unpacking %s", path_name(package));
    const char *argv[] = {"dpkg-deb", "--extract", package, tree, NULL};
    if (tool_run(&(struct tool_run){argv, "dpkg"}, err))
        return true;
    if (!err->code)
        error_append(err, "\nCheck that it is a whole .deb file, and that the disk has room");
    return fail_within(err, "cannot unpack %s", path_name(package));
}

static bool download_and_unpack(struct setup *setup, const char *tree, struct error *err)
{
    const char *downloads = join(setup, setup->scratch, "downloads");
    progress("Downloading %s %s, which will not be installed", setup->kernel.name,
             setup->kernel.version);
    if (!make_directories(downloads, 0700, err) || !apt_download(&setup->kernel, downloads, err))
        return false;
    cleanup_dir DIR *dir = opendir(downloads);
    if (!dir)
        return fail_errno(err, "cannot list %s", downloads);
    for (const char *name; (name = next_name(dir));) {
        if (name[0] != '.' && !unpack(join(setup, downloads, name), tree, err))
            return false;
    }
    return true;
}

static bool unpack_all(struct setup *setup, const char *tree, struct error *err)
{
    VEC_EACH (package, &setup->packages) {
        if (!unpack(*package, tree, err))
            return false;
    }
    return setup->packages.count || download_and_unpack(setup, tree, err);
}

static bool write_image(struct setup *setup, const char *tree, const char *fresh, struct error *err)
{
    CLEANUP(contents_free) struct image_contents contents = {0};
    cleanup_buffer struct buffer origin = {0};
    progress("Extracting the kernel and its modules");
    if (!contents_make(&contents, tree, err))
        return false;
    buffer_add_char(&contents.release, '\n');
    return make_directories(fresh, 0755, err) &&
           file_replace(join(setup, fresh, IMAGE_KERNEL), 0644, buffer_span(&contents.kernel),
                        err) &&
           file_replace(join(setup, fresh, IMAGE_MODULES), 0644, buffer_span(&contents.modules),
                        err) &&
           file_replace(join(setup, fresh, IMAGE_RELEASE), 0644, buffer_span(&contents.release),
                        err) &&
           compose_origin(setup, fresh, &origin, err) &&
           file_replace(join(setup, fresh, IMAGE_ORIGIN), 0644, buffer_span(&origin), err);
}

static bool put_in_place(struct setup *setup, const char *fresh, struct error *err)
{
    if (rename(fresh, setup->folder) == 0 ||
        renameat2(AT_FDCWD, fresh, AT_FDCWD, setup->folder, RENAME_EXCHANGE) == 0)
        return true;
    if (errno == EINVAL)
        return fail(err, "this file system cannot exchange two folders; remove %s and try again",
                    setup->folder);
    return fail_errno(err, "cannot put the image in %s", setup->folder);
}

/* What another user has put at that name is left alone. */
static void remove_scratch(const char *scratch)
{
    struct stat status;
    if (lstat(scratch, &status) == 0 && status.st_uid == geteuid())
        remove_tree(scratch);
}

static bool build(struct setup *setup, struct error *err)
{
    const char *tree = join(setup, setup->scratch, "tree");
    const char *fresh = join(setup, setup->scratch, "image");
    sigset_t mask = tool_hold_signals();
    bool built = (mkdir(setup->scratch, 0700) == 0 ||
                  fail_errno(err, "cannot create the folder %s", setup->scratch)) &&
                 unpack_all(setup, tree, err) && write_image(setup, tree, fresh, err) &&
                 put_in_place(setup, fresh, err);
    remove_scratch(setup->scratch);
    tool_release_signals(&mask);
    return built;
}

bool setup_image(const char *folder, struct string_list packages, struct error *err)
{
    CLEANUP(setup_free) struct setup setup = {folder, .packages = packages};
    setup.scratch = arena_printf(&setup.arena, "%.*s.weir-vm-setup", SPAN_ARG(path_folder(folder)));
    if (!find_sources(&setup, err))
        return false;
    cleanup_fd int locked = lock(&setup, err);
    if (locked < 0 || !check_replaceable(folder, err))
        return false;
    remove_scratch(setup.scratch); /* of a setup that was killed */
    bool was_current = is_current(&setup);
    if (!was_current && !build(&setup, err))
        return false;
    progress("The guest image in %s is %s: Linux %s", folder, was_current ? "up to date" : "ready",
             setup_release(folder, &setup.arena));
    return true;
}
