#include "broker/history/index/synopsis.h"

#include <sys/param.h>

#include "broker/history/encoding.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a synopsis is stored as it is");

enum {
    VERDICTS = 4,
    DISTANT_OUTCOME = 28, /* the category after those of requests */
    SUMMARY_CHARACTERS = 500,
    MOST_TRIGRAMS = 64, /* of a text that is looked for */
};

/* A text is looked for in these fields, and in a call's `args`. Records are read here as the text
 * of their canonical JSON, since `weir log verify` does this for each and has no time to decode
 * them. */
static const struct {
    const char *action;
    struct span keys[7];
    bool has_args;
} layouts[] = {
#define KEY(name)                         \
    {                                     \
        "\"" name "\":", sizeof(name) + 2 \
    }
    {SHELL_EXEC, {KEY("command")}},
    {HTTP_REQUEST,
     {KEY("method"), KEY("scheme"), KEY("host"), KEY("port"), KEY("path"), KEY("query")}},
    {NET_CONNECT, {KEY("host"), KEY("port")}},
    {MCP_CALL, {KEY("server"), KEY("method"), KEY("tool")}, true},
    {TOOL_CALL, {KEY("tool"), KEY("shell"), KEY("file")}, true},
    {"fs:write", {KEY("path")}},
    {NULL, {KEY("path")}}, /* reads and deletes, which only their names tell apart */
};
_Static_assert(COUNT_OF(layouts) * VERDICTS == DISTANT_OUTCOME, "");

static int layout_of(struct span action)
{
    int layout = 0;
    while (layouts[layout].action && !span_is(action, layouts[layout].action))
        layout++;
    return layout;
}

/* Hashing */

enum topic {
    TOPIC_ACTION,
    TOPIC_AGENT,
    TOPIC_RULE,
    TOPIC_EFFECT,
    TOPIC_SESSION,
    TOPIC_PARENT,
    TOPICS
};

static const uint64_t GOLDEN = 0x9E3779B97F4A7C15;

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * GOLDEN;
    return hash ^ hash >> 29;
}

static uint64_t hash_number(enum topic topic, uint64_t number)
{
    return mix(mix(mix(GOLDEN, topic), number), 0);
}

static uint64_t hash_name(enum topic topic, struct span name)
{
    uint64_t hash = name.size, word = 0;
    for (; name.size >= sizeof word; name = span_after(name, sizeof word)) {
        memcpy(&word, name.data, sizeof word);
        hash = mix(hash, word);
    }
    for (size_t i = 0; i < name.size; i++)
        word = word << 8 | (unsigned char)name.data[i];
    return hash_number(topic, mix(hash, word));
}

/* Where a fact is marked, counted from `names`. The last place depends on the record's category, so
 * that a rule which only allows is not taken for one that refuses in the same part. */
enum {
    PLACES = 5
};

static size_t place_of(enum topic topic, uint64_t hash, int category, int place)
{
    const struct synopsis *any = NULL;
    size_t byte = hash >> 8 * place;
    if (topic >= TOPIC_SESSION)
        return COUNT_OF(any->bits.names) + byte % COUNT_OF(any->bits.links);
    return (byte + (place == PLACES - 1 ? category : 0)) % COUNT_OF(any->bits.names);
}

static part_set *marks_of(const struct synopsis *synopsis)
{
    return (part_set *)((char *)&synopsis->bits + sizeof synopsis->bits.categories);
}

/* The one that ends at `last`. Case makes no difference to it. */
static uint32_t trigram_to(struct span text, size_t last)
{
    const unsigned char *bytes = (const unsigned char *)text.data + last - 2;
    return bytes[0] << 16 | bytes[1] << 8 | bytes[2] | 0x202020;
}

struct spot {
    size_t word; /* in `trigrams` */
    size_t bit;  /* in `all_trigrams` */
};

static struct spot spot_of(uint32_t trigram, int category)
{
    const struct synopsis *any = NULL;
    uint64_t hash = ((uint64_t)category << 24 | trigram) * GOLDEN >> 32;
    return (struct spot){hash % COUNT_OF(any->bits.trigrams),
                         hash * (8 * sizeof any->bits.all_trigrams) >> 32};
}

static uint64_t sortable(int64_t time)
{
    return (uint64_t)time ^ (uint64_t)1 << 63;
}

/* Writing */

/* Moves `*rest` past its next colon. */
static bool pass_colon(struct span *rest)
{
    return span_cut(rest, ':', &(struct span){0});
}

/* Whether `key` is just before `rest`, the end of `json`. In a string, its quotes would be escaped.
 */
static inline bool follows_key(struct span json, struct span rest, struct span key)
{
    return json.size - rest.size >= key.size && rest.data[-3] == key.data[key.size - 3] &&
           !memcmp(rest.data - key.size, key.data, key.size);
}

