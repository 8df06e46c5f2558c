/* Matches a predicate's patterns against the current event. */
#include "policy-lang/temporal/search.h"

struct cell search_cell(struct search *search, const struct value *value)
{
    if (!evaluation_spend(search->evaluation, value_steps(value)))
        return (struct cell){0};
    return cell_of(value);
}

static bool is_unknown(const struct node *pattern, const struct value *field)
{
    return field->type == VALUE_ABSENT && pattern->attribute->may_be_unknown;
}

/* Patterns for unknown values are passed over, so that the others can still rule the event out.
 * If they don't, this fails the evaluation. */
static bool check_known(struct search *search, const struct node *predicate)
{
    for (size_t i = 0; i < predicate->count; i++) {
        const struct node *pattern = predicate->children[i];
        if (!pattern->attribute->may_be_unknown ||
            value_at(search->evaluation->event->fields, pattern->path).type != VALUE_ABSENT)
            continue;
        search->unusable = !search->evaluation->fault;
        search->unknown = search->unusable ? pattern : NULL;
        evaluation_lack(search->evaluation, pattern->attribute->name);
        return false;
    }
    return true;
}

static bool constant_matches(struct search *search, const struct node *pattern,
                             const struct value *field)
{
    if (is_unknown(pattern, field))
        return true;
    if (pattern->match == MATCH_LIKE)
        return value_like(search->evaluation, field, pattern->glob);
    const struct value *wanted = &pattern->children[0]->value;
    if (pattern->match == MATCH_CONTAINS)
        return field->type == VALUE_SET && value_set_contains(field, wanted);
    return value_compare(field, wanted) == 0;
}

/* The values that a pattern's variable may take from a field. */
static struct value candidates(const struct node *pattern, const struct value *field)
{
    if (pattern->match == MATCH_CONTAINS && field->type == VALUE_SET)
        return *field;
    bool one = pattern->match == MATCH_EQUAL && field->type != VALUE_ABSENT;
    return (struct value){VALUE_SET, .set = {field, one}};
}

/* Fails the evaluation unless the pattern's variable can hold the value. */
static bool check_usable(struct search *search, const struct node *pattern,
                         const struct value *value)
{
    const struct slot *slot = &search->formula->slots[pattern->children[0]->slot];
    if (slot->source || slot->type->kind == VALUE_ABSENT)
        return true;
    /* A negative amount in a tool's arguments would refill a budget. */
    bool untyped_summand = slot->summed && pattern->attribute->type->kind == VALUE_ABSENT;
    if (value->type == slot->type->kind && !(untyped_summand && value->number < 0))
        return true;

    cleanup_buffer struct buffer path = {0};
    for (size_t i = 0; i < pattern->path.count; i++)
        buffer_printf(&path, "%s%.*s", i ? "." : "", SPAN_ARG(pattern->path.items[i]));
    search->unusable = !search->evaluation->fault;
    evaluation_reject(search->evaluation, buffer_string(&path), value,
                      untyped_summand ? "amount (a whole number, 0 or more)"
                                      : value_type_name(slot->type->kind));
    return false;
}

static bool match_variables(struct search *search, const struct node *predicate, size_t index,
                            slot_set bound, const struct sequel *sequel)
{
    if (index == predicate->count)
        return !check_known(search, predicate) || sequel->run(search, sequel);
    const struct node *pattern = predicate->children[index];
    struct value field = value_at(search->evaluation->event->fields, pattern->path);
    if (is_unknown(pattern, &field))
        return match_variables(search, predicate, index + 1, bound, sequel);
    struct value items = candidates(pattern, &field);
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

bool search_match(struct search *search, const struct node *predicate, slot_set bound,
                  const struct sequel *sequel)
{
    const struct event *event = search->evaluation->event;
    if (!predicate_covers(predicate, event->action) || event->kind != predicate->event.kind)
        return false;
    size_t index = 0;
    for (; index < predicate->count && !predicate->children[index]->free; index++) {
        struct value field = value_at(event->fields, predicate->children[index]->path);
        if (!constant_matches(search, predicate->children[index], &field))
            return false;
    }
    return match_variables(search, predicate, index, bound, sequel);
}

static void vet_against(struct search *search, const struct node *predicate)
{
    struct value fields = search->evaluation->event->fields;
    for (size_t i = 0; i < predicate->count; i++) {
        const struct node *pattern = predicate->children[i];
        if (value_field(fields, pattern->path.items[0]).type == VALUE_ABSENT)
            continue; /* an output, which may yet turn out to match */
        struct value field = value_at(fields, pattern->path);
        if (!pattern->free && !constant_matches(search, pattern, &field))
            return;
        struct value items = pattern->free ? candidates(pattern, &field) : value_set(NULL, 0);
        for (size_t j = 0; j < items.set.count; j++)
            if (!evaluation_spend(search->evaluation, 1) ||
                !check_usable(search, pattern, &items.set.items[j]))
                return;
    }
    check_known(search, predicate);
}

void search_vet_request(struct search *search)
{
    for (size_t i = 0; i < search->formula->vetted_count; i++)
        if (predicate_covers(search->formula->vetted[i], search->evaluation->event->action))
            vet_against(search, search->formula->vetted[i]);
}
