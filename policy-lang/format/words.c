#include "policy-lang/format/words.h"

#include "common/text/text.h"

struct comment gap_next(struct span *gap)
{
    struct comment comment = {0};
    const char *at = gap->data, *end = at + gap->size;
    for (; at < end && *at != '/'; at++)
        comment.line_ends += *at == '\n' || (*at == '\r' && at[1] != '\n');
    const char *start = at;
    while (at < end && *at != '\n' && *at != '\r')
        at++;
    *gap = (struct span){at, end - at};
    while (at > start && (at[-1] == ' ' || at[-1] == '\t'))
        at--;
    comment.text = (struct span){start, at - start};
    return comment;
}

#define IS(word, ...) span_is_among((word)->text, (const char *const[]){__VA_ARGS__, NULL})

/* A word and its neighbours. Beyond either end of the source, they are empty. */
struct view {
    const struct word *earlier, *before, *word, *next;
    const struct word *enclosing; /* the opening bracket, or NULL */
    bool before_binder;           /* `(name: Type)` comes next */
};

static bool ends_operand(const struct word *word)
{
    return word->role == ROLE_CLOSE || (word->role == ROLE_PLAIN && word->kind != TOKEN_SYMBOL);
}

static bool is_window_unit(const struct word *before, const struct word *word)
{
    return word->temporal && before->kind == TOKEN_INTEGER && window_unit(word->text);
}

static enum role role_of_name(const struct view *view)
{
    const struct word *word = view->word, *before = view->before;
    if (word->temporal && IS(word, "where") && IS(before, ".") && IS(view->earlier, ")"))
        return ROLE_BINDING;
    if ((IS(before, ".") && before->role != ROLE_BINDING) || IS(before, "::", "@", "has") ||
        IS(view->next, ":", "::"))
        return ROLE_PLAIN;
    if (!view->enclosing)
        return IS(word, "permit", "forbid") && !IS(view->earlier, "def") ? ROLE_KEYWORD
                                                                         : ROLE_PLAIN;
    if (word->temporal && IS(word, "since") && IS(view->next, "within"))
        return ROLE_SINCE;
    if (word->temporal)
        return IS(word, "exists", "for") && view->before_binder ? ROLE_KEYWORD : ROLE_PLAIN;
    return IS(word, "if")                        ? ROLE_IF
           : IS(word, "then")                    ? ROLE_THEN
           : IS(word, "else")                    ? ROLE_ELSE
           : IS(word, "in", "has", "like", "is") ? ROLE_OPERATOR
                                                 : ROLE_PLAIN;
}

static enum role role_of_bracket(const struct view *view)
{
    const struct word *word = view->word, *before = view->before;
    if (IS(word, "["))
        return ROLE_LIST;
    if (IS(word, "{"))
        return word->temporal                               ? ROLE_PATTERNS
               : !view->enclosing || IS(before, "temporal") ? ROLE_BLOCK
                                                            : ROLE_RECORD;
    if (!view->enclosing && before->role == ROLE_KEYWORD)
        return ROLE_SCOPE;
    bool call = before->kind == TOKEN_NAME && before->role == ROLE_PLAIN &&
                !is_window_unit(view->earlier, before);
    return call ? ROLE_LIST : ROLE_PARENTHESES;
}

static enum role role_of_symbol(const struct view *view)
{
    const struct word *word = view->word, *before = view->before;
    if (IS(word, "(", "[", "{"))
        return role_of_bracket(view);
    if (IS(word, ")", "]", "}"))
        return ROLE_CLOSE;
    if (IS(word, ","))
        return word->temporal && view->before_binder ? ROLE_PLAIN : ROLE_SEPARATOR;
    if (IS(word, "."))
        return word->temporal && IS(before, ")") && !IS(view->next, "where") ? ROLE_BINDING
                                                                             : ROLE_PLAIN;
    if (IS(word, "!", "@") || (IS(word, "-") && (word->temporal || !ends_operand(before))))
        return ROLE_PREFIX;
    if (IS(word, ":", "::", ";") || (IS(word, "*") && word->temporal))
        return ROLE_PLAIN;
    return IS(word, "||") ? ROLE_OR : IS(word, "&&") ? ROLE_AND : ROLE_OPERATOR;
}

