/* Reads a tag from each `<` as a browser would, and marks those that load something. */
#include "mcp-proxy/sanitize/pass.h"

enum {
    READINGS_PER_BYTE = 16, /* on average, since one tag may start inside another */
    SPARE_READINGS = 1 << 20,
};

/* Elements that load, and their attributes that hold URLs. Each name has a space on either side. */
static const struct element {
    const char *name;
    const char *urls;
    const char *lists; /* of URLs among other things */
} elements[] = {
    {"img", " src lowsrc dynsrc ", " srcset "},
    {"image", " src href xlink:href ", " srcset "},
    {"source", " src ", " srcset "},
    {"video", " src poster "},
    {"audio", " src "},
    {"track", " src "},
    {"bgsound", " src "},
    {"input", " src "},
    {"iframe", " src "},
    {"frame", " src "},
    {"fencedframe", " src "},
    {"portal", " src "},
    {"embed", " src code "},
    {"object", " data codebase ", " archive "},
    {"applet", " code codebase ", " archive "},
    {"param", " value "},
    {"link", " href ", " imagesrcset "},
    {"script", " src href xlink:href "},
    {"base", " href "},
    {"html", " manifest "},
    {"meta", "", " content "},
    {"use", " href xlink:href "},
    {"feimage", " href xlink:href "},
    {"set", " to "},
    {"animate", " from to ", " values "},
};

static const char css_attributes[] =
    " style fill stroke filter mask clip-path cursor marker-start marker-mid marker-end "
    "from to values ";

/* How the names of events that need no click begin. */
static const char *const unprompted_events[] = {
    "onerror",   "onload",       "onfocus",    "ontoggle",  "onbeforetoggle",   "onanimation",
    "onwebkit",  "ontransition", "onbegin",    "onend",     "onrepeat",         "onstart",
    "onpage",    "onscroll",     "onresize",   "onplay",    "oncanplay",        "onmouse",
    "onpointer", "oncontentvis", "onprogress", "onsuspend", "ondurationchange", "ontimeupdate",
};

/* What is asked of the whole text is worked out once, when it is first needed. */
struct landmark {
    bool sought;
    const char *at; /* NULL if there is none */
};

struct scanner {
    struct pass *pass;
    const char *end;
    int64_t readings;
    bool after_svg;
    struct landmark last_css_load, last_script_end, last_clue;
    const char *css_defanged;
    VEC(const char *) unfinished; /* tags that run on into the next */
};

struct tag {
    struct span name;
    const struct element *element; /* or NULL */
    const char *at;
    const char *close; /* its `>`, if that is sure */
    bool loads;
    bool list_loads; /* which in a `meta` counts only if it refreshes */
    bool runs_on;    /* into a tag that starts at `at` */
    bool unsure;     /* Markdown may change where its attributes begin and end */
    bool refreshes;
};

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\n' || c == '\r' || c == '\f';
}

static bool is_named(struct span name, const char *word)
{
    return name.size == strlen(word) && begins_with(name, word);
}

static bool is_listed(struct span name, const char *list)
{
    for (; list && *list && list[1]; list = strchr(list + 1, ' ')) {
        size_t same = 0;
        while (same < name.size && list[same + 1] != ' ' &&
               list[same + 1] == lower_case(name.data[same]))
            same++;
        if (same == name.size && list[same + 1] == ' ')
            return true;
    }
    return false;
}

static bool list_loads(struct pass *pass, struct span list)
{
    bool loads = false, starts = true;
    for (; list.size; list = span_after(list, 1)) {
        bool separates = is_space(list.data[0]) || is_one_of(list.data[0], ",;=");
        if (starts && !separates)
            loads |= url_loads(pass, list, URL_WHOLE);
        loads |= reference_length(list) && !begins_with(list, "&amp;"); /* it may be a separator */
        starts = separates;
    }
    return loads;
}

/* JSX's `{name}` does nothing as a script, and the start of a longer expression is no script. */
static bool is_inert_script(struct span code)
{
    if (!span_skip(&code, "{"))
        return !code.size;
    size_t size = 0;
    while (size < code.size &&
           (is_alphanumeric(code.data[size]) || is_one_of(code.data[size], "._")))
        size++;
    return span_is(span_after(code, size), "}") || (!span_has(code, "}") && !span_has(code, "&"));
}

