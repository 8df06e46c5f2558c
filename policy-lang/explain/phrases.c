#include "policy-lang/explain/phrases.h"

#include <inttypes.h>

enum {
    COMMAND_BYTES = 200,
    SECONDS_PER_DAY = 24 * 60 * 60,
};

struct verb {
    const char *of_one;
    const char *of_many;
    const char *of_command; /* negated, after a command that is named */
};

static const struct verb ran = {"ran", "ran", "has not run"};

/* A pattern's parts, by where they go in a sentence. */
struct outline {
    const struct node *predicate;
    const char *noun;
    struct verb verb;
    const struct node *command; /* the pattern that spells one out */
    const struct node *result;  /* the pattern that the verb expresses */
    const struct node *root;    /* cwd is "." */
};

static struct span last_name(const struct node *pattern)
{
    return pattern->path.items[pattern->path.count - 1];
}

static bool asks_for_no_overrides(const struct node *pattern)
{
    return pattern_is_on(pattern, "output", "overrides") && pattern->match == MATCH_EQUAL &&
           !pattern->free && !pattern->children[0]->value.set.count;
}

/* Variables, and values that would mean nothing to the reader, are left out. */
static bool is_shown(const struct phraser *phraser, const struct node *pattern)
{
    if (pattern->is_implied || asks_for_no_overrides(pattern))
        return false;
    if (pattern->free)
        return !(pattern->free & ~phraser->search->formula->request_slots) &&
               !pattern->attribute->opaque;
    return pattern->match == MATCH_LIKE ||
           (pattern->count && pattern->children[0]->kind != NODE_WILDCARD);
}

static struct value term_value(struct search *search, const struct node *term)
{
    if (term->kind == NODE_VARIABLE)
        return evaluate(search->evaluation, search->formula->slots[term->slot].source);
    if (term->kind != NODE_SET)
        return evaluate(search->evaluation, term);
    struct value *items = arena_new(search->evaluation->arena, struct value, term->count);
    for (size_t i = 0; i < term->count; i++)
        items[i] = term_value(search, term->children[i]);
    return value_set(items, term->count);
}

/* What the pattern's field must equal, or else an absent value. */
static struct value wanted_by(const struct phraser *phraser, const struct node *pattern)
{
    return pattern->match == MATCH_EQUAL && is_shown(phraser, pattern)
               ? term_value(phraser->search, pattern->children[0])
               : (struct value){0};
}

static bool is_command(const struct node *predicate)
{
    return predicate->event.action != ANY_ACTION &&
           span_is(predicate->value.entity.id, "shell:exec");
}

/* What is done to the file, or NULL for any other action. */
static const char *participle_for(const struct node *predicate)
{
    static const char *const participles[][2] = {
        {"fs:read", "read"}, {"fs:write", "written"}, {"fs:delete", "deleted"}};
    for (size_t i = 0; i < COUNT_OF(participles) && predicate->event.action != ANY_ACTION; i++)
        if (span_is(predicate->value.entity.id, participles[i][0]))
            return participles[i][1];
    return NULL;
}

static struct verb verb_for_file(const struct node *predicate, const char *how, struct arena *arena)
{
    const char *done = participle_for(predicate);
    return (struct verb){arena_printf(arena, "was %s%s", how, done),
                         arena_printf(arena, "were %s%s", how, done), ""};
}

static const char *noun_for(const struct node *predicate, struct arena *arena)
{
    static const char *const nouns[][2] = {{"shell:exec", "command"},
                                           {"http:request", "request"},
                                           {"net:connect", "connection"},
                                           {"mcp:call", "call"}};
    if (predicate->event.action == ANY_ACTION)
        return "action";
    if (participle_for(predicate))
        return "file";
    for (size_t i = 0; i < COUNT_OF(nouns); i++)
        if (span_is(predicate->value.entity.id, nouns[i][0]))
            return nouns[i][1];
    return arena_printf(arena, "%.*s action", SPAN_ARG(predicate->value.entity.id));
}