static bool pads_its_contents(const struct word *bracket)
{
    return bracket->role == ROLE_BLOCK || bracket->role == ROLE_PATTERNS;
}

static bool is_spaced(const struct view *view)
{
    const struct word *word = view->word, *before = view->before;
    if (word->role == ROLE_CLOSE)
        return before != view->enclosing && pads_its_contents(view->enclosing);
    if (before == view->enclosing)
        return pads_its_contents(before);
    if (IS(before, "."))
        return before->role == ROLE_BINDING || word->role == ROLE_BINDING;
    if (word->role == ROLE_LIST)
        return IS(word, "[") && before->role != ROLE_PREFIX &&
               (word->temporal || !ends_operand(before));
    return !(before->role == ROLE_PREFIX || IS(before, "::") || word->role == ROLE_PATTERNS ||
             IS(word, ",", ";", ".", ":", "::") || is_window_unit(before, word));
}

static struct view view_at(const word_vec *words, size_t i, const struct word *enclosing)
{
    static const struct word nothing = {.role = ROLE_PREFIX};
    const struct word *word = &words->items[i];
    return (struct view){i > 1 ? word - 2 : &nothing,
                         i > 0 ? word - 1 : &nothing,
                         word,
                         i + 1 < words->count ? word + 1 : &nothing,
                         enclosing,
                         i + 3 < words->count && IS(word + 1, "(") && IS(word + 3, ":")};
}

static void measure(struct word *word, const struct word *before)
{
    bool has_line_end =
        word->kind == TOKEN_STRING && memchr(word->text.data, '\n', word->text.size);
    word->left = before->right + (word->commented ? LINE_COLUMNS + 1 : word->spaced);
    word->right = word->left + (has_line_end ? LINE_COLUMNS + 1 : utf8_count(word->text));
}

static void classify(word_vec *words)
{
    cleanup_vec VEC(size_t) open = {0};
    bool in_temporal_macro = false;
    size_t temporal_from = 0; /* how many brackets are open just inside the temporal block */
    for (size_t i = 0; i < words->count; i++) {
        struct word *word = &words->items[i];
        struct word *enclosing = open.count ? &words->items[open.items[open.count - 1]] : NULL;
        struct view view = view_at(words, i, enclosing);
        word->temporal = temporal_from > 0;
        word->role = word->kind == TOKEN_NAME     ? role_of_name(&view)
                     : word->kind == TOKEN_SYMBOL ? role_of_symbol(&view)
                                                  : ROLE_PLAIN;
        word->spaced = is_spaced(&view);
        measure(word, view.before);

        if (!enclosing && IS(view.before, "def", ";"))
            in_temporal_macro = IS(word, "temporal");
        if (word->role >= ROLE_BLOCK)
            vec_push(&open, i);
        if (word->role == ROLE_BLOCK && (in_temporal_macro || IS(view.before, "temporal")))
            temporal_from = open.count;
        if (word->role == ROLE_CLOSE && enclosing) {
            temporal_from = temporal_from == open.count ? 0 : temporal_from;
            word->partner = open.items[--open.count];
            enclosing->partner = i;
        }
    }
}

word_vec words_read(struct compiler *compiler, const struct policy_source *source)
{
    word_vec words = {0};
    struct lexer lexer = lexer_start(compiler, source);
    const char *end = source->text.data;
    struct token token;
    do {
        token = lexer_next(&lexer);
        struct span text = token.place.text, gap = {end, text.data - end};
        vec_push(&words, (struct word){token.kind, .text = text, .gap = gap,
                                       .commented = memchr(gap.data, '/', gap.size) != NULL,
                                       .partner = words.count});
        end = text.data + text.size;
    } while (token.kind != TOKEN_END);
    classify(&words);
    return words;
}
