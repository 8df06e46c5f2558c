#include "broker/hook/patch.h"

#include "common/text/text.h"

static struct span trim(struct span line)
{
    struct span kept = {line.data, 0};
    for (size_t size; line.size; line = span_after(line, size ?: 1)) {
        uint32_t c;
        if ((size = utf8_decode(line, &c)) && is_white_space(c))
            continue;
        kept.data = kept.size ? kept.data : line.data;
        kept.size = line.data + (size ?: 1) - kept.data;
    }
    return kept;
}

/* A line of context may pass for a header, which only adds a file to be judged. */
static const char *file_named_by(struct span line, struct arena *arena)
{
    static const char *const headers[] = {
        "*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "};
    if (!span_has(line, "*** "))
        return NULL;
    line = trim(line);
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        if (span_skip(&line, headers[i]))
            return arena_span(arena, line);
    }
    return NULL;
}

patch_parts patch_split(struct span patch, struct arena *arena)
{
    patch_parts parts = {0};
    vec_push(&parts, (struct patch_part){patch});
    for (struct span rest = patch, line; rest.size && parts.count <= MOST_PATCH_PARTS;) {
        span_cut(&rest, '\n', &line);
        const char *file = file_named_by(line, arena);
        struct patch_part *last = &parts.items[parts.count - 1];
        if (file && !last->file) {
            last->file = file;
        } else if (file) {
            last->text.size = line.data - last->text.data;
            vec_push(&parts, (struct patch_part){span_after(patch, line.data - patch.data), file});
        }
    }
    return parts;
}