static struct verb verb_for(const struct node *predicate, struct arena *arena)
{
    static const struct {
        const char *kind;
        struct verb verb;
        const char *of_file;
    } verbs[] = {
        {"request", {"was attempted", "were attempted", "has not been attempted"}, "to be "},
        {"allowed", {"was allowed", "were allowed", "has not been allowed"}, ""},
        {"denied", {"was refused", "were refused", "has not been refused"}, "kept from being "},
        {"response", {"ended", "ended", "has not ended"}, ""},
        {"error",
         {"gave no result", "gave no result", "has not been without a result"},
         "perhaps "},
    };
    if (is_command(predicate) && span_is(predicate->name, "allowed"))
        return ran;
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (span_is(predicate->name, verbs[i].kind))
            return participle_for(predicate) ? verb_for_file(predicate, verbs[i].of_file, arena)
                                             : verbs[i].verb;
    const char *had = arena_printf(arena, "had the event %.*s", SPAN_ARG(predicate->name));
    return (struct verb){had, had, arena_printf(arena, "has not %s", had)};
}

static void note_result(struct outline *outline, const struct node *pattern, struct value wanted,
                        struct arena *arena)
{
    static const struct verb passed = {"passed", "passed", "has not passed"},
                             succeeded = {"succeeded", "succeeded", "has not succeeded"},
                             failed = {"failed", "failed", "has not failed"};
    bool command = is_command(outline->predicate);
    bool tells_ok = pattern_is_on(pattern, "output", "ok") && wanted.type == VALUE_BOOL;
    if (tells_ok && participle_for(outline->predicate))
        outline->verb =
            verb_for_file(outline->predicate, wanted.boolean ? "" : "unable to be ", arena);
    else if (tells_ok)
        outline->verb = !wanted.boolean ? failed : command ? passed : succeeded;
    else if (command && pattern_is_on(pattern, "output", "status") && wanted.type == VALUE_LONG &&
             wanted.number == 0)
        outline->verb = passed;
    else
        return;
    outline->result = pattern;
}

static struct outline outline_of(const struct phraser *phraser, const struct node *predicate)
{
    static const struct verb happened = {"happened", "happened", ""};
    if (!predicate || predicate->event.kind == ANY_KIND)
        return (struct outline){.noun = "event that the rule looks for", .verb = happened};
    struct arena *arena = phraser->search->evaluation->arena;
    struct outline outline = {predicate, noun_for(predicate, arena), verb_for(predicate, arena)};
    for (size_t i = 0; i < predicate->count; i++) {
        const struct node *pattern = predicate->children[i];
        struct value wanted = wanted_by(phraser, pattern);
        note_result(&outline, pattern, wanted, arena);
        if (wanted.type != VALUE_STRING || !is_command(predicate))
            continue;
        if (pattern_is_on(pattern, "input", "command"))
            outline.command = pattern;
        if (pattern_is_on(pattern, "input", "cwd") && span_is(wanted.string, "."))
            outline.root = pattern;
    }
    return outline;
}

enum part {
    UNSAID = 0,
    IDENTITY = 1, /* says which action it is, so the action's own name can take its place */
    DETAIL = 2,
};

static bool asks_for_own(const struct node *pattern, const char *field)
{
    return pattern->free && pattern->path.count == 1 && span_is(last_name(pattern), field);
}

static enum part part_of(const struct phraser *phraser, const struct outline *outline,
                         const struct node *pattern)
{
    static const char *const identity[] = {"program", "subcommand", "command", "effect",
                                           "scheme",  "host",       "port",    "method",
                                           "path",    "server",     "tool"};
    if (!is_shown(phraser, pattern) || pattern == outline->command || pattern == outline->result ||
        pattern == outline->root || asks_for_own(pattern, "callerPrincipal") ||
        asks_for_own(pattern, "callerResource"))
        return UNSAID;
    for (size_t i = 0; i < COUNT_OF(identity) && !outline->command; i++)
        if (pattern_is_on(pattern, "input", identity[i]))
            return IDENTITY;
    return DETAIL;
}

static void add_path(struct buffer *out, const struct node *pattern)
{
    struct spans path = pattern->path;
    for (size_t first = path.count > 1, i = first; i < path.count; i++) {
        buffer_add_string(out, i > first ? "." : "");
        text_add_printable(out, path.items[i], ESCAPE_NEWLINES);
    }
}

