#include "broker/review/patch.h"

#include <mbedtls/md.h>
#include <stdio.h>
#include <sys/param.h>
#include <zlib.h>

#include "broker/git/config.h"
#include "broker/git/layout.h"
#include "broker/review/layer.h"
#include "common/fault.h"
#include "common/text/text.h"

enum {
    /* Comparing lines takes some 50 bytes for each. A file with more goes as binary data. */
    MOST_TEXT_LINES = 4 << 20,
    BYTES_IN_BINARY_LINE = 52,
};

/* One version of a file. */
struct side {
    unsigned mode; /* git's, or 0 if there is none */
    struct span bytes;
};

struct writer {
    struct buffer *out;
    const char *path;
    struct patch_format format;
    struct patch_facts *facts;
};

struct patch_format patch_format_for(const struct changes *changes, enum patch_style style)
{
    struct arena *arena = changes->arena;
    const char *root = changes->review->layers.items[0].real, *top = root, *folder;
    while (!(folder = git_folder_of(arena, top)) && top[1])
        top = path_parent(arena, top);
    const char *common = folder ? git_common_of(arena, folder) : NULL;
    struct git_config config = {arena};
    bool is_sha256 = common && git_read_config(&config, common, "config") &&
                     git_config_has(&config, "extensions.objectformat", "sha256");
    /* Git takes paths from the top of the repository, and silently skips those that it then finds
     * outside its working directory. */
    bool is_part = common && top != root && style == PATCH_EXACT && git_is_folder(arena, folder);
    return (struct patch_format){style, is_sha256, is_part ? path_below(root, top) : NULL};
}

void patch_add_name(struct buffer *out, const char *prefix, const char *path)
{
    cleanup_buffer struct buffer escaped = {0};
    for (struct span rest = span_of(path); rest.size;) {
        uint32_t c = 0;
        size_t size = utf8_decode(rest, &c);
        if (!size || !is_printable(c)) {
            buffer_printf(&escaped, "\\%03o", (unsigned char)*rest.data);
            size = 1;
        } else {
            buffer_printf(&escaped, "%s%.*s", c == '"' || c == '\\' ? "\\" : "", (int)size,
                          rest.data);
        }
        rest = span_after(rest, size);
    }
    const char *quote = strpbrk(buffer_string(&escaped), " \\") ? "\"" : "";
    buffer_printf(out, "%s%s%s%s", quote, prefix, buffer_string(&escaped), quote);
}

static void add_object_id(const struct writer *writer, struct side side)
{
    const mbedtls_md_info_t *kind = mbedtls_md_info_from_type(
        writer->format.has_sha256_ids ? MBEDTLS_MD_SHA256 : MBEDTLS_MD_SHA1);
    unsigned char id[DIGEST_BYTES] = {0};
    char header[32];
    int size = snprintf(header, sizeof header, "blob %zu", side.bytes.size) + 1;
    CLEANUP(mbedtls_md_free) mbedtls_md_context_t hash;
    mbedtls_md_init(&hash);
    if (side.mode &&
        (mbedtls_md_setup(&hash, kind, 0) || mbedtls_md_starts(&hash) ||
         mbedtls_md_update(&hash, (const unsigned char *)header, size) ||
         mbedtls_md_update(&hash, (const unsigned char *)side.bytes.data, side.bytes.size) ||
         mbedtls_md_finish(&hash, id)))
        exit_out_of_memory();
    text_add_hex(writer->out, id, mbedtls_md_get_size(kind));
}

static void add_binary_line(struct buffer *out, const unsigned char *bytes, size_t size)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";
    buffer_add_char(out, digits[9 + size]); /* A for 1, to z for 52 */
    for (size_t at = 0; at < size; at += 4) {
        uint32_t word = 0;
        for (size_t i = at; i < at + 4; i++)
            word = word << 8 | (i < size ? bytes[i] : 0);
        char group[5];
        for (int i = 4; i >= 0; i--, word /= 85)
            group[i] = digits[word % 85];
        buffer_add(out, group, sizeof group);
    }
    buffer_add_char(out, '\n');
}

static void add_literal(struct buffer *out, struct span bytes)
{
    uLongf size = compressBound(bytes.size);
    cleanup_free unsigned char *packed = reallocate(NULL, size, 1);
    if (compress2(packed, &size, (const Bytef *)bytes.data, bytes.size, Z_BEST_SPEED) != Z_OK)
        exit_out_of_memory();
    buffer_printf(out, "literal %zu\n", bytes.size);
    for (size_t at = 0; at < size; at += BYTES_IN_BINARY_LINE)
        add_binary_line(out, packed + at, MIN(size - at, BYTES_IN_BINARY_LINE));
    buffer_add_char(out, '\n');
}

static bool is_text(struct span bytes)
{
    size_t lines = 0;
    for (size_t i = 0; bytes.size > MOST_TEXT_LINES && i < bytes.size; i++)
        lines += bytes.data[i] == '\n';
    return lines <= MOST_TEXT_LINES && !memchr(bytes.data, '\0', bytes.size);
}

