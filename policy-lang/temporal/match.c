/* Matches a predicate's patterns against the current event. */
#include "policy-lang/cedar/like.h"
#include "policy-lang/temporal/search.h"

enum {
    STEPS_PER_DIGEST = 48, /* and one for every few bytes */
    DIGESTED_PER_STEP = 3,
    WORTH_KEEPING = 1000, /* steps */
};

/* The latest costly values that an evaluation has met, so that many formulas can share the work.
 * Nothing that it can see is freed before it ends, so an address tells a value. */
struct known_cells {
    size_t count;
    struct {
        struct value value;
        struct cell cell;
    } items[8];
};

static size_t text_steps(struct span text)
{
    return text.size < sizeof(struct cell) ? 1 : STEPS_PER_DIGEST + text.size / DIGESTED_PER_STEP;
}

static size_t cell_steps(const struct value *value)
{
    if (value->type == VALUE_STRING || value->type == VALUE_FOREIGN)
        return text_steps(value->string);
    if (value->type == VALUE_ENTITY)
        return STEPS_PER_DIGEST + text_steps(value->entity.type) + text_steps(value->entity.id);
    size_t steps = value->type == VALUE_SET || value->type == VALUE_RECORD ? STEPS_PER_DIGEST : 1;
    for (size_t i = 0; value->type == VALUE_SET && i < value->set.count; i++)
        steps += STEPS_PER_DIGEST / 2 + cell_steps(&value->set.items[i]);
    for (size_t i = 0; value->type == VALUE_RECORD && i < value->record.count; i++)
        steps += STEPS_PER_DIGEST / 2 + text_steps(value->record.fields[i].name) +
                 cell_steps(&value->record.fields[i].value);
    return steps;
}

static bool is_same_object(const struct value *a, const struct value *b)
{
    if (a->type != b->type)
        return false;
    if (a->type == VALUE_SET)
        return a->set.items == b->set.items && a->set.count == b->set.count;
    if (a->type == VALUE_RECORD)
        return a->record.fields == b->record.fields && a->record.count == b->record.count;
    return (a->type == VALUE_STRING || a->type == VALUE_FOREIGN) &&
           a->string.data == b->string.data && a->string.size == b->string.size;
}

struct cell search_cell(struct search *search, const struct value *value)
{
    struct evaluation *evaluation = search->evaluation;
    struct known_cells *known = evaluation->known_cells;
    for (size_t i = 0; known && i < known->count && i < COUNT_OF(known->items); i++)
        if (is_same_object(&known->items[i].value, value) && evaluation_spend(evaluation, 1))
            return known->items[i].cell;
    /* Even counting is work, so it is not done again for each table that has no steps to spare. */
    size_t parts = value->type == VALUE_SET      ? value->set.count
                   : value->type == VALUE_RECORD ? value->record.count
                                                 : 0;
    if (!evaluation_spend(evaluation, parts))
        return (struct cell){0};
    size_t steps = cell_steps(value);
    if (!evaluation_spend(evaluation, steps))
        return (struct cell){0};
    struct cell cell = cell_of(value);
    if (steps >= WORTH_KEEPING) {
        known = evaluation->known_cells =
            known ?: arena_new(evaluation->arena, struct known_cells, 1);
        size_t i = known->count++ % COUNT_OF(known->items);
        known->items[i].value = *value;
        known->items[i].cell = cell;
    }
    return cell;
}

static bool is_untyped(const struct node *pattern)
{
    return pattern->looks_in_open_record;
}

/* What a pattern is matched against. */
struct target {
    struct value value;
    bool unknown; /* it may or may not match. `value` is absent, or is what could not be read. */
};

