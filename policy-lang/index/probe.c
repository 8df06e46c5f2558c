#include "policy-lang/index/probe.h"

#include <search.h>
#include <sys/param.h>

#include "policy-lang/entities.h"

enum {
    HASHED_BYTES = 256,  /* of a longer string, half from each end */
    SPELT_BYTES = 64,    /* a longer text or literal is known by its address */
    SPELT_ITEMS = 16,    /* as is a larger set */
    FOLLOWED_LINKS = 256 /* from an entity to those above it */
};

static const uint64_t no_bytes = 0xCBF29CE484222325U;

static uint64_t hash_byte(uint64_t hash, char byte)
{
    return (hash ^ (uint8_t)byte) * 0x100000001B3U;
}

uint64_t key_of_number(uint64_t number)
{
    number = (number + 1) * 0x9E3779B97F4A7C15U;
    return (number ^ number >> 29) * 0x9E3779B97F4A7C15U;
}

static uint64_t hash_bytes(uint64_t hash, struct span bytes)
{
    for (uint64_t word; bytes.size >= sizeof word; bytes = span_after(bytes, sizeof word)) {
        memcpy(&word, bytes.data, sizeof word);
        hash = key_of_number(hash ^ word);
        hash ^= hash >> 32;
    }
    for (size_t i = 0; i < bytes.size; i++)
        hash = hash_byte(hash, bytes.data[i]);
    return hash;
}

static uint64_t hash_text(struct span text)
{
    uint64_t hash = no_bytes + text.size;
    if (text.size > HASHED_BYTES) {
        hash = hash_bytes(hash, (struct span){text.data, HASHED_BYTES / 2});
        text = span_after(text, text.size - HASHED_BYTES / 2);
    }
    return hash_bytes(hash, text);
}

uint64_t key_of_value(const struct value *value)
{
    switch (value->type) {
    case VALUE_BOOL:
        return key_of_number(value->boolean);
    case VALUE_LONG:
    case VALUE_DATETIME:
    case VALUE_DURATION:
    case VALUE_DECIMAL:
        return key_of_number(value->number);
    case VALUE_STRING:
        return key_of_number(hash_text(value->string));
    case VALUE_ENTITY:
        return key_of_number(hash_text(value->entity.id) + value->entity.type.size);
    default:
        return key_of_number(value->type);
    }
}

/* Counting from the end that the probe reads. */
static char affix_byte(const struct probe *probe, struct span text, size_t i)
{
    return text.data[probe->reading == READ_STARTS ? i : text.size - 1 - i];
}

uint64_t key_of_affix(struct probe *probe, struct span affix)
{
    size_t size = MIN(affix.size, MAX_AFFIX);
    probe->affix_sizes[size] = true;
    probe->longest_affix = MAX(probe->longest_affix, size);
    uint64_t hash = no_bytes;
    for (size_t i = 0; i < size; i++)
        hash = hash_byte(hash, affix_byte(probe, affix, i));
    return key_of_number(hash);
}

static void spell_text(struct buffer *out, struct span text)
{
    buffer_put_int(out, (int64_t)text.size);
    if (text.size <= SPELT_BYTES)
        buffer_add(out, text.data, text.size);
    else
        buffer_add(out, &text.data, sizeof text.data);
}

static void spell_texts(struct buffer *out, struct spans texts)
{
    buffer_put_int(out, (int64_t)texts.count);
    if (texts.count > SPELT_ITEMS)
        buffer_put_int(out, (intptr_t)texts.items);
    for (size_t i = 0; texts.count <= SPELT_ITEMS && i < texts.count; i++)
        spell_text(out, texts.items[i]);
}