static void add_pattern(struct phraser *phraser, const struct node *pattern)
{
    static const char *const links[] = {
        [MATCH_EQUAL] = " ", [MATCH_CONTAINS] = " containing ", [MATCH_LIKE] = " like "};
    if (pattern_is_on(pattern, "output", "overrides") && pattern->match == MATCH_LIKE &&
        pattern->glob.count == 2 && !pattern->glob.items[0].size && !pattern->glob.items[1].size) {
        buffer_add_string(
            phraser->out,
            "a variable set that can change what it does, such as "
            "MAKEFLAGS or PYTHONPATH (if it needs one, the operator can put that in \"env.set\")");
        return;
    }
    cleanup_buffer struct buffer glob = {0};
    for (size_t i = 0; pattern->match == MATCH_LIKE && i < pattern->glob.count; i++)
        buffer_printf(&glob, "%s%.*s", i ? "*" : "", SPAN_ARG(pattern->glob.items[i]));
    struct value value = pattern->match == MATCH_LIKE
                             ? value_string(buffer_span(&glob))
                             : term_value(phraser->search, pattern->children[0]);
    add_path(phraser->out, pattern);
    buffer_add_string(phraser->out, links[pattern->match]);
    value_describe(phraser->out, &value);
}

/* As in: with server "aws", tool "ls" and method "tools/call" */
static void add_patterns(struct phraser *phraser, const struct outline *outline, unsigned parts)
{
    const struct node *predicate = outline->predicate;
    size_t total = 0, done = 0;
    for (size_t i = 0; predicate && i < predicate->count; i++)
        total += (part_of(phraser, outline, predicate->children[i]) & parts) != 0;
    for (size_t i = 0; done < total; i++) {
        if (!(part_of(phraser, outline, predicate->children[i]) & parts))
            continue;
        done++;
        buffer_add_string(phraser->out, done == 1 ? " with " : done == total ? " and " : ", ");
        add_pattern(phraser, predicate->children[i]);
    }
}

static void add_circumstances(struct phraser *phraser, const struct outline *outline)
{
    const struct node *predicate = outline->predicate;
    if (outline->root)
        buffer_add_string(phraser->out, " at the workspace's root");
    for (size_t i = 0; predicate && i < predicate->count; i++) {
        const struct node *pattern = predicate->children[i];
        if (is_shown(phraser, pattern) && asks_for_own(pattern, "callerPrincipal"))
            buffer_add_string(phraser->out, " for this agent");
        if (is_shown(phraser, pattern) && asks_for_own(pattern, "callerResource"))
            buffer_add_string(phraser->out, " in this session");
    }
}

static void add_command(struct phraser *phraser, const struct outline *outline)
{
    struct span text = wanted_by(phraser, outline->command).string;
    struct span shown = utf8_prefix(text, COMMAND_BYTES);
    buffer_add_char(phraser->out, '`');
    text_add_printable(phraser->out, shown, ESCAPE_NEWLINES);
    buffer_add_string(phraser->out, shown.size < text.size ? "...`" : "`");
}

static void add_noun(struct phraser *phraser, const char *noun)
{
    buffer_printf(phraser->out, "%s %s", strchr("aeiouAEIOU", *noun) ? "an" : "a", noun);
}

static int64_t day_of(int64_t seconds)
{
    return seconds / SECONDS_PER_DAY - (seconds % SECONDS_PER_DAY < 0);
}

/* By the request's own date, so it needs no clock. */
static void add_time(struct phraser *phraser, struct moment at)
{
    const struct event *request = phraser->search->evaluation->event;
    struct value now = value_field(value_field(request->context, SPAN("system")), SPAN("now"));
    int64_t age = request->time - at.time;
    if (now.type != VALUE_DATETIME || now.number < 0) {
        buffer_printf(phraser->out, " %" PRId64 "s ago", age / MICROSECONDS_PER_SECOND);
        return;
    }
    int64_t then = (now.number - age / 1000) / 1000;
    int64_t days = day_of(now.number / 1000) - day_of(then);
    int second = (int)(then - day_of(then) * SECONDS_PER_DAY);
    buffer_printf(phraser->out, " at %02d:%02d:%02dZ", second / 3600, second / 60 % 60,
                  second % 60);
    if (days == 1)
        buffer_add_string(phraser->out, " the day before");
    else if (days)
        buffer_printf(phraser->out, " %" PRId64 " days before", days);
}

bool follows_one_request(const struct node *predicate)
{
    for (size_t i = 0; predicate && i < predicate->count; i++)
        if (predicate->children[i]->free &&
            span_is(predicate->children[i]->path.items[0], "requestId"))
            return true;
    return false;
}

