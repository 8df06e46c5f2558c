#include "vm/setup/contents.h"

#include "common/arena.h"
#include "common/file.h"
#include "common/text/text.h"
#include "vm/setup/decompress.h"
#include "vm/setup/formats.h"
#include "vm/setup/modules.h"

enum {
    MAX_FILE_BYTES = 256 << 20
};

/* A path within the packages, around the release. */
struct place {
    const char *before, *after;
};

/* Debian's newer packages keep all with the modules. */
static const struct layout {
    const char *folder;
    struct place kernel, config;
} layouts[] = {
    {"boot", {"vmlinuz-", ""}, {"config-", ""}},
    {"usr/lib/modules", {"", "/vmlinuz"}, {"", "/config"}},
};

static const char *path_of(const char *tree, const struct layout *layout, struct place place,
                           const char *release, struct arena *arena)
{
    return arena_printf(arena, "%s/%s/%s%s%s", tree, layout->folder, place.before, release,
                        place.after);
}

static const struct layout *find_release(const char *tree, struct buffer *release,
                                         struct arena *arena, struct error *err)
{
    for (const struct layout *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++) {
        cleanup_dir DIR *dir = opendir(arena_printf(arena, "%s/%s", tree, layout->folder));
        for (const char *entry; dir && (entry = next_name(dir));) {
            struct span name = span_of(entry);
            if (!span_skip(&name, layout->kernel.before) ||
                access(path_of(tree, layout, layout->kernel, name.data, arena), F_OK) < 0)
                continue;
            if (release->size) {
                error_set(err, "the packages hold two kernels, %s and %s; name those of one",
                          release->data, name.data);
                return NULL;
            }
            text_add_printable(release, name, ESCAPE_NEWLINES);
        }
        if (release->size)
            return layout;
    }
    error_set(err, "the packages hold no vmlinuz; name the one with the kernel itself, which has "
                   "the release in its name");
    return NULL;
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
    const struct layout *layout = find_release(tree, &contents->release, &arena, err);
    if (!layout)
        return false;
    const char *release = buffer_string(&contents->release);
    const char *modules = find_modules(tree, release, &arena);
    if (!modules)
        return fail(err,
                    "the packages hold no modules for Linux %s; add linux-modules-%s with another "
                    "--package",
                    release, release);
    if (check_config(path_of(tree, layout, layout->config, release, &arena), err) &&
        extract_kernel(path_of(tree, layout, layout->kernel, release, &arena), &contents->kernel,
                       err) &&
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
