/* A prune's record may be forged. A list of kept records that parses has only one spelling, but for
 * leading zeroes. */
#include "broker/history/remnant.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_note(struct span note)
{
    cleanup_vec kept_records kept = {0};
    cleanup_buffer struct buffer again = {0};
    if (!remnant_parse_note(note, &kept))
        return;
    for (size_t i = 1; i < kept.count; i++)
        if (kept.items[i].seq <= kept.items[i - 1].seq)
            abort();
    remnant_add_note(&again, &kept);
    if (again.size == note.size && !span_equal(buffer_span(&again), note))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    const struct span text = {(const char *)data, size};
    check_note(text);
    check_note(span_of(arena_printf(&arena, "[[7,\"%032d\"]%s]", 0, arena_span(&arena, text))));
    struct pruned pruned;
    const struct record record = {.seq = 100, .clock = 1000, .link = 50, .body = text};
    if (pruned_parse(&record, &pruned, &arena) && pruned.event_seq > pruned.through.seq)
        abort();
    return 0;
}
