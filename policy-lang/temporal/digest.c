/* Names a formula by its meaning, so that a checkpoint outlives edits to anything else. */
#include "policy-lang/temporal/cell.h"
#include "policy-lang/temporal/formula.h"

/* Change it with whatever alters a formula's tables or their saved form: the numbering of node
 * kinds or value types, cells, or the planner's choices. */
static const char state_format[] = "weir-monitor-7";

/* Seven bits to a byte, since hashing these is much of what a large policy takes to load. */
static void encode_number(struct buffer *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        buffer_add_char(out, (char)(number | 0x80));
    buffer_add_char(out, (char)number);
}

static void encode_span(struct buffer *out, struct span span)
{
    encode_number(out, span.size);
    buffer_add(out, span.data, span.size);
}

static void encode_spans(struct buffer *out, struct spans spans)
{
    encode_number(out, spans.count);
    for (size_t i = 0; i < spans.count; i++)
        encode_span(out, spans.items[i]);
}

static void encode_literal(struct buffer *out, const struct value *value)
{
    enum {
        SPELT_BYTES = 64
    };
    /* Its cell would take a hash of its own. */
    if (value->type == VALUE_ENTITY &&
        value->entity.type.size + value->entity.id.size <= SPELT_BYTES) {
        encode_number(out, 0);
        encode_spans(out, (struct spans){(struct span[]){value->entity.type, value->entity.id}, 2});
        return;
    }
    struct cell cell = cell_of(value);
    struct span bytes = {(const char *)&cell, sizeof cell};
    while (bytes.size > 1 && !bytes.data[bytes.size - 1])
        bytes.size--;
    encode_span(out, bytes);
}

void node_encode(struct buffer *out, const struct node *node)
{
    int detail = node->kind == NODE_VARIABLE  ? node->slot
                 : node->kind == NODE_COMPARE ? (int)node->comparison
                 : node->kind == NODE_PATTERN ? (int)node->match
                                              : 0;
    encode_number(out, node->kind);
    encode_number(out, (unsigned)detail);
    encode_number(out, node->count);
    if (node->kind == NODE_LITERAL || node->kind == NODE_WINDOW || node->kind == NODE_PREDICATE)
        encode_literal(out, &node->value);
    if (node->kind == NODE_ATTRIBUTE || node->kind == NODE_PREDICATE || node->kind == NODE_BINDER)
        encode_span(out, node->name);
    if (node->kind == NODE_PATTERN) {
        encode_spans(out, node->path);
        encode_spans(out, node->glob);
    }
    for (size_t i = 0; i < node->count; i++)
        node_encode(out, node->children[i]);
}

void formula_set_digest(struct formula *formula)
{
    cleanup_buffer struct buffer meaning = {0};
    buffer_put_string(&meaning, state_format);
    node_encode(&meaning, formula->condition);
    if (formula->partition)
        node_encode(&meaning, formula->partition);
    for (size_t i = 0; i < formula->slot_count; i++)
        encode_span(&meaning, formula->slots[i].spelling);
    digest(buffer_span(&meaning), formula->digest);
}
