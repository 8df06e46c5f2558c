#include "vm/setup/contents.h"

#include "common/arena.h"
#include "common/file.h"
#include "common/text/text.h"
#include "vm/setup/decompress.h"
#include "vm/setup/formats.h"
#include "vm/setup/modules.h"

#define KERNEL_PREFIX "vmlinuz-"

enum {
    MAX_FILE_BYTES = 256 << 20
};

static bool find_release(const char *boot, struct buffer *release, struct error *err)
{
    cleanup_dir DIR *dir = opendir(boot);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        struct span name = span_of(entry->d_name);
        if (!span_skip(&name, KERNEL_PREFIX))
            continue;
        if (release->size)
            return fail(err, "the packages hold two kernels, %s and %s; name those of one",
                        release->data, name.data);
        text_add_printable(release, name, ESCAPE_NEWLINES);
    }
    return release->size ||
           fail(err, "the packages hold no /boot/" KERNEL_PREFIX "RELEASE; name the one with the "
                     "kernel itself, which has the release in its name");
}

/* Packages made since /lib became a link keep them in /usr. */
static const char *find_modules(const char *tree, const char *release, struct arena *arena)
{
    const char *folder = arena_printf(arena, "%s/usr/lib/modules/%s", tree, release);
    if (access(folder, F_OK) < 0)
        folder = arena_printf(arena, "%s/lib/modules/%s", tree, release);
    return access(folder, F_OK) == 0 ? folder : NULL;
}

static bool check_config(const char *path, struct error *err)
{
    cleanup_buffer struct buffer config = {0};
    if (!file_read(AT_FDCWD, path, MAX_FILE_BYTES, &config, err))
        return err->code == ENOENT && fail(err, "the packages do not hold its config");
    return kernel_check_config(buffer_span(&config), err);
}

static bool extract_kernel(const char *path, struct buffer *kernel, struct error *err)
{
    cleanup_buffer struct buffer image = {0}, vmlinux = {0};
    struct span payload;
    return file_read(AT_FDCWD, path, MAX_FILE_BYTES, &image, err) &&
           bzimage_payload(buffer_span(&image), &payload, err) &&
           decompress(payload, &vmlinux, err) && vmlinux_strip(buffer_span(&vmlinux), kernel, err);
}

bool contents_make(struct image_contents *contents, const char *tree, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *boot = arena_printf(&arena, "%s/boot", tree);
    if (!find_release(boot, &contents->release, err))
        return false;
    const char *release = buffer_string(&contents->release);
    const char *modules = find_modules(tree, release, &arena);
    if (!modules)
        return fail(err,
                    "the packages hold no modules for Linux %s; add linux-modules-%s with another "
                    "--package",
                    release, release);
    if (check_config(arena_printf(&arena, "%s/config-%s", boot, release), err) &&
        extract_kernel(arena_printf(&arena, "%s/" KERNEL_PREFIX "%s", boot, release),
                       &contents->kernel, err) &&
        modules_pack(modules, &contents->modules, err))
        return true;
    error_prepend(err, "cannot use Linux %s", release);
    if (!err->code)
        error_append(err, "\nName another kernel's .deb files with --package");
    return false;
}

void contents_free(struct image_contents *contents)
{
    buffer_free(&contents->release);
    buffer_free(&contents->kernel);
    buffer_free(&contents->modules);
}
