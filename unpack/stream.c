#include "unpack/stream.h"

#include "common/fault.h"
#include "unpack/checksum.h"

enum {
    BLOCK_BYTES = 256 << 10
};

/* One reader decompresses and another parses, so that the digest can be taken between them. */
struct stream {
    struct archive *compressed;
    struct archive *tar;
    bool ended;
    struct checksum sum;
    const struct quota *quota;
    int64_t bytes; /* the quota's, if every byte of this tar counts */
    struct progress *progress;
    int64_t done_before;
    bool failed;
    struct error why;
};

static void stream_free(struct stream *stream)
{
    archive_read_free(stream->tar);
    archive_read_free(stream->compressed);
    checksum_free(&stream->sum);
}

static void advance(struct stream *stream)
{
    struct progress *progress = stream->progress;
    progress->done = stream->done_before + archive_filter_bytes(stream->compressed, -1);
    if (progress->total > 0 && progress->done <= progress->total)
        progress->show(progress->from +
                       (progress->to - progress->from) * progress->done / progress->total);
}

static la_ssize_t next_block(struct archive *tar, void *context, const void **block)
{
    (void)tar;
    struct stream *stream = context;
    size_t size = 0;
    la_int64_t offset;
    int result = stream->ended ? ARCHIVE_EOF
                               : archive_read_data_block(stream->compressed, block, &size, &offset);
    if ((stream->ended = result == ARCHIVE_EOF))
        return 0;
    stream->bytes += size;
    stream->failed |= !(result == ARCHIVE_OK || fail_reading(stream->compressed, &stream->why)) ||
                      !quota_check_bytes(stream->quota, stream->bytes, &stream->why);
    if (stream->failed)
        return -1;
    if (stream->sum.context)
        checksum_add(&stream->sum, (struct span){*block, size});
    advance(stream);
    return size;
}

static struct archive *new_reader(void)
{
    struct archive *reader = archive_read_new();
    if (!reader)
        exit_out_of_memory();
    archive_read_support_format_empty(reader);
    return reader;
}

static bool open_stream(struct stream *stream, int fd, struct error *err)
{
    struct archive *compressed = stream->compressed = new_reader();
    archive_read_support_filter_gzip(compressed);
    archive_read_support_filter_zstd(compressed);
    archive_read_support_filter_xz(compressed);
    archive_read_support_filter_bzip2(compressed);
    archive_read_support_format_raw(compressed);
    struct archive_entry *whole;
    int result = archive_read_open_fd(compressed, fd, BLOCK_BYTES);
    if (result == ARCHIVE_OK)
        result = archive_read_next_header(compressed, &whole);
    stream->ended = result == ARCHIVE_EOF;
    if (result != ARCHIVE_OK && !stream->ended)
        return fail_reading(compressed, err);

    stream->tar = new_reader();
    archive_read_support_format_tar(stream->tar);
    return archive_read_open(stream->tar, stream, NULL, next_block, NULL) == ARCHIVE_OK ||
           fail(err, "it is not a tar file, plain or compressed with gzip, zstd, xz or bzip2");
}

/* The digest also covers the padding after the last entry. */
static bool read_rest(struct stream *stream)
{
    for (const void *block; !stream->ended && !stream->failed;)
        next_block(NULL, stream, &block);
    return !stream->failed;
}

bool stream_apply(int fd, const char *diff_id, const struct tree *tree, struct progress *progress,
                  struct error *err)
{
    CLEANUP(stream_free)
    struct stream stream = {.quota = tree->quota,
                            .bytes = tree->quota->bytes,
                            .progress = progress,
                            .done_before = progress->done};
    if (diff_id && !checksum_start(&stream.sum, diff_id, err))
        return false;
    if (!open_stream(&stream, fd, err) || !tree_apply(tree, stream.tar, err) ||
        !read_rest(&stream)) {
        if (stream.failed)
            *err = stream.why;
        return false;
    }
    if (stream.bytes > tree->quota->bytes)
        tree->quota->bytes = stream.bytes;
    return !diff_id || checksum_finish(&stream.sum, err);
}
