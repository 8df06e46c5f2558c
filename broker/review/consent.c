#include "broker/review/consent.h"

#include "broker/question.h"
#include "broker/review/changes/entry.h"
#include "common/text/text.h"

bool consent_is_flagged(const struct consent *consent, const char *name)
{
    return list_contains(&consent->allowed, name);
}

bool consent_covers(const struct consent *consent, const char *path, size_t shortest)
{
    VEC_EACH (allowed, &consent->allowed) {
        if (strlen(*allowed) >= shortest && **allowed && path_is_within(path, *allowed))
            return true;
    }
    return false;
}

bool consent_obtain(const struct consent *consent, const char *name, const char *reason,
                    struct span shown)
{
    if (consent_is_flagged(consent, name))
        return true;
    if (!consent->may_ask)
        return false;
    cleanup_buffer struct buffer question = {0};
    text_add_printable(&question, shown, KEEP_NEWLINES);
    text_add_shell_word(&question, name);
    buffer_add_char(&question, ' ');
    text_add_printable(&question, span_of(reason), ESCAPE_NEWLINES);
    buffer_add_string(&question, ". Apply it?");
    return user_agrees(question.data);
}
