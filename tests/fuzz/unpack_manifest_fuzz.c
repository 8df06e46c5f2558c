/* Any JSON as the indexes, manifests and configuration of an image. The input is a chain of
 * documents, in which some bytes stand for keys, and one for the digest of the document before. */
#include "common/file.h"
#include "common/text/digest.h"
#include "tests/fuzz/require.h"
#include "unpack/manifest.h"
#include "unpack/unpack.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define DESCRIPTOR(type) \
    "{\"mediaType\":\"application/vnd.oci.image." type ".v1+json\",\"digest\":\"sha256:@\""

static const char *const phrases[] = {
    "{\"manifests\":[" DESCRIPTOR("index") "}]}",
    "{\"manifests\":[" DESCRIPTOR("manifest") "}]}",
    "{\"manifests\":[",
    DESCRIPTOR("manifest"),
    ",\"annotations\":{\"io.containerd.image.name\":\"a:latest\"}",
    ",\"platform\":{\"os\":\"linux\",\"variant\":\"v3\"}",
    "{\"config\":{\"digest\":\"sha256:@\"},\"layers\":[",
    "{\"Config\":\"blobs/sha256/@\",\"RepoTags\":[\"a:1\"],\"Layers\":[",
    "{\"config\":{\"Env\":[\"A=1\",1]},\"rootfs\":{\"diff_ids\":[",
    "]}",
    "]}}",
};

static void expand(struct buffer *out, struct span text, const char *hash)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (byte == '@')
            buffer_add_string(out, hash);
        else if (byte >= 0x80)
            expand(out, span_of(phrases[byte % COUNT_OF(phrases)]), hash);
        else
            buffer_add_char(out, byte);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer document = {0};
    struct error err;
    char base[] = "/tmp/weir-fuzz-XXXXXX";
    require(mkdtemp(base) &&
            make_directories(arena_printf(&arena, "%s/blobs/sha256", base), 0700, &err));
    cleanup_fd int folder = open(base, O_RDONLY | O_CLOEXEC);
    const char *hash = "";
    for (struct span rest = {(const char *)data + 1, size - 1}, text; rest.size;) {
        span_cut(&rest, '\n', &text);
        buffer_resize(&document, 0);
        expand(&document, text, hash);
        hash = digest_hex(&arena, buffer_span(&document), 64);
        require(file_write(folder, arena_printf(&arena, "blobs/sha256/%s", hash), O_CREAT, 0600,
                           buffer_span(&document), &err));
    }
    require(file_write(folder, data[0] & 1 ? OCI_INDEX : DOCKER_MANIFEST, O_CREAT, 0600,
                       buffer_span(&document), &err));

    CLEANUP(manifest_free) struct manifest manifest = {0};
    *err.message = '\0';
    if (manifest_read(&manifest, folder, data[0] & 2 ? "a" : "", &err)) {
        VEC_EACH (layer, &manifest.layers)
            require(layer->blob.path && layer->diff_id);
    } else {
        require(*err.message);
    }
    remove_tree(base);
    return 0;
}
