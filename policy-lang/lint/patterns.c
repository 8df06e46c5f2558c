/* Finds event patterns that cannot match where they stand, or that match refused attempts too. */
#include "policy-lang/lint/linter.h"

/* Where a condition stands in its block. */
struct standing {
    const struct node *whole;
    const struct node *block; /* the nearest `exists`, else the whole */
    bool eases;               /* a true value helps the request to pass */
    bool hardens;             /* a true value helps to refuse it; with neither, that is not known */
    bool is_past;             /* it can be asked of an earlier event */
    bool must_now;            /* it must also hold at the request, as on the left of a `since` */
};

static size_t patterns_with(const struct node *node, int slot)
{
    size_t count = node->kind == NODE_PATTERN && node->count &&
                   node->children[0]->kind == NODE_VARIABLE && node->children[0]->slot == slot;
    for (size_t i = 0; i < node->count; i++)
        count += patterns_with(node->children[i], slot);
    return count;
}

/* Whether another pattern asks what became of the attempt. */
static bool is_followed_up(const struct node *predicate, const struct node *whole)
{
    for (size_t i = 0; i < predicate->count; i++) {
        const struct node *pattern = predicate->children[i];
        if (span_is(pattern->path.items[0], "requestId") && pattern->count &&
            pattern->children[0]->kind == NODE_VARIABLE)
            return patterns_with(whole, pattern->children[0]->slot) > 1;
    }
    return false;
}

static struct finding *check_kind(struct linter *linter, const struct node *predicate,
                                  struct standing standing)
{
    const struct schema_kind *kind = &linter->policy->schema->kinds[predicate->event.kind];
    bool may_be_request = kind->decides && rule_may_apply(linter, predicate->event.action);
    if (!standing.is_past && !may_be_request)
        return add_finding(linter, "never-matches", predicate->place,
                           "this pattern sees only the request being decided, and never matches "
                           "it\nto look back, put `formerly within 1h` before it");
    if (standing.must_now && !may_be_request)
        return add_finding(linter, "never-matches", predicate->place,
                           "this pattern must match every event since, and never matches the "
                           "request itself\nfor \"none of these since\", put `!` before it");
    if (!standing.is_past || !standing.eases || !kind->decides ||
        is_followed_up(predicate, standing.whole))
        return NULL;
    return add_finding(linter, "refused-attempt", place_within(predicate->place, predicate->name),
                       "a refused attempt would open this gate: every attempt is a `%.*s`\n%s",
                       SPAN_ARG(kind->name),
                       linter->policy->standard
                           ? "match a kind of event that only a real run has, such as `::response`"
                           : "write `::response` with `output.ok: true` for one that succeeded, or "
                             "`::allowed` for one that was let through");
}

/* The X of a pattern that compares `input.X` or `output.X` with a term, else nothing. */
static struct span plain_field(const struct node *pattern)
{
    return pattern->path.count == 2 && pattern->count ? pattern->path.items[1] : SPAN("");
}

static bool tests_field(const struct node *predicate, const char *field)
{
    for (size_t i = 0; i < predicate->count; i++) {
        const struct node *pattern = predicate->children[i];
        if (pattern->path.count > 1 && span_is(pattern->path.items[1], field))
            return true;
    }
    return false;
}

/* Of a pattern for any action, only the fields that tell what a tool call is not are looked for. */
static bool matches_hearsay(const struct linter *linter, const struct node *predicate)
{
    static const char *const marks[] = {"effect", "program", "command", "host", "server", "status"};
    if (linter->policy->schema != &builtin_schema || tests_field(predicate, "self_reported") ||
        !predicate_covers(predicate, schema_find_action(&builtin_schema, SPAN("tool:call"))))
        return false;
    for (size_t i = 0; predicate->event.action == ANY_ACTION && i < COUNT_OF(marks); i++)
        if (tests_field(predicate, marks[i]))
            return false;
    return predicate->event.kind == EVENT_RESPONSE || predicate->event.kind == EVENT_ALLOWED;
}