/* Moves `*rest` past the next `key`. */
static inline bool pass_key(struct span *rest, struct span key)
{
    for (struct span json = *rest; pass_colon(rest);)
        if (follows_key(json, *rest, key))
            return true;
    return false;
}

/* Takes a string as it is spelt between its quotes, or else digits. */
static struct span take_scalar(struct span *rest)
{
    bool quoted = span_skip(rest, "\"");
    const char *start = rest->data, *end = start + rest->size, *at = start;
    while (!quoted && at < end && digit_value(*at) >= 0)
        at++;
    while (quoted && (at = memchr(at, '"', end - at) ?: end) < end) {
        const char *escapes = at;
        while (escapes > start && escapes[-1] == '\\')
            escapes--;
        if ((at - escapes) % 2 == 0)
            break;
        at++;
    }
    *rest = span_after(*rest, at - start + (quoted && at < end));
    return (struct span){start, at - start};
}

/* Takes an object or an array, as it is spelt. */
static struct span take_container(struct span *rest)
{
    const char *start = rest->data;
    for (int depth = 0; rest->size && (depth > 0 || rest->data == start);) {
        char c = *rest->data;
        depth += (c == '{' || c == '[') - (c == '}' || c == ']');
        if (c == '"')
            take_scalar(rest);
        else
            *rest = span_after(*rest, 1);
    }
    return (struct span){start, rest->data - start};
}

struct pen {
    struct synopsis *synopsis;
    part_set part;
    int category;
};

static void mark(struct pen pen, enum topic topic, uint64_t hash)
{
    for (int place = 0; place < PLACES; place++)
        marks_of(pen.synopsis)[place_of(topic, hash, pen.category, place)] |= pen.part;
}

static void mark_text(struct pen pen, struct span text)
{
    for (size_t i = 2; i < text.size; i++) {
        struct spot spot = spot_of(trigram_to(text, i), pen.category);
        pen.synopsis->bits.trigrams[spot.word] |= pen.part;
        pen.synopsis->bits.all_trigrams[spot.bit / 32] |= 1U << spot.bit % 32;
    }
}

static void mark_input(struct pen pen, const struct record *request)
{
    int layout = pen.category / VERDICTS;
    if (layout != 0)
        mark_text(pen, request->name); /* which has the verb of a file's or tunnel's summary */
    for (struct span rest = request->body; pass_colon(&rest);) {
        if (follows_key(request->body, rest, (struct span)KEY("effect"))) {
            struct span effect = take_scalar(&rest);
            if (effect.size)
                mark(pen, TOPIC_EFFECT, hash_name(TOPIC_EFFECT, effect));
        }
        if (layouts[layout].has_args && follows_key(request->body, rest, (struct span)KEY("args")))
            mark_text(pen, take_container(&rest));
        for (const struct span *key = layouts[layout].keys; key->size; key++)
            if (follows_key(request->body, rest, *key))
                mark_text(pen, take_scalar(&rest));
    }
}

static uint64_t agent_in(struct span json)
{
    return pass_key(&json, (struct span)KEY("agent")) ? hash_name(TOPIC_AGENT, take_scalar(&json))
                                                      : 0;
}

static bool agent_of_session(struct synopsis_writer *writer, int64_t session, uint64_t *agent,
                             struct error *err)
{
    __auto_type known = &writer->agents[(uint64_t)session % COUNT_OF(writer->agents)];
    if (known->session != session) {
        cleanup_query struct query query =
            query_start(writer->database, "SELECT body FROM record WHERE seq = ?");
        query_bind_int(&query, session);
        uint64_t found = query_row(&query) ? agent_in(query_bytes(&query, 0)) : 0;
        if (!query_done(&query, err))
            return false;
        known->session = session;
        known->agent = found;
    }
    *agent = known->agent;
    return true;
}

/* The number of its WANT_ bit. */
static int verdict_of(const struct record *request)
{
    struct span note = request->note;
    bool overlooked = pass_key(&note, (struct span)KEY("would_deny")) && span_skip(&note, "true");
    return __builtin_ctz(request->kind == RECORD_HELD     ? WANT_HELD
                         : request->kind == RECORD_DENIED ? WANT_DENIED
                         : overlooked                     ? WANT_OVERLOOKED
                                                          : WANT_ALLOWED);
}

static bool is_like_last(const struct synopsis_writer *writer, const struct record *request,
                         int layout)
{
    __auto_type last = &writer->last;
    return last->kind == request->kind && last->category / VERDICTS == layout &&
           last->stretch == request->seq >> PART_BITS && last->session == request->session &&
           span_equal((struct span){last->note, last->note_size}, request->note);
}

