#include "broker/history/terms.h"

#include "broker/history/encoding.h"
#include "common/members.h"
#include "common/text/text.h"
#include "policy-lang/engine.h"

/* As in "program==pip3". Each `=` is a `*` where a pattern has a wildcard on that side. */
static const char *key_of(struct literal literal, struct arena *arena)
{
    return arena_printf(arena, "%.*s%c%c%.*s", SPAN_ARG(literal.field), literal.starts ? '=' : '*',
                        literal.ends ? '=' : '*', SPAN_ARG(literal.text));
}

static struct literal_fix review_and_note(void *context, struct literal literal,
                                          struct arena *arena)
{
    struct respellings *respellings = context;
    struct literal_fix fix = respellings->inner.review(respellings->inner.context, literal, arena);
    if (fix.spelling) {
        respellings->made = respellings->made ?: json_object();
        json_object_set_new(respellings->made, key_of(literal, arena), json_string(fix.spelling));
    }
    return fix;
}

struct literal_check respellings_note(struct respellings *respellings, struct literal_check inner)
{
    respellings->inner = inner;
    return (struct literal_check){review_and_note, respellings};
}

void respellings_free(struct respellings *respellings)
{
    json_decref(take_pointer(&respellings->made));
}

struct value terms_describe(const struct policy_source *sources, size_t count,
                            const struct respellings *respellings, struct arena *arena)
{
    struct value *files = arena_new(arena, struct value, count);
    for (size_t i = 0; i < count; i++)
        files[i] = RECORD_OF(arena, FIELD("bytes", value_long((int64_t)sources[i].text.size)),
                             FIELD("name", value_from_bytes(sources[i].name, arena)));
    return RECORD_OF(
        arena, FIELD("files", value_list(files, count)),
        FIELD("macros", value_string(policy_bundled_macros().text)),
        FIELD("spellings", value_from_json(respellings ? respellings->made : NULL, arena)));
}

static struct literal_fix review_as_noted(void *made, struct literal literal, struct arena *arena)
{
    if (literal.owner == OF_FILE && span_is(literal.field, "path")) /* only a URL's is respelt */
        return (struct literal_fix){0};
    return (struct literal_fix){json_string_value(json_object_get(made, key_of(literal, arena)))};
}

static json_t *read_marker(struct history *history, const char *name, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct record record = {0};
    if (!history_find_marker(history, RECORD_POLICY, name, &record.seq, err) ||
        (record.seq && !history_get(history, record.seq, &record, &arena, err)))
        return NULL;
    json_t *json = record.seq ? json_loadb(record.body.data, record.body.size, 0, NULL) : NULL;
    if (!json)
        database_fail(&history->database, "a session's policy is missing", err);
    return json;
}

/* One text is stored once, though sessions may have had it under other names or in other parts. */
static size_t divide(json_t *stored, json_t *parts, struct buffer *text,
                     struct policy_source *sources)
{
    size_t index, count = json_array_size(parts);
    json_t *file;
    json_array_foreach (stored, index, file)
        text_add_as_bytes(text, span_of(text_in(file, "text")));
    struct span rest = buffer_span(text);
    json_array_foreach (parts, index, file) {
        size_t size = number_in(file, "bytes");
        size = size < rest.size ? size : rest.size;
        sources[index] = (struct policy_source){text_in(file, "name"), {rest.data, size}};
        rest = span_after(rest, size);
    }
    return count;
}

struct policy *terms_load_policy(struct history *history, const struct past_session *session,
                                 struct error *err)
{
    json_auto_t *stored = read_marker(history, session->policy, err);
    json_auto_t *terms = stored ? read_marker(history, session->terms, err) : NULL;
    if (!terms)
        return NULL;
    json_t *parts = json_object_get(terms, "files");
    cleanup_buffer struct buffer text = {0};
    cleanup_free struct policy_source *sources =
        allocate((json_array_size(parts) + 1) * sizeof *sources);
    size_t count = divide(stored, parts, &text, sources);
    const struct literal_check as_noted = {review_as_noted, json_object_get(terms, "spellings")};
    const struct policy_source macros = {policy_bundled_macros().name,
                                         span_of(text_in(terms, "macros"))};
    const struct policy_setting setting = {&builtin_schema, &as_noted, &macros};
    return policy_load_for(&setting, sources, count, err);
}