static void spell_value(struct buffer *out, const struct value *value)
{
    buffer_add_char(out, (char)value->type);
    if (value->type == VALUE_BOOL) {
        buffer_add_char(out, (char)value->boolean);
    } else if (value->type == VALUE_STRING) {
        spell_text(out, value->string);
    } else if (value->type == VALUE_ENTITY) {
        spell_text(out, value->entity.type);
        spell_text(out, value->entity.id);
    } else if (value->type == VALUE_IP) {
        buffer_add(out, &value->ip, sizeof value->ip);
    } else if (value->type == VALUE_SET && value->set.count <= SPELT_ITEMS) {
        buffer_put_int(out, (int64_t)value->set.count);
        for (size_t i = 0; i < value->set.count; i++)
            spell_value(out, &value->set.items[i]);
    } else if (value->type == VALUE_SET || value->type == VALUE_RECORD) {
        buffer_put_int(out, (intptr_t)value);
    } else {
        buffer_put_int(out, value->number);
    }
}

/* Expressions that are spelt alike evaluate alike. Returns false for a temporal block. */
static bool spell_expression(struct buffer *out, const struct node *node)
{
    buffer_put_int(out, (int64_t)(node->count << 8 | node->kind));
    spell_text(out, node->name);
    if (node->kind == NODE_LITERAL) {
        spell_value(out, &node->value);
    } else if (node->kind == NODE_HAS || node->kind == NODE_LIKE) {
        spell_texts(out, node->kind == NODE_HAS ? node->path : node->glob);
        buffer_add_char(out, (char)node->looks_in_open_record);
    } else if (node->kind == NODE_COMPARE || node->kind == NODE_FUNCTION) {
        buffer_put_int(out,
                       node->kind == NODE_COMPARE ? node->comparison : (intptr_t)node->function);
        buffer_add_char(out, (char)node->untyped);
    }
    for (size_t i = 0; i < node->count; i++)
        if (node->kind == NODE_TEMPORAL || !spell_expression(out, node->children[i]))
            return false;
    return true;
}

static bool may_read_clock(const struct node *node)
{
    if (node->kind == NODE_ATTRIBUTE && node->children[0]->kind == NODE_CONTEXT)
        return span_is(node->name, "system");
    for (size_t i = 0; i < node->count; i++)
        if (may_read_clock(node->children[i]))
            return true;
    return node->kind == NODE_CONTEXT;
}

static int order_by_spelling(const void *a, const void *b)
{
    return span_compare(((const struct probe *)a)->spelling, ((const struct probe *)b)->spelling);
}

struct probe *probe_share(struct probe_set *set, struct probe probe)
{
    struct buffer *spelling = &set->spelling;
    buffer_put_int(spelling, probe.source << 16 | probe.reading << 8 | probe.type);
    if (probe.source == PROBE_FIELD) {
        spell_texts(spelling, probe.node->path);
        buffer_add_char(spelling, (char)probe.node->attribute->may_be_unknown);
    }
    bool stateless = probe.source != PROBE_EXPRESSION || spell_expression(spelling, probe.node);
    probe.spelling = buffer_span(spelling);
    struct probe **known = stateless ? tfind(&probe, &set->tree, order_by_spelling) : NULL;
    struct probe *shared = known ? *known : NULL;
    if (stateless && !known) {
        shared = arena_new(set->arena, struct probe, 1);
        *shared = probe;
        shared->spelling.data = arena_span(set->scratch, probe.spelling);
        shared->number = set->count++;
        shared->varies = probe.source == PROBE_FIELD
                             ? span_is(probe.node->path.items[0], "requestId")
                             : probe.source == PROBE_EXPRESSION && may_read_clock(probe.node);
        tsearch(shared, &set->tree, order_by_spelling); /* if this fails, it is just not shared */
    }
    buffer_resize(spelling, 0);
    return shared;
}

static void forget_spelling(void *probe)
{
    ((struct probe *)probe)->spelling = (struct span){0};
}

void probe_set_free(struct probe_set *set)
{
    tdestroy(take_pointer(&set->tree), forget_spelling);
    buffer_free(&set->spelling);
}

static bool fits(const struct probe *probe, const struct value *value)
{
    if (probe->reading == READ_WHOLE || probe->reading == READ_LINEAGE || value->type != VALUE_SET)
        return probe->reading != READ_MEMBERS &&
               (value->type == probe->type || probe->type == VALUE_ABSENT);
    /* Items sort by type first. */
    return !value->set.count || (value->set.items[0].type == probe->type &&
                                 value->set.items[value->set.count - 1].type == probe->type);
}