void phrase_happened(struct phraser *phraser, const struct node *predicate, const struct moment *at,
                     enum phrasing phrasing)
{
    struct outline outline = outline_of(phraser, predicate);
    if (phrasing == AS_A_WHOLE && predicate && is_command(predicate) && !outline.result &&
        span_is(predicate->name, "response") && !follows_one_request(predicate))
        outline.verb = ran;
    phraser->subject.start = phraser->out->size;
    if (outline.command)
        add_command(phraser, &outline);
    else
        add_noun(phraser, outline.noun);
    add_patterns(phraser, &outline, IDENTITY);
    phraser->subject.end = phraser->out->size;
    buffer_printf(phraser->out, " %s", outline.verb.of_one);
    if (at)
        add_time(phraser, *at);
    add_patterns(phraser, &outline, DETAIL);
}

/* Whether a tool call that the reader has just seen succeed may not count. */
static bool ignores_self_reported(const struct phraser *phraser, const struct node *predicate)
{
    for (size_t i = 0; predicate && predicate->event.action != ANY_ACTION && i < predicate->count;
         i++) {
        const struct node *pattern = predicate->children[i];
        if (pattern->is_implied && pattern_is_on(pattern, "input", "self_reported"))
            return !term_value(phraser->search, pattern->children[0]).boolean;
    }
    return false;
}

void phrase_missing(struct phraser *phraser, const struct node *predicate)
{
    struct outline outline = outline_of(phraser, predicate);
    if (outline.command)
        add_command(phraser, &outline);
    else
        buffer_printf(phraser->out, "no %s", outline.noun);
    add_patterns(phraser, &outline, IDENTITY);
    buffer_printf(phraser->out, " %s",
                  outline.command ? outline.verb.of_command : outline.verb.of_one);
    add_patterns(phraser, &outline, DETAIL);
    add_circumstances(phraser, &outline);
    if (ignores_self_reported(phraser, predicate))
        buffer_add_string(phraser->out, " outside the sandbox");
}

void phrase_action(struct phraser *phraser, const struct node *predicate)
{
    struct outline outline = outline_of(phraser, predicate);
    if (outline.command)
        add_command(phraser, &outline);
    else
        add_noun(phraser, outline.noun);
    add_patterns(phraser, &outline, IDENTITY | DETAIL);
    add_circumstances(phraser, &outline);
}

/* As in: calls with tool "ls" were allowed. `link` goes before the verb. */
static void add_group(struct phraser *phraser, const struct outline *outline, bool many,
                      const char *link)
{
    buffer_printf(phraser->out, "%s%s", outline->command ? "run" : outline->noun, many ? "s" : "");
    if (outline->command) {
        buffer_add_string(phraser->out, " of ");
        add_command(phraser, outline);
    }
    add_patterns(phraser, outline, IDENTITY);
    buffer_printf(phraser->out, "%s %s", link, many ? outline->verb.of_many : outline->verb.of_one);
    add_patterns(phraser, outline, DETAIL);
    add_circumstances(phraser, outline);
}

static void add_count(struct phraser *phraser, const struct outline *outline, int64_t count)
{
    if (!outline->command) {
        buffer_printf(phraser->out, "%" PRId64 " ", count);
        add_group(phraser, outline, count != 1, "");
        return;
    }
    add_command(phraser, outline);
    buffer_printf(phraser->out, " %s %" PRId64 " time%s", outline->verb.of_one, count,
                  count == 1 ? "" : "s");
    add_patterns(phraser, outline, DETAIL);
    add_circumstances(phraser, outline);
}

static const struct node *pattern_binding(const struct node *predicate, slot_set slots)
{
    for (size_t i = 0; i < predicate->count; i++)
        if (predicate->children[i]->free == slots)
            return predicate->children[i];
    return NULL;
}

bool phrase_total(struct phraser *phraser, const struct node *aggregate,
                  const struct node *predicate, int64_t total)
{
    if (!predicate)
        return false;
    struct outline outline = outline_of(phraser, predicate);
    bool sum = aggregate->kind == NODE_SUM;
    slot_set slots = sum ? aggregate->children[0]->free : aggregate_slots(aggregate);
    const struct node *field = pattern_binding(predicate, slots);
    if (!sum && field && pattern_is_on(field, "input", "operation"))
        outline.noun = "operation";
    else if (field && (sum || !span_is(last_name(field), "requestId"))) {
        add_path(phraser->out, field);
        buffer_printf(phraser->out, " %s %" PRId64 "%s the ", sum ? "adds up to" : "has", total,
                      sum          ? " over"
                      : total == 1 ? " value among"
                                   : " different values among");
        add_group(phraser, &outline, true, " that");
        return true;
    } else if (sum || __builtin_popcountll(slots) != 1 || (!field && slots & predicate->free))
        return false;
    add_count(phraser, &outline, total);
    return true;
}