static struct target target_of(const struct search *search, const struct node *pattern)
{
    struct value value = search->evaluation->event->fields;
    size_t depth = 0;
    while (depth < pattern->path.count && value.type != VALUE_FOREIGN) {
        struct value record = value;
        struct span name = pattern->path.items[depth++];
        value = value_field(record, name);
        if (value.type == VALUE_ABSENT && is_untyped(pattern) &&
            span_is(pattern->path.items[0], "input") &&
            evaluation_finds_lookalike(search->evaluation, record, name))
            return (struct target){value_foreign(SPAN("spelt in another case")), true};
    }
    if (value.type == VALUE_ABSENT && pattern->attribute->empty_if_absent)
        return (struct target){{VALUE_SET}};
    if (value.type == VALUE_FOREIGN && !is_untyped(pattern))
        return (struct target){depth == pattern->path.count ? value : (struct value){0}};
    if (value.type != VALUE_FOREIGN)
        return (struct target){value,
                               value.type == VALUE_ABSENT && pattern->attribute->may_be_unknown};
    bool binds_it = depth == pattern->path.count && pattern->free && pattern->match == MATCH_EQUAL;
    return (struct target){value, !binds_it};
}

static const struct slot *slot_of(const struct search *search, const struct node *pattern)
{
    return &search->formula->slots[pattern->children[0]->slot];
}

/* Whether the pattern's variable can hold the value. */
static bool is_usable(const struct search *search, const struct node *pattern,
                      const struct value *value)
{
    const struct slot *slot = slot_of(search, pattern);
    if (slot->source || slot->type->kind == VALUE_ABSENT || search->formula->standard)
        return true;
    /* A negative amount in a tool's arguments would refill a budget. */
    return value->type == slot->type->kind &&
           !(slot->summed && is_untyped(pattern) && value->number < 0);
}

static const char *wanted_by(const struct search *search, const struct node *pattern)
{
    if (pattern->match == MATCH_LIKE)
        return value_type_name(VALUE_STRING);
    if (!pattern->free)
        return value_type_name(pattern->match == MATCH_EQUAL ? pattern->children[0]->value.type
                                                             : VALUE_SET);
    const struct slot *slot = slot_of(search, pattern);
    return slot->summed ? "amount (a whole number, 0 or more)" : value_type_name(slot->type->kind);
}

static void reject(struct search *search, const struct node *pattern, const struct value *value)
{
    search->unusable = !search->evaluation->fault;
    if (value->type == VALUE_ABSENT) {
        evaluation_lack(search->evaluation, pattern->attribute->name);
        return;
    }
    evaluation_reject(search->evaluation, path_describe(search->evaluation->arena, pattern->path),
                      value, wanted_by(search, pattern));
}

/* A pattern whose value is unknown or unusable is passed over, so that the others can still rule
 * the event out. */
static bool is_passed_over(const struct search *search, const struct node *pattern,
                           const struct target *target)
{
    return target->unknown ||
           (pattern->free && pattern->match == MATCH_EQUAL && target->value.type != VALUE_ABSENT &&
            !is_usable(search, pattern, &target->value));
}

/* Fails the evaluation if a pattern was passed over. */
static bool check_known(struct search *search, const struct node *predicate)
{
    const struct node *first = NULL;
    for (size_t i = 0; i < predicate->count; i++) {
        const struct node *pattern = predicate->children[i];
        if (!pattern->attribute->may_be_unknown && !is_untyped(pattern))
            continue;
        struct target target = target_of(search, pattern);
        if (!is_passed_over(search, pattern, &target))
            continue;
        if (!first) {
            reject(search, first = pattern, &target.value);
            search->unknown = search->unusable ? pattern : NULL;
        } else if (is_untyped(pattern)) {
            search->unknown = NULL; /* this one may have been a key */
        }
    }
    return !first;
}

static bool constant_matches(struct search *search, const struct node *pattern,
                             const struct value *field)
{
    if (pattern->match == MATCH_LIKE)
        return value_like(search->evaluation, field, pattern->glob);
    const struct value *wanted = &pattern->children[0]->value;
    if (!evaluation_spend(search->evaluation, value_steps(wanted)))
        return false;
    if (pattern->match == MATCH_CONTAINS)
        return field->type == VALUE_SET && value_set_contains(field, wanted);
    return field->type != VALUE_ABSENT && value_compare(field, wanted) == 0;
}

