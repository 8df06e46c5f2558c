#include "policy-lang/temporal/piece.h"

#include <sys/param.h>

static size_t key_size(const struct pieces *pieces, uint32_t level)
{
    return level == LEVEL_KEYS ? pieces->shape.key_count * sizeof(struct cell) : 0;
}

static size_t item_size(const struct pieces *pieces, uint32_t level)
{
    return level == LEVEL_ROWS ? row_size(&pieces->shape)
                               : sizeof(struct link) + key_size(pieces, level);
}

static struct piece *piece_of(const struct pieces *pieces, uint32_t level, uint32_t count)
{
    uint32_t capacity = MAX(count, 1), size = item_size(pieces, level);
    struct piece *piece = allocate(sizeof *piece + (size_t)capacity * size);
    *piece = (struct piece){count, capacity, size, level};
    return piece;
}

struct piece *piece_new(const struct pieces *pieces, uint32_t level)
{
    return piece_of(pieces, level, level > LEVEL_KEYS ? BRANCHES : 0);
}

static void set_capacity(struct link *link, uint32_t capacity)
{
    size_t size = sizeof *link->piece + (size_t)capacity * link->piece->item_size;
    link->piece = reallocate(link->piece, 1, size);
    link->piece->capacity = capacity;
}

void *piece_append(struct link *link)
{
    if (link->piece->count == link->piece->capacity)
        set_capacity(link, 2 * link->piece->capacity);
    return piece_item(link->piece, link->piece->count++);
}

void piece_remove(struct link *link, size_t first, size_t count)
{
    struct piece *piece = link->piece;
    piece->count -= count;
    memmove(piece_item(piece, first), piece_item(piece, first + count),
            (piece->count - first) * piece->item_size);
    if (piece->count < piece->capacity / 4)
        set_capacity(link, piece->capacity / 2);
}

static void retire(struct pieces *pieces, struct link *link)
{
    if (link->name.id)
        pieces->store->retire(pieces->store, link->name.id);
    link->name.id = 0;
}

struct piece *link_change(struct pieces *pieces, struct link *link)
{
    link_open(pieces, link);
    retire(pieces, link);
    return link->piece;
}

static void drop_piece(struct pieces *pieces, struct piece *piece)
{
    if (piece && piece->level != LEVEL_ROWS)
        vec_push(&pieces->dropped, piece);
    else
        free(piece);
}

void link_drop(struct pieces *pieces, struct link *link)
{
    drop_piece(pieces, link->piece);
    *link = (struct link){0};
}

void pieces_release(struct pieces *pieces, size_t most)
{
    while (pieces->dropped.count && most--) {
        struct piece *piece = pieces->dropped.items[--pieces->dropped.count];
        for (size_t i = 0; i < piece->count; i++)
            drop_piece(pieces, piece_link(piece, i)->piece);
        free(piece);
    }
}

static void shed(struct pieces *pieces, struct link *link, uint32_t above)
{
    enum {
        LOWEST_LEVEL_KEPT = LEVEL_TABLE - 3 /* at most 273 pieces */
    };
    struct piece *piece = link->piece;
    if (piece && link->name.id && piece->level < LOWEST_LEVEL_KEPT) {
        drop_piece(pieces, take_pointer(&link->piece));
        link->above = above;
    } else if (piece && piece->level != LEVEL_ROWS) {
        for (size_t i = 0; i < piece->count; i++)
            shed(pieces, piece_link(piece, i), piece->level);
    }
}

void link_shed(struct pieces *pieces, struct link *root)
{
    shed(pieces, root, LEVEL_TABLE);
    pieces_release(pieces, SIZE_MAX);
}

/* A saved link is a tag and what the tag says. A saved piece is its level, its count, and its rows
 * or its keys and links. Numbers are as this machine has them, as they are in cells. */
enum tag {
    TAG_EMPTY,
    TAG_STORED, /* the link's members from `newest` to `serial` */
    TAG_PIECE,
};

enum {
    STORED_LINK_SIZE = offsetof(struct link, above) - offsetof(struct link, newest)
};

static bool is_left_out(const struct link *link, uint32_t above, int64_t cutoff)
{
    return link_is_empty(link) || (above >= LEVEL_KEYS && link->newest.time < cutoff);
}

static void save_link(struct pieces *pieces, struct link *link, uint32_t above, int64_t cutoff,
                      struct buffer *out);

static void save_piece(struct pieces *pieces, struct piece *piece, int64_t cutoff,
                       struct buffer *out)
{
    buffer_add_char(out, (char)piece->level);
    size_t count_at = out->size;
    uint32_t count = piece->count;
    buffer_add(out, &count, sizeof count);
    if (piece->level == LEVEL_ROWS) {
        buffer_add(out, piece->items, (size_t)count * piece->item_size);
        return;
    }
    for (size_t i = 0; i < piece->count; i++) {
        struct link *link = piece_link(piece, i);
        if (piece->level == LEVEL_KEYS && is_left_out(link, piece->level, cutoff)) {
            count--;
            continue;
        }
        buffer_add(out, link + 1, key_size(pieces, piece->level));
        save_link(pieces, link, piece->level, cutoff, out);
    }
    memcpy(out->data + count_at, &count, sizeof count);
}