static void give_affixes(const struct probe *probe, struct span text, struct key_sink *sink)
{
    uint64_t hash = no_bytes;
    for (size_t i = 0; i < MIN(text.size, probe->longest_affix); i++) {
        hash = hash_byte(hash, affix_byte(probe, text, i));
        if (probe->affix_sizes[i + 1])
            sink->take(sink, key_of_number(hash));
    }
}

/* Returns false if there are more links above it than are left to follow. */
static bool give_lineage(struct evaluation *evaluation, const struct value *uid, int *links,
                         struct key_sink *sink)
{
    sink->take(sink, key_of_value(uid));
    const struct schema *schema = evaluation->schema;
    int action = schema_find_action_entity(schema, uid);
    const struct value *groups = action < 0 ? NULL : &schema->actions[action].groups;
    for (size_t i = 0; groups && groups->type == VALUE_SET && i < groups->set.count; i++)
        sink->take(sink, key_of_value(&groups->set.items[i]));

    const struct entity *entity = entities_find(evaluation->event->entities, uid);
    const struct value *parents = entity ? &entity->parents : NULL;
    for (size_t i = 0; parents && parents->type == VALUE_SET && i < parents->set.count; i++)
        if (!(*links)-- || !evaluation_spend(evaluation, 8) ||
            !give_lineage(evaluation, &parents->set.items[i], links, sink))
            return false;
    return true;
}

static bool give_keys(const struct probe *probe, struct evaluation *evaluation,
                      const struct value *value, struct key_sink *sink)
{
    if (probe->reading == READ_LINEAGE)
        return give_lineage(evaluation, value, &(int){FOLLOWED_LINKS}, sink);
    bool several = probe->reading != READ_WHOLE && value->type == VALUE_SET;
    const struct value *items = several ? value->set.items : value;
    size_t count = several ? value->set.count : 1;
    for (size_t i = 0; i < count && evaluation_spend(evaluation, 1 + probe->longest_affix / 8); i++)
        if (probe->reading == READ_STARTS || probe->reading == READ_ENDS)
            give_affixes(probe, items[i].string, sink);
        else
            sink->take(sink, key_of_value(&items[i]));
    return true;
}

/* Only a member that is plainly missing, or a value of the pattern's type, rules anything out. */
static bool read_field(const struct probe *probe, struct evaluation *evaluation,
                       struct key_sink *sink)
{
    struct spans path = probe->node->path;
    struct value value = evaluation->event->fields;
    for (size_t i = 0; i < path.count; i++) {
        struct value record = value;
        value = value_field(record, path.items[i]);
        if (value.type == VALUE_ABSENT)
            return i > 0 && record.type == VALUE_RECORD &&
                   !probe->node->attribute->may_be_unknown &&
                   !evaluation_finds_lookalike(evaluation, record, path.items[i]);
    }
    return fits(probe, &value) && give_keys(probe, evaluation, &value, sink);
}

bool probe_read_value(const struct probe *probe, struct evaluation *evaluation,
                      const struct value *value, struct key_sink *sink)
{
    if (fits(probe, value))
        return give_keys(probe, evaluation, value, sink);
    sink->take(sink, KEY_UNFIT);
    return true;
}

bool probe_read(const struct probe *probe, struct evaluation *evaluation, struct key_sink *sink)
{
    const struct event *event = evaluation->event;
    if (probe->source == PROBE_FIELD)
        return read_field(probe, evaluation, sink);
    if (probe->source != PROBE_EXPRESSION) {
        sink->take(sink, key_of_number(probe->source == PROBE_KIND ? event->kind : event->action));
        return true;
    }
    struct value value = evaluate(evaluation, probe->node);
    if (evaluation->work < 0)
        return true;
    if (!take_pointer(&evaluation->fault))
        return probe_read_value(probe, evaluation, &value, sink);
    sink->take(sink, KEY_UNFIT);
    return true;
}
