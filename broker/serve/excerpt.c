#include "broker/serve/excerpt.h"

#include <sys/param.h>

#include "broker/network/secrets/known_secrets.h"
#include "common/text/text.h"

void excerpt_add(struct excerpt *excerpt, struct span bytes)
{
    size_t kept = excerpt->room + EXCERPT_MARGIN;
    size_t for_head = MIN(bytes.size, kept - excerpt->head.size);
    buffer_add(&excerpt->head, bytes.data, for_head);
    queue_add(&excerpt->tail, span_after(bytes, for_head));
    if (queue_size(&excerpt->tail) > kept)
        queue_drop(&excerpt->tail, queue_size(&excerpt->tail) - kept);
    excerpt->size += bytes.size;
}

void excerpt_show(struct excerpt *excerpt, size_t room, const struct config *config,
                  struct buffer *out)
{
    /* If bytes are missing between the two, the margins keep that place from being shown. */
    struct span tail = queue_span(&excerpt->tail);
    buffer_add(&excerpt->head, tail.data, tail.size);
    scrub_readable_secrets(config, &excerpt->head);
    struct span kept = buffer_span(&excerpt->head);
    if (excerpt->size <= room) {
        buffer_add(out, kept.data, kept.size);
        return;
    }
    size_t head_end = utf8_prefix(kept, room / 2).size;
    tail = span_after(kept, utf8_prefix(kept, kept.size - room / 2).size);
    buffer_add(out, kept.data, head_end);
    buffer_printf(out,
                  "\n[weir: %llu bytes are left out here. To see them, send the output to a file "
                  "and read that in parts]\n",
                  (unsigned long long)(excerpt->size - head_end - tail.size));
    buffer_add(out, tail.data, tail.size);
}

void excerpt_free(struct excerpt *excerpt)
{
    buffer_free(&excerpt->head);
    queue_clear(&excerpt->tail);
}