static bool runs_unprompted(struct span name, struct span value)
{
    for (size_t i = 0; begins_with(name, "on") && i < COUNT_OF(unprompted_events); i++)
        if (begins_with(name, unprompted_events[i]))
            return !is_inert_script(value);
    return false;
}

static bool attribute_loads(struct pass *pass, struct tag *tag, struct span name, struct span value)
{
    const struct element *element = tag->element;
    if (element && is_named(name, "http-equiv"))
        tag->refreshes |= begins_with(value, "refresh") || span_has(value, "&");
    if (element && is_named(name, "srcdoc"))
        return true;
    if ((is_named(name, "background") || (element && is_listed(name, element->urls))) &&
        url_loads(pass, value, URL_WHOLE))
        return true;
    if (element && is_listed(name, element->lists))
        tag->list_loads |= list_loads(pass, value);
    return runs_unprompted(name, value) ||
           (is_listed(name, css_attributes) && css_last_load(pass, value));
}

/* A `>` that starts a line may be a block quote's, so the tag is taken to go on. */
static const char *skip_space(const char *at, const char *end)
{
    for (bool starts_line = false; at < end && (is_space(*at) || (starts_line && *at == '>')); at++)
        starts_line |= *at == '\n' || *at == '\r';
    return at;
}

static const char *skip_word(const char *at, const char *end, char stop, char other_stop)
{
    while (at < end && !is_space(*at) && *at != '>' && *at != stop && *at != other_stop)
        at++;
    return at;
}

static struct span take_value(struct tag *tag, const char *end)
{
    const char *start = skip_space(tag->at, end);
    if (start == end || (*start != '"' && *start != '\'')) {
        tag->at = skip_word(start, end, '>', '>');
        return span_between(start, tag->at);
    }
    const char *at = start + 1;
    for (; at < end && *at != *start; at++)
        tag->unsure |= *at == '\n' || *at == '\r' || (*at == '(' && at[-1] == ']');
    tag->unsure |= at == end;
    tag->at = at + (at < end);
    return span_between(start + 1, at);
}

static void read_attribute(struct scanner *scanner, struct tag *tag)
{
    const char *start = tag->at, *end = scanner->end;
    struct span name = span_between(start, skip_word(start + 1, end, '/', '='));
    tag->at = skip_space(span_end(name), end);
    bool has_value = tag->at < end && *tag->at == '=';
    for (const char *at = start; at < span_end(name); at++) {
        if (*at == '&')
            tag->unsure |= begins_with(span_between(at, end), "&#") ||
                           begins_with(span_between(at, end), "&equals;");
        /* What follows is read as that tag's attributes, which saves reading it twice. */
        if (*at == '<' && at + 1 < end && is_letter(at[1]) && !has_value && !tag->element) {
            tag->at = at;
            tag->runs_on = true;
            return;
        }
    }
    if (!has_value)
        return;
    tag->unsure |= span_end(name)[-1] == '\\';
    tag->at++;
    struct span value = take_value(tag, end);
    tag->loads |= attribute_loads(scanner->pass, tag, name, value);
}

static const struct element *find_element(struct span name)
{
    for (size_t i = 0; name.size > 2 && i < COUNT_OF(elements); i++)
        if (elements[i].name[0] == lower_case(name.data[0]) && is_named(name, elements[i].name))
            return &elements[i];
    return NULL;
}

static struct tag read_tag(struct scanner *scanner, const char *open)
{
    const char *end = scanner->end;
    struct tag tag = {.at = skip_word(open + 1, end, '/', '/')};
    tag.name = span_between(open + 1, tag.at);
    tag.element = find_element(tag.name);
    while (!tag.runs_on && (tag.at = skip_space(tag.at, end)) < end && *tag.at != '>') {
        if (*tag.at == '/')
            tag.at++;
        else
            read_attribute(scanner, &tag);
    }
    if (tag.at < end && !tag.runs_on && !tag.unsure)
        tag.close = tag.at;
    scanner->readings -= tag.at - open;
    return tag;
}

