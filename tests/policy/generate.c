/* Random temporal conditions, and their text. */
#include "policy-lang/schema.h"
#include "tests/policy/naive.h"

typedef uint64_t variable_set;

struct generator {
    struct arena *arena;
    uint64_t (*draw)(uint64_t bound);
    bool lax;
    enum sort sorts[NAIVE_MAX_VARIABLES];
    int variable_count;
};

/* The condition to be made may use the variables that are `known`, and must bind those `owed`. */
struct goal {
    variable_set known;
    variable_set owed;
    int depth;
};

static const struct condition *generate(struct generator *generator, struct goal goal);

static const struct condition *keep(struct generator *generator, struct condition condition)
{
    struct condition *kept = arena_new(generator->arena, struct condition, 1);
    *kept = condition;
    return kept;
}

static const struct condition *both(struct generator *generator, const struct condition *left,
                                    const struct condition *right)
{
    return keep(generator, (struct condition){IS_AND, .left = left, .right = right});
}

static variable_set bit(struct term variable)
{
    return variable.kind == TERM_VARIABLE ? (variable_set)1 << variable.number : 0;
}

static struct term declare(struct generator *generator, enum sort sort)
{
    generator->sorts[generator->variable_count] = sort;
    return (struct term){TERM_VARIABLE, sort, generator->variable_count++};
}

/* TERM_ANY if the set has none of that sort. */
static struct term pick(struct generator *generator, variable_set set, enum sort sort)
{
    struct term picked = {TERM_ANY, sort};
    for (int i = 0, seen = 0; i < generator->variable_count; i++)
        if (set >> i & 1 && generator->sorts[i] == sort && !generator->draw(++seen))
            picked = (struct term){TERM_VARIABLE, sort, i};
    return picked;
}

static struct term known_term(struct generator *generator, variable_set known, enum sort sort)
{
    struct term term = pick(generator, known, sort);
    if (term.kind == TERM_VARIABLE && generator->draw(3))
        return term;
    return (struct term){generator->draw(2) ? TERM_CONSTANT : TERM_REQUEST, sort,
                         (int)generator->draw(DOMAIN_SIZE)};
}

static const struct condition *generate_event(struct generator *generator, struct goal goal)
{
    struct condition event = {IS_EVENT, generator->draw(4) > 0, generator->draw(EVENT_ERROR)};
    for (int i = 0; i < (event.http ? 3 : 2); i++) {
        enum sort sort = i == 1 ? SORT_PORT : SORT_HOST;
        if (i || !event.http || generator->draw(4))
            event.terms[i] = pick(generator, goal.owed, sort);
        if (event.terms[i].kind == TERM_ANY && !generator->draw(i == 2 ? 8 : 3))
            event.terms[i] = known_term(generator, goal.known, sort);
        goal.owed &= ~bit(event.terms[i]);
        goal.known |= bit(event.terms[i]);
    }
    const struct condition *result = keep(generator, event);
    for (struct term at; (at = pick(generator, goal.owed, SORT_TIMEPOINT)).kind;
         goal.owed ^= bit(at))
        result = both(generator, result, keep(generator, (struct condition){IS_TP, .terms = {at}}));
    return goal.owed ? both(generator, result, generate_event(generator, goal)) : result;
}

static struct term generate_aggregate(struct generator *generator, struct goal goal)
{
    struct condition aggregate = {generator->draw(3) ? IS_COUNT : IS_SUM};
    size_t count = 0;
    if (aggregate.kind == IS_SUM || !generator->draw(3))
        aggregate.terms[count++] =
            declare(generator, aggregate.kind == IS_SUM ? SORT_PORT : generator->draw(2));
    if (!count || generator->draw(2))
        aggregate.terms[count++] = declare(generator, SORT_TIMEPOINT);
    goal.owed = bit(aggregate.terms[0]) | bit(aggregate.terms[1]);
    aggregate.left = generate(generator, goal);
    return (struct term){TERM_AGGREGATE, SORT_TOTAL, .aggregate = keep(generator, aggregate)};
}