/* Sets the pen's category, and marks who made the request and what decided it. */
static bool mark_verdict(struct pen *pen, const struct record *request,
                         struct synopsis_writer *writer, struct error *err)
{
    __auto_type last = &writer->last;
    int layout = layout_of(request->name);
    if (is_like_last(writer, request, layout)) {
        pen->category = last->category;
        return true;
    }
    uint64_t agent = agent_in(request->note);
    if (!agent && !agent_of_session(writer, request->session, &agent, err))
        return false;
    pen->category = layout * VERDICTS + verdict_of(request);
    pen->synopsis->bits.categories[pen->category] |= pen->part;
    if (agent) /* a prune deletes a session's start before its requests */
        mark(*pen, TOPIC_AGENT, agent);
    mark(*pen, TOPIC_SESSION, hash_number(TOPIC_SESSION, request->session));
    struct span rules = request->note;
    if (pass_key(&rules, (struct span)KEY("rules")))
        while (span_skip(&rules, "[") || span_skip(&rules, ","))
            mark(*pen, TOPIC_RULE, hash_name(TOPIC_RULE, take_scalar(&rules)));
    if (request->note.size <= sizeof last->note) {
        *last = (__typeof__(*last)){request->seq >> PART_BITS, request->session, request->kind,
                                    pen->category, request->note.size};
        memcpy(last->note, request->note.data, request->note.size);
    }
    return true;
}

bool synopsis_add(struct synopsis *synopsis, const struct record *record,
                  struct synopsis_writer *writer, struct error *err)
{
    struct pen pen = {synopsis, 1U << (record->seq & (PARTS * PARTS - 1)) / PARTS};
    bool is_distant = record->link > 0 && record->link < record->seq - NEAR_RECORDS;
    if (record->kind > RECORD_DENIED && is_distant)
        synopsis->bits.categories[DISTANT_OUTCOME] |= pen.part;
    if (record->kind != RECORD_ALLOWED && record->kind != RECORD_DENIED &&
        record->kind != RECORD_HELD)
        return true;
    if (!mark_verdict(&pen, record, writer, err))
        return false;
    synopsis->latest = MAX(synopsis->latest, sortable(record->time));
    synopsis->earliest = MAX(synopsis->earliest, ~sortable(record->time));
    if (!layouts[pen.category / VERDICTS].action)
        mark(pen, TOPIC_ACTION, hash_name(TOPIC_ACTION, record->name));
    if (is_distant)
        mark(pen, TOPIC_PARENT, hash_number(TOPIC_PARENT, record->link));
    mark_input(pen, record);
    return true;
}

enum {
    WORDS = sizeof((struct synopsis){0}).bits / sizeof(uint32_t),
    WORDS_OF_PARTS = WORDS - COUNT_OF((struct synopsis){0}.bits.all_trigrams),
};

void synopsis_lift(struct synopsis *synopsis, int part, const struct synopsis *smaller)
{
    synopsis->latest = MAX(synopsis->latest, smaller->latest);
    synopsis->earliest = MAX(synopsis->earliest, smaller->earliest);
    uint32_t *to = (uint32_t *)&synopsis->bits;
    const uint32_t *from = (const uint32_t *)&smaller->bits;
    for (size_t i = 0; i < WORDS_OF_PARTS; i++)
        to[i] |= (uint32_t)(from[i] != 0) << part;
    for (size_t i = WORDS_OF_PARTS; i < WORDS; i++)
        to[i] |= from[i];
}

bool synopsis_covers(const struct synopsis *synopsis, const struct synopsis *other)
{
    const uint32_t *has = (const uint32_t *)&synopsis->bits;
    const uint32_t *needs = (const uint32_t *)&other->bits;
    uint32_t lacks = 0;
    for (size_t i = 0; i < WORDS; i++)
        lacks |= needs[i] & ~has[i];
    return !lacks && synopsis->latest >= other->latest && synopsis->earliest >= other->earliest;
}

/* Reading */

struct trigrams {
    uint32_t items[MOST_TRIGRAMS];
    size_t count;
};

struct probe {
    uint32_t categories; /* a bit for each */
    struct {
        uint64_t *hashes;
        size_t count;
    } topics[TOPICS];
    /* Other summaries than commands' are marked a field at a time, so those of the second list
     * have nothing that the view puts between fields. */
    struct trigrams of_commands, of_fields;
    uint64_t since, until;
};

static struct span spelt(const char *text, struct buffer *json)
{
    encode_string(json, span_of(text));
    return (struct span){json->data + 1, json->size - 2};
}

static void want_names(struct probe *probe, enum topic topic, struct string_list names,
                       struct arena *arena)
{
    uint64_t *hashes = arena_new(arena, uint64_t, names.count);
    for (size_t i = 0; i < names.count; i++) {
        cleanup_buffer struct buffer json = {0};
        hashes[i] = hash_name(topic, spelt(names.items[i], &json));
    }
    probe->topics[topic].hashes = hashes;
    probe->topics[topic].count = names.count;
}

