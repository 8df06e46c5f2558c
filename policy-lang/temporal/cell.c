#include "policy-lang/temporal/cell.h"

#include "common/text/digest.h"

static struct cell cell_of_bytes(enum value_type type, struct span bytes)
{
    struct cell cell = {.type = type};
    if (bytes.size > sizeof cell.bytes) {
        uint8_t hash[DIGEST_BYTES];
        digest(bytes, hash);
        memcpy(cell.bytes, hash, sizeof cell.bytes);
        cell.size = UINT8_MAX;
    } else if (bytes.size) {
        memcpy(cell.bytes, bytes.data, bytes.size);
        cell.size = bytes.size;
    }
    return cell;
}

static struct cell cell_of_cells(enum value_type type, const struct cell *cells, size_t count)
{
    return cell_of_bytes(type, (struct span){(const char *)cells, count * sizeof *cells});
}

static int order_cells(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct cell));
}

struct cell cell_of_set(struct cell *items, size_t count)
{
    if (count > 1)
        qsort(items, count, sizeof *items, order_cells);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!kept || !cells_equal(&items[kept - 1], &items[i], 1))
            items[kept++] = items[i];
    return cell_of_cells(VALUE_SET, items, kept);
}

static struct cell cell_of_collection(const struct value *value)
{
    cleanup_vec VEC(struct cell) parts = {0};
    if (value->type == VALUE_SET) {
        for (size_t i = 0; i < value->set.count; i++)
            vec_push(&parts, cell_of(&value->set.items[i]));
        return cell_of_set(parts.items, parts.count);
    }
    for (size_t i = 0; i < value->record.count; i++) {
        vec_push(&parts, cell_of_bytes(VALUE_STRING, value->record.fields[i].name));
        vec_push(&parts, cell_of(&value->record.fields[i].value));
    }
    return cell_of_cells(VALUE_RECORD, parts.items, parts.count);
}

struct cell cell_of(const struct value *value)
{
    struct cell cell = {.type = value->type};
    switch (value->type) {
    case VALUE_ABSENT:
        return cell;
    case VALUE_BOOL:
        cell.number = value->boolean;
        return cell;
    case VALUE_STRING:
    case VALUE_FOREIGN:
        return cell_of_bytes(value->type, value->string);
    case VALUE_IP:
        return cell_of_bytes(VALUE_IP, (struct span){(const char *)&value->ip, sizeof value->ip});
    case VALUE_ENTITY:
        return cell_of_cells(VALUE_ENTITY,
                             (struct cell[]){cell_of_bytes(VALUE_STRING, value->entity.type),
                                             cell_of_bytes(VALUE_STRING, value->entity.id)},
                             2);
    case VALUE_SET:
    case VALUE_RECORD:
        return cell_of_collection(value);
    default:
        cell.number = value->number;
        return cell;
    }
}
