#include "broker/review/git/refs.h"

#include "common/order.h"

enum {
    MAX_REFS = 1000000,
    MAX_NAME_BYTES = 1024,
    MAX_LIST_BYTES = 256 << 20,
    SHA1_DIGITS = 40,
    SHA256_DIGITS = 64,
};

struct reading {
    struct arena *arena;
    VEC(struct ref) refs;
};

bool is_object_id(struct span text)
{
    bool is_zero = true;
    for (size_t i = 0; i < text.size; i++) {
        if (!text.data[i] || !strchr("0123456789abcdef", text.data[i]))
            return false;
        is_zero &= text.data[i] == '0';
    }
    return !is_zero && (text.size == SHA1_DIGITS || text.size == SHA256_DIGITS);
}

const char *ref_target(const char *value)
{
    return starts_with(value, SYMBOLIC) ? value + strlen(SYMBOLIC) : NULL;
}

/* The rules of git-check-ref-format. */
static bool is_ref_name(struct span name)
{
    static const char *const banned[] = {"..", "//", "/.", "@{", ".lock/"};
    for (size_t i = 0; i < name.size; i++) {
        if ((unsigned char)name.data[i] <= ' ' || strchr("\x7f~^:?*[\\", name.data[i]))
            return false;
    }
    for (size_t i = 0; i < COUNT_OF(banned); i++) {
        if (span_has(name, banned[i]))
            return false;
    }
    struct span rest = name;
    return span_skip(&rest, "refs/") && name.size <= MAX_NAME_BYTES &&
           !strchr("./", name.data[name.size - 1]) &&
           !span_is(span_after(name, name.size - strlen(".lock")), ".lock");
}

static void add(struct reading *reading, struct span name, struct span value, struct span message)
{
    struct arena *arena = reading->arena;
    vec_push(&reading->refs, (struct ref){arena_span(arena, name), arena_span(arena, value),
                                          message.size ? arena_span(arena, message) : ""});
}

static bool read_if_there(const struct inside *folder, const char *name, struct buffer *text,
                          struct error *err)
{
    return inside_read(folder, name, MAX_LIST_BYTES, text, err) || err->code == ENOENT;
}

static void parse_packed(struct reading *reading, struct span rest)
{
    for (struct span line, id; rest.size;) {
        span_cut(&rest, '\n', &line);
        if (span_cut(&line, ' ', &id) && is_object_id(id) && is_ref_name(line))
            add(reading, line, id, SPAN(""));
    }
}

static void parse_loose(struct reading *reading, const char *name, struct span rest)
{
    struct span value;
    span_cut(&rest, '\n', &value);
    struct span target = value;
    if (is_object_id(value) || (span_skip(&target, SYMBOLIC) && is_ref_name(target)))
        add(reading, span_of(name), value, SPAN(""));
}

static void read_loose(struct reading *reading, const struct inside *folder, const char *file,
                       const char *name)
{
    cleanup_buffer struct buffer text = {0};
    struct error ignored;
    if (inside_read(folder, file, 2 * (size_t)MAX_NAME_BYTES, &text, &ignored))
        parse_loose(reading, name, buffer_span(&text));
}

static void read_folder(struct reading *reading, const struct inside *parent, const char *file,
                        const char *prefix)
{
    cleanup_inside struct inside folder = inside_enter(parent, file);
    cleanup_arena struct arena arena = {0};
    struct string_list entries = inside_list(&folder, &arena);
    VEC_EACH (entry, &entries) {
        const char *name = arena_printf(&arena, "%s/%s", prefix, *entry);
        if (reading->refs.count > MAX_REFS || strlen(name) > MAX_NAME_BYTES)
            continue;
        if (S_ISDIR(inside_type(&folder, *entry)))
            read_folder(reading, &folder, *entry, name);
        else if (is_ref_name(span_of(name)))
            read_loose(reading, &folder, *entry, name);
    }
}

/* A line of a reflog is "OLD NEW WHO WHEN", a tab and a message. */
static void parse_stash(struct reading *reading, struct span rest)
{
    for (struct span line, id, skipped; rest.size;) {
        span_cut(&rest, '\n', &line);
        span_cut(&line, ' ', &skipped);
        span_cut(&line, ' ', &id);
        span_cut(&line, '\t', &skipped);
        line.size = line.size < MAX_NAME_BYTES ? line.size : MAX_NAME_BYTES;
        if (is_object_id(id))
            add(reading, span_of(arena_printf(reading->arena, STASH_ENTRY "%.*s", SPAN_ARG(id))),
                id, line);
    }
}

static int compare_refs(const void *left, const void *right)
{
    const struct ref *a = left, *b = right;
    return strcmp(a->name, b->name) ?: ORDER(a->order, b->order);
}

struct refs refs_from(struct ref *items, size_t count, struct arena *arena)
{
    for (size_t i = 0; i < count; i++)
        items[i].order = i;
    if (count)
        qsort(items, count, sizeof *items, compare_refs);
    struct refs refs = {arena_new(arena, struct ref, count + 1)};
    for (size_t i = 0; i < count; i++) {
        if (i + 1 == count || !string_equal(items[i].name, items[i + 1].name))
            refs.items[refs.count++] = items[i];
    }
    return refs;
}

static struct refs finish(struct reading *reading)
{
    struct refs refs = refs_from(reading->refs.items, reading->refs.count, reading->arena);
    free(reading->refs.items);
    return refs;
}

struct refs refs_parse(struct span packed, struct span stash, struct span head, struct arena *arena)
{
    struct reading reading = {arena};
    parse_packed(&reading, packed);
    parse_stash(&reading, stash);
    parse_loose(&reading, "HEAD", head);
    return finish(&reading);
}

bool refs_read(struct refs *refs, const struct inside *folder, const struct inside *common,
               struct arena *arena, struct error *err)
{
    cleanup_inside struct inside logs = inside_enter(common, "logs/refs");
    cleanup_buffer struct buffer packed = {0}, stash = {0};
    if (!read_if_there(common, "packed-refs", &packed, err) ||
        !read_if_there(&logs, "stash", &stash, err))
        return false;
    struct reading reading = {arena};
    parse_packed(&reading, buffer_span(&packed));
    read_folder(&reading, common, "refs", "refs");
    parse_stash(&reading, buffer_span(&stash));
    read_loose(&reading, folder, "HEAD", "HEAD");
    *refs = finish(&reading);
    return reading.refs.count <= MAX_REFS || fail(err, "it has over %d refs", MAX_REFS);
}

size_t refs_seek(const struct refs *refs, const char *name)
{
    return LOWER_BOUND(i, refs->count, strcmp(refs->items[i].name, name) < 0);
}

const char *refs_value(const struct refs *refs, const char *name)
{
    size_t at = refs_seek(refs, name);
    return at < refs->count && string_equal(refs->items[at].name, name) ? refs->items[at].value
                                                                        : "";
}

const char *refs_head_commit(const struct refs *refs)
{
    const char *value = refs_value(refs, "HEAD");
    if (ref_target(value))
        value = refs_value(refs, ref_target(value));
    return ref_target(value) ? "" : value;
}
