#include "policy-lang/cedar/like.h"

#include <sys/param.h>

/* Moves `*text` past the first `part` in it. memmem's time varies a hundredfold with the text, so
 * this tries each place itself, and is charged for what that really takes. */
static bool skip_past(struct evaluation *evaluation, struct span *text, struct span part)
{
    while (part.size && text->size >= part.size) {
        size_t starts = text->size - part.size + 1;
        const char *at = memchr(text->data, part.data[0], starts);
        size_t passed = at ? (size_t)(at - text->data) : starts;
        bool likely = at && at[part.size - 1] == part.data[part.size - 1];
        size_t read = passed + (likely ? BYTES_PER_STEP + part.size : 0);
        if (!evaluation_spend(evaluation, 1 + read / BYTES_PER_STEP) || !at)
            return false;
        bool found = likely && memcmp(at, part.data, part.size) == 0;
        *text = span_after(*text, passed + (found ? part.size : 1));
        if (found)
            return true;
    }
    return !part.size && evaluation_spend(evaluation, 1);
}

/* Taking the leftmost place for each inner part never loses a match, so nothing is tried twice. */
static bool glob_matches(struct evaluation *evaluation, struct spans glob, struct span text)
{
    struct span first = glob.items[0], last = glob.items[glob.count - 1];
    if (!evaluation_spend(evaluation, 1 + MIN(first.size + last.size, text.size) / BYTES_PER_STEP))
        return false;
    if (glob.count == 1)
        return span_equal(first, text);
    if (text.size < first.size + last.size)
        return false;
    const char *start = text.size ? text.data : "";
    struct span middle = {start + first.size, text.size - first.size - last.size};
    if (!span_equal(first, (struct span){start, first.size}) ||
        !span_equal(last, (struct span){middle.data + middle.size, last.size}))
        return false;
    for (size_t i = 1; i + 1 < glob.count; i++)
        if (!skip_past(evaluation, &middle, glob.items[i]))
            return false;
    return true;
}

bool value_like(struct evaluation *evaluation, const struct value *value, struct spans glob)
{
    bool set = value->type == VALUE_SET;
    const struct value *items = set ? value->set.items : value;
    for (size_t i = 0; i < (set ? value->set.count : 1) && !evaluation->fault; i++) {
        if (items[i].type != VALUE_STRING)
            evaluation_spend(evaluation, 1);
        else if (glob_matches(evaluation, glob, items[i].string))
            return true;
    }
    return false;
}