static void add_label(const struct writer *writer, const char *mark, const char *prefix,
                      struct side side)
{
    buffer_add_string(writer->out, mark);
    if (side.mode)
        patch_add_name(writer->out, prefix, writer->path);
    else
        buffer_add_string(writer->out, "/dev/null");
    buffer_add_char(writer->out, '\n');
}

static void add_contents(const struct writer *writer, struct side old, struct side new)
{
    struct buffer *out = writer->out;
    bool is_exact = writer->format.style == PATCH_EXACT;
    if (is_text(old.bytes) && is_text(new.bytes)) {
        add_label(writer, "--- ", "a/", old);
        add_label(writer, "+++ ", "b/", new);
        struct diff_totals lines =
            (is_exact ? diff_add_exactly : diff_add)(out, old.bytes, new.bytes);
        writer->facts->lines.added += lines.added;
        writer->facts->lines.removed += lines.removed;
        return;
    }
    writer->facts->is_binary = true;
    if (is_exact) {
        buffer_add_string(out, "GIT binary patch\n");
        add_literal(out, new.bytes);
        add_literal(out, old.bytes);
    } else {
        buffer_printf(out, "Binary file: %zu bytes, was %zu\n", new.bytes.size, old.bytes.size);
    }
}

static void add_section(const struct writer *writer, struct side old, struct side new)
{
    struct buffer *out = writer->out;
    bool has_same_bytes = span_equal(old.bytes, new.bytes);
    if (old.mode == new.mode && has_same_bytes)
        return;
    buffer_add_string(out, "diff --git ");
    patch_add_name(out, "a/", writer->path);
    buffer_add_char(out, ' ');
    patch_add_name(out, "b/", writer->path);
    if (!old.mode)
        buffer_printf(out, "\nnew file mode %o", new.mode);
    else if (!new.mode)
        buffer_printf(out, "\ndeleted file mode %o", old.mode);
    else if (old.mode != new.mode)
        buffer_printf(out, "\nold mode %o\nnew mode %o", old.mode, new.mode);
    if (writer->format.style == PATCH_EXACT && !(old.mode && new.mode &&has_same_bytes)) {
        buffer_add_string(out, "\nindex ");
        add_object_id(writer, old);
        buffer_add_string(out, "..");
        add_object_id(writer, new);
        if (old.mode == new.mode)
            buffer_printf(out, " %o", new.mode);
    }
    buffer_add_char(out, '\n');
    if (!has_same_bytes)
        add_contents(writer, old, new);
}

static unsigned git_mode(const struct tree_entry *entry)
{
    if (entry->kind == ENTRY_FILE)
        return S_IFREG | (entry_is_executable(entry) ? 0755 : 0644);
    return entry->kind == ENTRY_LINK ? S_IFLNK : 0;
}

static bool is_too_large(const struct change *change)
{
    return change->before.size > MOST_READ_BYTES || change->after.size > MOST_READ_BYTES;
}

static const char *find_absence(const struct change *change, enum patch_style style)
{
    if (is_too_large(change))
        return "is larger than 256 MiB";
    if (style == PATCH_TO_READ)
        return NULL;
    if (change->repository)
        return "lies in a nested .git";
    /* One such name would have git refuse the whole patch. */
    bool is_link = change->before.kind == ENTRY_LINK || change->after.kind == ENTRY_LINK;
    if (is_link && (strcasestr(change->path, ".gitmodules") || strcasestr(change->path, "gitmod~")))
        return "is a link that git would take for .gitmodules";
    return NULL;
}

bool patch_add(struct buffer *out, const struct changes *changes, struct change *change,
               struct patch_format format, struct patch_facts *facts, struct error *err)
{
    *facts = (struct patch_facts){.is_too_large = is_too_large(change)};
    struct side old = {git_mode(&change->before)}, new = {git_mode(&change->after)};
    if ((!old.mode && !new.mode) || (facts->absence = find_absence(change, format.style)))
        return true;
    cleanup_buffer struct buffer before = {0}, after = {0};
    if (!entry_read(changes->real, change->path, change->before.kind, &before, err) ||
        !entry_read(changes->upper, change->path, change->after.kind, &after, err)) {
        change->is_left = true;
        return layer_has_vanished(err->code);
    }
    old.bytes = buffer_span(&before);
    new.bytes = buffer_span(&after);
    if (new.mode) {
        struct fingerprint print = fingerprint_of(new.bytes);
        if (change->print.is_known && !fingerprint_equal(&print, &change->print))
            return fail(err, "the session has just changed %s; look again", change->path);
        change->print = print;
    }

    const char *path = format.prefix
                           ? arena_printf(changes->arena, "%s/%s", format.prefix, change->path)
                           : change->path;
    const struct writer writer = {out, path, format, facts};
    const struct side none = {0, SPAN("")};
    if (old.mode && new.mode && change->before.kind != change->after.kind) {
        add_section(&writer, old, none);
        old = none;
    }
    add_section(&writer, old, new);
    return true;
}
