/* Finds event patterns that cannot match where they stand, or that match refused attempts too. */
#include "policy-lang/lint/linter.h"
#include "policy-lang/temporal/trend.h"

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

static void check_predicate(struct linter *linter, const struct node *predicate,
                            struct standing standing)
{
    struct finding *finding = check_kind(linter, predicate, standing);
    /* Another engine may record only what was allowed, and Dogwood's guide writes gates so. */
    if (finding)
        finding->is_warning = linter->policy->standard;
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
        if (node->kind == NODE_NOT || node->kind == NODE_COMPARE) {
            inner = with_trend(standing, trend_of_child(node, i, standing.block));
        } else if (is_past_operator(node)) {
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