/* A condition that binds nothing. */
static const struct condition *generate_test(struct generator *generator, struct goal goal)
{
    struct condition test = {generator->draw(2) ? IS_LESS : IS_EQUAL + !generator->draw(3)};
    enum sort sort = generator->draw(3);
    struct term variable = pick(generator, goal.known, sort);
    int side = (int)generator->draw(2);
    if (variable.kind == TERM_VARIABLE && generator->draw(3)) {
        test.kind = sort == SORT_HOST && test.kind == IS_LESS ? IS_EQUAL : test.kind;
        test.terms[side] = variable;
        test.terms[!side] = sort == SORT_TIMEPOINT ? pick(generator, goal.known, sort)
                                                   : known_term(generator, goal.known, sort);
    } else if (generator->lax && !generator->draw(5)) {
        for (int i = 0; i < 2; i++)
            test.terms[i] = known_term(generator, 0, SORT_PORT);
    } else if (!generator->draw(8)) {
        test = (struct condition){IS_REF_SET, true, generator->draw(EVENT_ERROR)};
        for (int i = 0; i < 2; i++)
            test.terms[i] = known_term(generator, goal.known, SORT_HOST);
    } else if (generator->draw(2)) {
        test = (struct condition){IS_NOT, .left = generate(generator, goal)};
    } else {
        test.terms[side] = generate_aggregate(generator, goal);
        test.terms[!side] = known_term(generator, goal.known, SORT_PORT);
        if (!generator->draw(3)) {
            struct condition naming = {IS_EXISTS,
                                       .terms = {declare(generator, SORT_TOTAL), test.terms[side]}};
            test.terms[side] = naming.terms[0];
            naming.left = keep(generator, test);
            test = naming;
        }
    }
    return keep(generator, test);
}

static const struct condition *generate_past(struct generator *generator, struct goal goal)
{
    static const int kinds[] = {IS_FORMERLY, IS_FORMERLY, IS_SINCE, IS_SINCE, IS_PREVIOUS};
    struct condition past = {kinds[generator->draw(COUNT_OF(kinds))],
                             .window = (int64_t)generator->draw(12) * MICROSECONDS_PER_SECOND};
    past.right = generate(generator, goal);
    if (past.kind == IS_SINCE) {
        past.left = generate(generator, (struct goal){goal.known | goal.owed, 0, goal.depth});
        if (generator->draw(4))
            past.left = keep(generator, (struct condition){IS_NOT, .left = past.left});
    }
    return keep(generator, past);
}

static const struct condition *generate(struct generator *generator, struct goal goal)
{
    if (goal.depth <= 0)
        return generate_event(generator, goal);
    goal.depth -= 1 + !generator->draw(3);
    uint64_t choice = generator->draw(10);
    if (choice < 2) {
        struct goal first = goal;
        first.owed &= generator->draw(2) ? UINT64_MAX : generator->draw(UINT32_MAX);
        const struct condition *left = generate(generator, first);
        goal = (struct goal){goal.known | first.owed, goal.owed & ~first.owed, goal.depth};
        return both(generator, left, generate(generator, goal));
    }
    if (choice < 4) {
        struct condition exists = {IS_EXISTS, .terms = {declare(generator, generator->draw(3))}};
        goal.owed |= bit(exists.terms[0]);
        exists.left = generate(generator, goal);
        return keep(generator, exists);
    }
    return choice < 7 && !goal.owed ? generate_test(generator, goal)
                                    : generate_past(generator, goal);
}

const struct condition *random_condition(struct arena *arena, uint64_t (*draw)(uint64_t bound),
                                         bool lax)
{
    struct generator generator = {arena, draw, lax};
    return generate(&generator, (struct goal){.depth = 2 + (int)draw(4)});
}

const char *host_name(int host)
{
    /* The long ones are kept as digests. */
    static const char *const names[DOMAIN_SIZE] = {"a.test",
                                                   "a-name-that-is-too-long-for-a-cell.one.test",
                                                   "a-name-that-is-too-long-for-a-cell.two.test"};
    return names[host];
}

