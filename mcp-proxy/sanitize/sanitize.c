#include "mcp-proxy/sanitize/pass.h"

/* A change can alter how its neighbours are read, so passes go on until one finds nothing. */
enum {
    CAREFUL_PASSES = 4
};

void pass_mark(struct pass *pass, const char *at, enum mark mark)
{
    if (!pass->marks)
        pass->marks = allocate(pass->text.size + 1);
    uint8_t *kept = &pass->marks[at - pass->text.data];
    if (mark > *kept)
        *kept = mark;
}

/* For a text that is built to defeat the careful passes. It leaves them nothing to find. */
static void mark_everything(struct pass *pass)
{
    for (const char *at = pass->text.data; at + 1 < span_end(pass->text); at++) {
        if (at[0] == '!' && at[1] == '[')
            pass_mark(pass, at, MARK_IMAGE);
        if (at[0] == '<' && is_letter(at[1]))
            pass_mark(pass, at, MARK_TAG);
    }
}

static void rewrite(const struct pass *pass, struct buffer *out)
{
    static const struct {
        size_t replaces;
        const char *text;
    } changes[] = {
        [MARK_URL] = {0, "[:]"},
        [MARK_COLON] = {1, "[:]"},
        [MARK_TAG_END] = {1, "]"},
        [MARK_TAG] = {1, "[not loaded: "},
        [MARK_IMAGE] = {2, "[image not loaded: "},
    };
    size_t done = 0;
    for (size_t at = 0; at < pass->text.size; at++) {
        if (!pass->marks[at] || at < done)
            continue;
        buffer_add(out, pass->text.data + done, at - done);
        if (out->size && out->data[out->size - 1] == '!')
            buffer_add_char(out, ' '); /* or this would make another image */
        buffer_add_string(out, changes[pass->marks[at]].text);
        done = at + changes[pass->marks[at]].replaces;
    }
    buffer_add(out, pass->text.data + done, pass->text.size - done);
}

/* Replaces `*latest` if the text needs a change. */
static bool run_pass(struct span text, struct endpoints allowed, bool careful,
                     struct buffer *latest)
{
    struct pass pass = {text, allowed};
    mark_images(&pass);
    if (!mark_tags(&pass) || (pass.marks && !careful))
        mark_everything(&pass);
    if (!pass.marks)
        return false;
    struct buffer next = {0};
    rewrite(&pass, &next);
    free(pass.marks);
    buffer_free(latest);
    *latest = next;
    return true;
}

bool sanitize(struct span text, struct endpoints allowed, struct buffer *out)
{
    cleanup_buffer struct buffer latest = {0};
    int passes = 0;
    while (text.size && run_pass(text, allowed, passes < CAREFUL_PASSES, &latest)) {
        text = buffer_span(&latest);
        passes++;
    }
    if (passes)
        buffer_add(out, latest.data, latest.size);
    return passes;
}

bool sanitize_allows(struct span url, struct endpoints allowed)
{
    return !url.size || !url_loads(&(struct pass){url, allowed}, url, URL_WHOLE);
}