/* The values that a pattern's variable may take from a field. */
static struct value candidates(const struct node *pattern, const struct value *field)
{
    if (pattern->match == MATCH_CONTAINS && field->type == VALUE_SET)
        return *field;
    bool one = pattern->match == MATCH_EQUAL && field->type != VALUE_ABSENT;
    return (struct value){VALUE_SET, .set = {field, one}};
}

static bool check_usable(struct search *search, const struct node *pattern,
                         const struct value *value)
{
    if (is_usable(search, pattern, value))
        return true;
    reject(search, pattern, value);
    return false;
}

static bool match_variables(struct search *search, const struct node *predicate, size_t index,
                            slot_set bound, const struct sequel *sequel)
{
    if (index == predicate->count)
        return !check_known(search, predicate) || sequel->run(search, sequel);
    const struct node *pattern = predicate->children[index];
    struct target target = target_of(search, pattern);
    if (is_passed_over(search, pattern, &target))
        return match_variables(search, predicate, index + 1, bound, sequel);
    struct value items = candidates(pattern, &target.value);
    struct cell *slot = &search->cells[pattern->children[0]->slot];
    for (size_t i = 0; i < items.set.count; i++) {
        struct cell cell = search_cell(search, &items.set.items[i]);
        if (search->evaluation->fault || !check_usable(search, pattern, &items.set.items[i]))
            return true;
        if (!(bound & pattern->free))
            *slot = cell;
        if (cells_equal(slot, &cell, 1) &&
            match_variables(search, predicate, index + 1, bound | pattern->free, sequel))
            return true;
    }
    return false;
}

bool search_constants_match(struct search *search, const struct node *predicate)
{
    for (size_t i = 0; i < predicate->count && !predicate->children[i]->free; i++) {
        struct target target = target_of(search, predicate->children[i]);
        if (!target.unknown && !constant_matches(search, predicate->children[i], &target.value))
            return false;
    }
    return true;
}

bool search_match(struct search *search, const struct node *predicate, slot_set bound,
                  const struct sequel *sequel)
{
    const struct event *event = search->evaluation->event;
    if (!predicate_covers(predicate, event->action) || !predicate_takes(predicate, event->kind) ||
        !search_constants_match(search, predicate))
        return false;
    size_t index = 0;
    while (index < predicate->count && !predicate->children[index]->free)
        index++;
    return match_variables(search, predicate, index, bound, sequel);
}

/* Were "500" merely no match for 500, quoting a number would slip past a budget. */
static bool is_of_other_type(const struct node *pattern, const struct value *field)
{
    if (pattern->free || !is_untyped(pattern) || field->type == VALUE_ABSENT)
        return false;
    if (pattern->match == MATCH_EQUAL)
        return field->type != pattern->children[0]->value.type;
    return field->type != VALUE_SET &&
           (pattern->match == MATCH_CONTAINS || field->type != VALUE_STRING);
}

static void vet_against(struct search *search, const struct node *predicate)
{
    const struct node *doubted = NULL;
    for (size_t i = 0; i < predicate->count; i++) {
        const struct node *pattern = predicate->children[i];
        if (value_field(search->evaluation->event->fields, pattern->path.items[0]).type ==
            VALUE_ABSENT)
            continue; /* an output, which may yet turn out to match */
        struct target target = target_of(search, pattern);
        if (target.unknown || is_of_other_type(pattern, &target.value)) {
            doubted = doubted ?: pattern;
            continue;
        }
        if (!pattern->free && !constant_matches(search, pattern, &target.value))
            return;
        struct value items =
            pattern->free ? candidates(pattern, &target.value) : value_set(NULL, 0);
        for (size_t j = 0; j < items.set.count; j++)
            if (!evaluation_spend(search->evaluation, 1) ||
                !check_usable(search, pattern, &items.set.items[j]))
                return;
    }
    if (doubted) {
        struct target target = target_of(search, doubted);
        reject(search, doubted, &target.value);
    }
}

void search_vet_request(struct search *search)
{
    for (size_t i = 0; i < search->formula->vetted_count; i++)
        if (predicate_covers(search->formula->vetted[i], search->evaluation->event->action))
            vet_against(search, search->formula->vetted[i]);
}