static void want_numbers(struct probe *probe, enum topic topic, const int64_t *numbers,
                         size_t count, struct arena *arena)
{
    uint64_t *hashes = arena_new(arena, uint64_t, count);
    for (size_t i = 0; i < count; i++)
        hashes[i] = hash_number(topic, numbers[i]);
    probe->topics[topic].hashes = hashes;
    probe->topics[topic].count = count;
}

static void want_text(struct trigrams *wanted, const char *text, const char *separators)
{
    cleanup_buffer struct buffer json = {0};
    struct span bytes = spelt(text, &json);
    for (size_t i = 0, run = 0; i < bytes.size && wanted->count < MOST_TRIGRAMS; i++) {
        run = strchr(separators, bytes.data[i]) ? 0 : run + 1;
        if (run >= 3)
            wanted->items[wanted->count++] = trigram_to(bytes, i);
    }
}

const char *synopsis_text_of(const char *action, struct value strings, struct arena *arena)
{
    cleanup_buffer struct buffer text = {0};
    for (const struct span *key = layouts[layout_of(span_of(action))].keys; key->size; key++) {
        struct span name = {key->data + 1, key->size - strlen("\"\":")};
        struct value value = value_field(strings, name);
        if (value.type == VALUE_STRING && value.string.size <= SUMMARY_CHARACTERS)
            buffer_printf(&text, "%s%.*s", text.size ? " " : "", SPAN_ARG(value.string));
    }
    return arena_span(arena, buffer_span(&text));
}

const struct probe *probe_for(const struct wish *wish, struct arena *arena)
{
    struct probe *probe = arena_new(arena, struct probe, 1);
    uint32_t verdicts = wish->verdicts ?: (1 << VERDICTS) - 1;
    for (size_t i = 0; i < (wish->actions.count ?: COUNT_OF(layouts)); i++) {
        int layout = wish->actions.count ? layout_of(span_of(wish->actions.items[i])) : (int)i;
        probe->categories |= verdicts << layout * VERDICTS;
    }
    if (wish->distant_outcomes)
        probe->categories = 1 << DISTANT_OUTCOME;
    want_names(probe, TOPIC_ACTION, wish->actions, arena);
    want_names(probe, TOPIC_AGENT, wish->agents, arena);
    want_names(probe, TOPIC_RULE, wish->rules, arena);
    want_names(probe, TOPIC_EFFECT,
               (struct string_list){(const char **)&wish->effect, wish->effect && *wish->effect},
               arena);
    want_numbers(probe, TOPIC_SESSION, wish->sessions, wish->session_count, arena);
    want_numbers(probe, TOPIC_PARENT, &wish->parent, wish->parent != 0, arena);
    want_text(&probe->of_commands, wish->text ?: "", "");
    want_text(&probe->of_fields, wish->text ?: "", " :/[]*?");
    probe->since = wish->since ? sortable(wish->since) : 0;
    probe->until = wish->until ? sortable(wish->until - 1) : UINT64_MAX;
    return probe;
}

static part_set try_topic(const struct synopsis *synopsis, const struct probe *probe,
                          enum topic topic, int category)
{
    bool is_implied = topic == TOPIC_ACTION && category / VERDICTS != COUNT_OF(layouts) - 1;
    part_set any = probe->topics[topic].count && !is_implied ? 0 : UINT32_MAX;
    for (size_t i = 0; i < probe->topics[topic].count && ~any; i++) {
        part_set all = UINT32_MAX;
        for (int place = 0; place < PLACES; place++)
            all &= marks_of(
                synopsis)[place_of(topic, probe->topics[topic].hashes[i], category, place)];
        any |= all;
    }
    return any;
}

static part_set try_category(const struct synopsis *synopsis, const struct probe *probe,
                             int category)
{
    part_set found = synopsis->bits.categories[category];
    const struct trigrams *wanted = category < VERDICTS ? &probe->of_commands : &probe->of_fields;
    for (size_t i = 0; found && i < wanted->count; i++) {
        struct spot spot = spot_of(wanted->items[i], category);
        if (!(synopsis->bits.all_trigrams[spot.bit / 32] >> spot.bit % 32 & 1))
            return 0;
        found &= synopsis->bits.trigrams[spot.word];
    }
    for (enum topic topic = 0; found && topic < TOPICS; topic++)
        found &= try_topic(synopsis, probe, topic, category);
    return found;
}

part_set synopsis_try(const struct synopsis *synopsis, const struct probe *probe)
{
    if (synopsis->latest < probe->since || ~synopsis->earliest > probe->until)
        return 0;
    part_set found = 0;
    for (int category = 0; category <= DISTANT_OUTCOME; category++)
        if (probe->categories >> category & 1)
            found |= try_category(synopsis, probe, category);
    return found;
}