static void print_binder(struct buffer *out, const struct term *variable)
{
    static const char *const types[] = {"String", "Long", "Timepoint", "Long"};
    buffer_printf(out, "(v%d: %s)", variable->number, types[variable->sort]);
}

static void print_term(struct buffer *out, const char *before, const struct term *term)
{
    buffer_add_string(out, before);
    if (term->kind == TERM_AGGREGATE)
        condition_print(out, term->aggregate);
    else if (term->kind == TERM_ANY)
        buffer_add_char(out, '_');
    else if (term->kind == TERM_VARIABLE)
        buffer_printf(out, "v%d", term->number);
    else if (term->kind == TERM_REQUEST)
        buffer_printf(out, "context.input.%s", term->sort == SORT_HOST ? "host" : "port");
    else if (term->sort == SORT_HOST)
        buffer_printf(out, "\"%s\"", host_name(term->number));
    else
        buffer_printf(out, "%d", term->number);
}

static void print_event(struct buffer *out, const struct condition *event)
{
    static const char *const kinds[] = {"request", "allowed", "denied", "response", "error"};
    bool set = event->kind == IS_REF_SET;
    buffer_printf(out, "Action::\"%s\"::%s", event->http ? "http:request" : "net:connect",
                  kinds[event->event]);
    print_term(out, set ? "{input.refs: [" : "{input.host: ", &event->terms[0]);
    print_term(out, set ? ", " : ", input.port: ", &event->terms[1]);
    if (event->terms[2].kind != TERM_ANY)
        print_term(out, ", input.refs: contains ", &event->terms[2]);
    buffer_add_string(out, set ? "]}" : "}");
}

static void print_scope(struct buffer *out, const struct condition *scope)
{
    const struct term *terms = scope->terms;
    if (scope->kind == IS_SUM)
        print_term(out, "sum ", &terms[0]);
    buffer_add_string(out, scope->kind == IS_EXISTS  ? "exists "
                           : scope->kind == IS_COUNT ? "count for "
                                                     : " for ");
    print_binder(out, &terms[0]);
    if (terms[1].kind == TERM_VARIABLE) {
        buffer_add_string(out, ", ");
        print_binder(out, &terms[1]);
    }
    buffer_add_string(out, scope->kind == IS_EXISTS ? ". " : ". where ");
    if (terms[1].kind == TERM_AGGREGATE) {
        print_term(out, "", &terms[1]);
        print_term(out, " == ", &terms[0]);
        buffer_add_string(out, " && ");
    }
    condition_print(out, scope->left);
}

void condition_print(struct buffer *out, const struct condition *condition)
{
    static const char *const operators[] = {
        [IS_LESS] = " < ",    [IS_EQUAL] = " == ",        [IS_UNEQUAL] = " != ",
        [IS_AND] = " && ",    [IS_FORMERLY] = "formerly", [IS_PREVIOUS] = "previous",
        [IS_SINCE] = " since"};
    buffer_add_char(out, '(');
    if (condition->kind == IS_EVENT || condition->kind == IS_REF_SET) {
        print_event(out, condition);
    } else if (condition->kind == IS_TP) {
        buffer_printf(out, "tp(v%d)", condition->terms[0].number);
    } else if (condition->kind >= IS_LESS && condition->kind <= IS_UNEQUAL) {
        print_term(out, "", &condition->terms[0]);
        print_term(out, operators[condition->kind], &condition->terms[1]);
    } else if (condition->kind == IS_NOT) {
        buffer_add_char(out, '!');
        condition_print(out, condition->left);
    } else if (condition->kind >= IS_EXISTS) {
        print_scope(out, condition);
    } else {
        if (condition->left)
            condition_print(out, condition->left);
        buffer_add_string(out, operators[condition->kind]);
        if (condition->kind != IS_AND)
            buffer_printf(out, " within %ds ", (int)(condition->window / MICROSECONDS_PER_SECOND));
        condition_print(out, condition->right);
    }
    buffer_add_char(out, ')');
}