/* Whether one of the words comes after `at`, which must not be less than at the last call. */
static bool comes_later(const struct scanner *scanner, struct landmark *last,
                        const char *const *words, const char *at)
{
    for (const char *from = scanner->end; !last->sought && !last->at && --from > at;)
        for (size_t i = 0; words[i]; i++)
            if (begins_with(span_between(from, scanner->end), words[i]))
                last->at = from;
    last->sought = true;
    return last->at && last->at > at;
}

static bool script_runs(struct scanner *scanner, const struct tag *tag)
{
    static const char *const ends[] = {"</script", NULL};
    const char *body = tag->close ? skip_space(tag->close + 1, scanner->end) : NULL;
    bool empty = body && begins_with(span_between(body, scanner->end), ends[0]) &&
                 !memchr(tag->name.data, '\n', tag->close - tag->name.data);
    return !empty && comes_later(scanner, &scanner->last_script_end, ends, tag->name.data);
}

/* In SVG a style element can have children, which may split any word. */
static bool has_children(struct scanner *scanner, const char *body)
{
    const char *at = body;
    while (at < scanner->end && !is_one_of(*at, "<[`\\"))
        at++;
    scanner->readings -= at - body;
    return at < scanner->end && !begins_with(span_between(at, scanner->end), "</style>");
}

/* Markdown can escape the end tag, so the sheet is taken to be all the rest of the text. */
static bool sheet_loads(struct scanner *scanner, const struct tag *tag)
{
    struct landmark *last = &scanner->last_css_load;
    if (!last->sought)
        *last = (struct landmark){
            true, css_last_load(scanner->pass, span_between(tag->name.data, scanner->end))};
    return (last->at && last->at > tag->name.data) ||
           (scanner->after_svg && has_children(scanner, span_end(tag->name)));
}

static bool tag_loads(struct scanner *scanner, const struct tag *tag)
{
    static const char *const clues[] = {"style",  "background", "url(", "onerror",
                                        "onload", "&#",         NULL};
    if (tag->unsure &&
        (tag->element || comes_later(scanner, &scanner->last_clue, clues, tag->name.data)))
        return true;
    bool lists = tag->list_loads && (tag->refreshes || !is_named(tag->name, "meta"));
    return tag->loads || lists || (is_named(tag->name, "script") && script_runs(scanner, tag)) ||
           (is_named(tag->name, "style") && sheet_loads(scanner, tag));
}

static void defang_sheet(struct scanner *scanner, const char *start)
{
    if (scanner->css_defanged && start < scanner->css_defanged)
        return;
    const char *stop = start;
    while (stop < scanner->end && !begins_with(span_between(stop, scanner->end), "</style"))
        stop++;
    css_last_load(scanner->pass, span_between(start, stop));
    scanner->css_defanged = stop;
}

static void disarm(struct scanner *scanner, const char *open)
{
    struct pass *pass = scanner->pass;
    pass->defanging = true;
    struct tag tag = read_tag(scanner, open);
    if (is_named(tag.name, "style"))
        defang_sheet(scanner, open);
    pass->defanging = false;
    pass_mark(pass, open, MARK_TAG);
    if (tag.close)
        pass_mark(pass, tag.close, MARK_TAG_END);
    VEC_EACH (earlier, &scanner->unfinished)
        pass_mark(pass, *earlier, MARK_TAG);
    scanner->unfinished.count = 0;
}

bool mark_tags(struct pass *pass)
{
    struct scanner scanner = {pass, span_end(pass->text),
                              READINGS_PER_BYTE * (int64_t)pass->text.size + SPARE_READINGS};
    const char *next = NULL; /* where the unfinished tags run on */
    for (const char *at = pass->text.data;
         scanner.readings > 0 && (at = memchr(at, '<', scanner.end - at)); at++) {
        if (at + 1 == scanner.end || !is_letter(at[1]))
            continue;
        if (at != next)
            scanner.unfinished.count = 0;
        struct tag tag = read_tag(&scanner, at);
        scanner.after_svg |= is_named(tag.name, "svg");
        if (tag_loads(&scanner, &tag)) {
            disarm(&scanner, at);
        } else if (tag.runs_on) {
            vec_push(&scanner.unfinished, at);
            next = tag.at;
        }
    }
    free(scanner.unfinished.items);
    return scanner.readings > 0;
}
