#include "broker/git/config.h"

#include <ctype.h>

enum {
    END = -1
};

struct parser {
    const char *at; /* in NUL-terminated text */
    struct buffer word;
};

static int peek(const struct parser *parser)
{
    if (parser->at[0] == '\r' && parser->at[1] == '\n')
        return '\n';
    return *parser->at ? (unsigned char)*parser->at : END;
}

static int take(struct parser *parser)
{
    int c = peek(parser);
    if (c != END)
        parser->at += c == '\n' && *parser->at == '\r' ? 2 : 1;
    return c;
}

static bool is_blank(int c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static bool ends_line(int c)
{
    return c == '\n' || c == END;
}

static void skip_line(struct parser *parser)
{
    while (!ends_line(take(parser)))
        continue;
}

static void take_name(struct parser *parser, bool with_dots)
{
    for (int c; (c = peek(parser)) > 0 && c < 128; take(parser)) {
        if (!isalnum(c) && c != '-' && !(with_dots && c == '.'))
            return;
        buffer_add_char(&parser->word, c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    }
}

static bool take_header(struct parser *parser)
{
    take(parser);
    take_name(parser, true);
    if (parser->word.size == 0)
        return false;
    if (!is_blank(peek(parser)))
        return take(parser) == ']';

    while (is_blank(peek(parser)))
        take(parser);
    if (take(parser) != '"')
        return false;
    buffer_add_char(&parser->word, '.');
    for (int c; (c = take(parser)) != '"'; buffer_add_char(&parser->word, c)) {
        if (c == '\\')
            c = take(parser);
        if (ends_line(c))
            return false;
    }
    return take(parser) == ']';
}

static bool take_escape(struct parser *parser)
{
    static const char written[] = "tbn\\\"";
    static const char meant[] = "\t\b\n\\\"";
    int c = take(parser);
    if (ends_line(c)) /* continued past the end, it would swallow a line that is added later */
        return peek(parser) != END;
    const char *found = strchr(written, c);
    if (found)
        buffer_add_char(&parser->word, meant[found - written]);
    return found;
}

static bool take_value(struct parser *parser)
{
    bool quoted = false;
    size_t blanks = 0;
    for (int c; !ends_line(c = take(parser));) {
        if (!quoted && is_blank(c)) {
            blanks += parser->word.size > 0;
            continue;
        }
        if (!quoted && (c == '#' || c == ';')) {
            skip_line(parser);
            break;
        }
        for (; blanks; blanks--)
            buffer_add_char(&parser->word, ' ');
        if (c == '"')
            quoted = !quoted;
        else if (c != '\\')
            buffer_add_char(&parser->word, c);
        else if (!take_escape(parser))
            return false;
    }
    return !quoted;
}

static bool take_setting(struct parser *parser, struct git_setting *setting, struct arena *arena)
{
    if (*setting->section)
        buffer_printf(&parser->word, "%s.", setting->section);
    take_name(parser, false);
    setting->key = arena_span(arena, buffer_span(&parser->word));
    buffer_resize(&parser->word, 0);

    while (peek(parser) == ' ' || peek(parser) == '\t')
        take(parser);
    int c = take(parser);
    if (!ends_line(c) && (c != '=' || !take_value(parser)))
        return false;
    setting->value = ends_line(c) ? "true" : arena_span(arena, buffer_span(&parser->word));
    return true;
}

/* `*section` is the one in force. */
static bool take_piece(struct parser *parser, struct git_setting *piece, const char **section,
                       struct arena *arena)
{
    while (is_blank(peek(parser)))
        take(parser);
    int c = peek(parser);
    if (c == '#' || c == ';' || ends_line(c)) {
        skip_line(parser);
        return true;
    }
    if (c != '[') {
        piece->section = *section;
        return c < 128 && isalpha(c) && take_setting(parser, piece, arena);
    }
    if (!take_header(parser))
        return false;
    piece->section = *section = arena_span(arena, buffer_span(&parser->word));
    if (peek(parser) == '\n')
        take(parser);
    return true;
}

/* A node of a trie on the hashes of names, which needs no memory but the arena's. */
struct git_name {
    const char *name;
    struct git_setting *first, *last;
    struct git_name *below[4];
};

/* Where the name is, or would be. */
static struct git_name **place_of(struct git_name **place, const char *name)
{
    uint64_t hash = 0;
    for (const char *at = name; *at; at++)
        hash = (hash + (unsigned char)*at) * 0x9E3779B97F4A7C15U;
    for (; *place && !string_equal((*place)->name, name); hash <<= 2)
        place = &(*place)->below[hash >> 62];
    return place;
}

static struct git_name look_up(struct git_name *index, const char *name)
{
    const struct git_name *found = *place_of(&index, name);
    return found ? *found : (struct git_name){0};
}

/* Returns the piece that was the last with that name. */
static struct git_setting *enter(struct git_name **index, const char *name,
                                 struct git_setting *piece, struct arena *arena)
{
    struct git_name **place = place_of(index, name);
    if (!*place)
        *place = arena_copy(arena, &(struct git_name){name, piece}, 1, sizeof **place);
    struct git_setting *former = (*place)->last;
    (*place)->last = piece;
    return former;
}

/* It must come after all others of its section. */
static void index_piece(struct git_config *config, struct git_setting *piece)
{
    if (piece->section)
        enter(&config->sections, piece->section, piece, config->arena);
    struct git_setting *alike =
        piece->key ? enter(&config->keys, piece->key, piece, config->arena) : NULL;
    if (alike)
        alike->next_alike = piece;
}

static struct git_setting *insert_piece(struct git_config *config, struct git_setting *after)
{
    struct git_setting *piece = arena_new(config->arena, struct git_setting, 1);
    struct git_setting **link = after ? &after->next : &config->first;
    piece->next = *link;
    *link = piece;
    if (after == config->last)
        config->last = piece;
    return piece;
}

static size_t line_number(const char *text, const char *at)
{
    size_t number = 1;
    for (; text < at; text++)
        number += *text == '\n';
    return number;
}

bool git_config_parse(struct git_config *config, struct span text, struct error *err)
{
    if (memchr(text.data, '\0', text.size))
        return fail(err, "not a git configuration: it holds a NUL byte");
    const char *copy = arena_span(config->arena, text);
    struct parser parser = {.at = copy + (starts_with(copy, "\xef\xbb\xbf") ? 3 : 0)};
    buffer_reserve(&parser.word, 64);

    bool valid = true;
    const char *section = "";
    while (valid && *parser.at) {
        const char *start = parser.at;
        struct git_setting *piece = insert_piece(config, config->last);
        buffer_resize(&parser.word, 0);
        valid = take_piece(&parser, piece, &section, config->arena);
        piece->text = (struct span){start, parser.at - start};
        if (!valid) {
            piece->key = NULL;
            error_set(err, "line %zu is not valid git configuration", line_number(copy, start));
        }
        index_piece(config, piece);
    }
    buffer_free(&parser.word);
    return valid;
}

struct git_setting *git_config_next(const struct git_config *config,
                                    const struct git_setting *previous)
{
    struct git_setting *piece = previous ? previous->next : config->first;
    while (piece && (!piece->key || piece->removed))
        piece = piece->next;
    return piece;
}

struct git_setting *git_config_find(const struct git_config *config, const char *key,
                                    const struct git_setting *previous)
{
    struct git_setting *setting =
        previous ? previous->next_alike : look_up(config->keys, key).first;
    while (setting && setting->removed)
        setting = setting->next_alike;
    return setting;
}

const char *git_config_get(const struct git_config *config, const char *key)
{
    const char *value = NULL;
    for (const struct git_setting *each = NULL; (each = git_config_find(config, key, each));)
        value = each->value;
    return value;
}

bool git_config_has(const struct git_config *config, const char *key, const char *value)
{
    for (const struct git_setting *each = NULL; (each = git_config_find(config, key, each));) {
        if (string_equal(each->value, value))
            return true;
    }
    return false;
}

static void add_quoted(struct buffer *out, const char *text)
{
    buffer_add_char(out, '"');
    for (; *text; text++) {
        if (strchr("\"\\\n", *text))
            buffer_add_char(out, '\\');
        buffer_add_char(out, *text == '\n' ? 'n' : *text);
    }
    buffer_add_char(out, '"');
}

static struct git_setting *add_header(struct git_config *config, const char *section)
{
    cleanup_buffer struct buffer text = {0};
    int length = (int)strcspn(section, ".");
    buffer_printf(&text, "[%.*s", length, section);
    if (section[length]) {
        buffer_add_char(&text, ' ');
        add_quoted(&text, section + length + 1);
    }
    struct git_setting *header = insert_piece(config, config->last);
    header->section = section;
    header->text = span_of(arena_printf(config->arena, "%s]\n", text.data));
    return header;
}

bool git_key_has_section(const char *key)
{
    return key[0] != '.' && strchr(key, '.');
}

void git_config_add(struct git_config *config, const char *key, const char *value)
{
    const char *name = strrchr(key, '.') + 1;
    const char *section = arena_span(config->arena, (struct span){key, name - 1 - key});
    struct git_setting *after = look_up(config->sections, section).last;

    cleanup_buffer struct buffer text = {0};
    size_t length = strlen(value);
    if (length && value[0] != ' ' && value[length - 1] != ' ' && !strpbrk(value, "\"\\#;\t\r\n"))
        buffer_add_string(&text, value);
    else
        add_quoted(&text, value);

    struct git_setting *setting = insert_piece(config, after ? after : add_header(config, section));
    setting->key = key;
    setting->value = value;
    setting->section = section;
    setting->text = span_of(arena_printf(config->arena, "\t%s = %s\n", name, text.data));
    index_piece(config, setting);
}

static bool is_header(const struct git_setting *piece)
{
    return piece->section && !piece->key;
}

static bool is_emptied(const struct git_setting *header)
{
    bool lost_any = false;
    for (const struct git_setting *each = header->next; each && !is_header(each);
         each = each->next) {
        if (each->key && !each->removed)
            return false;
        lost_any |= each->removed;
    }
    return lost_any;
}

void git_config_render(const struct git_config *config, struct buffer *out)
{
    for (const struct git_setting *piece = config->first; piece; piece = piece->next) {
        if (piece->removed || (is_header(piece) && is_emptied(piece)))
            continue;
        if (piece->section && out->size && out->data[out->size - 1] != '\n')
            buffer_add_char(out, '\n');
        buffer_add(out, piece->text.data, piece->text.size);
    }
}