static void save_link(struct pieces *pieces, struct link *link, uint32_t above, int64_t cutoff,
                      struct buffer *out)
{
    if (is_left_out(link, above, cutoff)) {
        buffer_add_char(out, TAG_EMPTY);
        return;
    }
    if (!link->name.id) {
        buffer_add_char(out, TAG_PIECE);
        size_t start = out->size;
        save_piece(pieces, link->piece, cutoff, out);
        struct span bytes = {out->data + start, out->size - start};
        if (!pieces->store || bytes.size < pieces->store->smallest)
            return;
        link->name =
            pieces->store->write(pieces->store, bytes, link->newest.time + pieces->shape.horizon);
        buffer_resize(out, start - 1);
    }
    buffer_add_char(out, TAG_STORED);
    buffer_add(out, (char *)link + offsetof(struct link, newest), STORED_LINK_SIZE);
}

void link_save(struct pieces *pieces, struct link *root, int64_t cutoff, struct buffer *out)
{
    save_link(pieces, root, LEVEL_TABLE, cutoff, out);
}

/* Leaves `out` as it is on failure. */
static void take(struct reader *reader, void *out, size_t size)
{
    reader->failed |= size > reader->rest.size;
    if (reader->failed)
        return;
    memcpy(out, reader->rest.data, size);
    reader->rest = span_after(reader->rest, size);
}

static void include(struct link *link, struct moment at, struct totals totals, int64_t serial)
{
    link->newest.position = MAX(link->newest.position, at.position);
    link->newest.time = MAX(link->newest.time, at.time);
    link->totals = totals_plus(link->totals, totals);
    link->serial = MAX(link->serial, serial);
}

static struct link restore_link(struct pieces *pieces, struct reader *reader, uint32_t above);

static bool can_be_under(uint32_t above, uint32_t level, uint32_t count)
{
    return level < above && (level >= LEVEL_KEYS) == (above > LEVEL_KEYS) &&
           (level > LEVEL_KEYS ? count == BRANCHES : count || level == LEVEL_KEYS);
}

static struct link restore_piece(struct pieces *pieces, struct reader *reader, uint32_t above)
{
    uint8_t level = 0;
    uint32_t count = 0;
    take(reader, &level, sizeof level);
    take(reader, &count, sizeof count);
    reader->failed |= !can_be_under(above, level, count) || count > reader->rest.size;
    if (reader->failed)
        return (struct link){0};
    struct link link = {piece_of(pieces, level, count), {0, -INT64_MAX / 2}};
    for (size_t i = 0; i < count && !reader->failed; i++) {
        if (level == LEVEL_ROWS) {
            struct row *row = piece_item(link.piece, i);
            take(reader, row, link.piece->item_size);
            reader->failed |= !moment_in_range(row->at);
            include(&link, row->at, row_totals(&pieces->shape, row),
                    row_serial(&pieces->shape, row));
            continue;
        }
        struct link *below = piece_link(link.piece, i);
        take(reader, below + 1, key_size(pieces, level));
        *below = restore_link(pieces, reader, level);
        if (link_is_empty(below))
            reader->failed |= level <= LEVEL_KEYS;
        else
            include(&link, below->newest, below->totals, below->serial);
    }
    return link;
}

static struct link restore_link(struct pieces *pieces, struct reader *reader, uint32_t above)
{
    uint8_t tag = TAG_EMPTY;
    take(reader, &tag, sizeof tag);
    if (tag == TAG_PIECE)
        return restore_piece(pieces, reader, above);
    struct link link = {.above = above};
    if (tag != TAG_EMPTY) {
        reader->failed |= tag != TAG_STORED || !pieces->store;
        take(reader, (char *)&link + offsetof(struct link, newest), STORED_LINK_SIZE);
        reader->failed |= !link.name.id || !moment_in_range(link.newest);
    }
    return link;
}

void link_restore(struct pieces *pieces, struct link *root, struct reader *reader)
{
    *root = restore_link(pieces, reader, LEVEL_TABLE);
}

void link_read(struct pieces *pieces, struct link *link)
{
    cleanup_buffer struct buffer bytes = {0};
    bool found = pieces->store->read(pieces->store, link->name, &bytes);
    struct reader reader = {buffer_span(&bytes), !found};
    link->piece = restore_piece(pieces, &reader, link->above).piece;
    if (reader_finished(&reader))
        return;
    pieces->store->lost = true;
    if (pieces->store->on_loss)
        pieces->store->on_loss(pieces->store);
    drop_piece(pieces, link->piece);
    link->piece = piece_new(pieces, link->above > LEVEL_KEYS ? LEVEL_KEYS : LEVEL_ROWS);
}