static void check_predicate(struct linter *linter, const struct node *predicate,
                            struct standing standing)
{
    struct finding *finding = check_kind(linter, predicate, standing);
    /* Another engine may record only what was allowed, and Dogwood's guide writes gates so. */
    if (finding)
        finding->is_warning = linter->policy->standard;
    if (standing.is_past && standing.eases && matches_hearsay(linter, predicate))
        add_finding(linter, "self-reported", predicate->place,
                    "any program in the sandbox could open this gate, by reporting a tool call\n"
                    "add `input.self_reported: false`; or for like to open only like, "
                    "`input.self_reported: context.input.self_reported`")
            ->is_warning = true;
    const struct node *program = NULL;
    for (size_t i = 0; i < predicate->count; i++)
        if (span_is(plain_field(predicate->children[i]), "program"))
            program = predicate->children[i]->children[0];
    for (size_t i = 0; i < predicate->count; i++) {
        const struct node *pattern = predicate->children[i];
        if (pattern->match == MATCH_LIKE && pattern->path.count == 2)
            check_glob(linter, pattern->path.items[1], pattern);
        else if (plain_field(pattern).size)
            check_literal(linter, predicate->event.action, program, plain_field(pattern),
                          pattern->children[0]);
    }
}

/* For one side of a comparison: 1 if a greater value can make it true, -1 if false, else 0. */
static int trend_of(const struct node *compare, int side)
{
    const struct node *other = compare->children[!side];
    if (comparison_orders(compare->comparison))
        return (compare->comparison & GREATER ? 1 : -1) * (side ? -1 : 1);
    if (other->kind != NODE_LITERAL || other->value.type != VALUE_LONG)
        return 0;
    return (compare->comparison == EQUAL) == (other->value.number != 0) ? 1 : -1;
}

/* The same for a variable that names a count or sum, by the first comparison that has a trend. */
static int trend_of_variable(const struct node *node, int slot)
{
    for (size_t i = 0; i < node->count; i++) {
        const struct node *child = node->children[i];
        bool is_it =
            node->kind == NODE_COMPARE && child->kind == NODE_VARIABLE && child->slot == slot;
        int trend = is_it ? trend_of(node, (int)i) : trend_of_variable(child, slot);
        if (trend)
            return node->kind == NODE_NOT ? -trend : trend;
    }
    return 0;
}

static struct standing with_trend(struct standing standing, int trend)
{
    bool eases = standing.eases, hardens = standing.hardens;
    standing.eases = trend > 0 ? eases : trend < 0 && hardens;
    standing.hardens = trend > 0 ? hardens : trend < 0 && eases;
    standing.must_now = false;
    return standing;
}

static void check_part(struct linter *linter, const struct node *node, struct standing standing)
{
    if (node->kind == NODE_PREDICATE) {
        check_predicate(linter, node, standing);
        return;
    }
    if (node->kind == NODE_EXISTS)
        standing.block = node;
    for (size_t i = 0; i < node->count; i++) {
        struct standing inner = standing;
        if (node->kind == NODE_NOT) {
            inner = with_trend(standing, -1);
        } else if (node->kind == NODE_COMPARE) {
            const struct node *other = node->children[!i];
            bool is_named = node->comparison == EQUAL && other->kind == NODE_VARIABLE;
            inner = with_trend(standing, is_named ? trend_of_variable(standing.block, other->slot)
                                                  : trend_of(node, (int)i));
        } else if (node->kind == NODE_FORMERLY || node->kind == NODE_PREVIOUS ||
                   node->kind == NODE_SINCE) {
            inner.must_now = node->kind == NODE_SINCE && i == 2 && !standing.is_past;
            inner.is_past = true;
        }
        check_part(linter, node->children[i], inner);
    }
}

void check_temporal(struct linter *linter, const struct node *block, bool eases)
{
    check_part(linter, block, (struct standing){block, block, eases, !eases});
}
