#include "broker/approval/standing.h"

#include "broker/history/encoding.h"
#include "common/clock.h"
#include "common/text/text.h"

bool prompt_shows(const struct prompt *prompt, const struct plea *plea)
{
    if (*plea->policy && !string_equal(plea->policy, prompt->policy))
        return false;
    VEC_EACH (id, &plea->rules.set) {
        if (!value_set_contains(&prompt->rules, id))
            return false;
    }
    return true;
}

static int64_t quiet_until(const struct prompt *prompt)
{
    return prompt->answered ? prompt->until
                            : prompt->deadline + (int64_t)QUIET_SECONDS * MICROSECONDS_PER_SECOND;
}

bool prompt_may_stand(const struct prompt *prompt, int64_t now)
{
    return now < quiet_until(prompt) && !(prompt->allows && prompt->closed);
}

static enum stand for_waiter(const struct prompt *prompt, const struct plea *plea, int64_t now)
{
    if (!prompt->answered)
        return now < prompt->deadline ? STAND_OPEN : STAND_UNANSWERED;
    if (!prompt->allows)
        return STAND_REFUSED;
    if (prompt->closed && !prompt->is_grant)
        return STAND_USED;
    if (prompt->closed || now >= prompt->until)
        return STAND_LAPSED;
    return prompt_shows(prompt, plea) ? STAND_ALLOWED : STAND_OUTGROWN;
}

/* A prompt that ran out while nobody waited was not offered, so it silences nothing. */
static enum stand for_newcomer(const struct prompt *prompt, const struct plea *plea, int64_t now)
{
    enum stand stand = for_waiter(prompt, plea, now);
    bool is_no = stand == STAND_REFUSED || (stand == STAND_UNANSWERED && prompt->closed);
    bool holds = is_no ? now < quiet_until(prompt) : stand == STAND_OPEN || stand == STAND_ALLOWED;
    return holds ? stand : STAND_UNASKED;
}

/* Sets the first of them that showed the plea's rules. Its id stays 0 if none did. */
static bool first_showing(struct history *history, record_ids *ids, const struct plea *plea,
                          struct prompt *prompt, struct arena *arena, struct error *err)
{
    VEC_EACH (id, ids) {
        if (!prompt_read(history, *id, prompt, arena, err))
            return false;
        if (prompt_shows(prompt, plea))
            return true;
    }
    *prompt = (struct prompt){0};
    return true;
}

bool standing_find(struct history *history, const struct plea *plea, int64_t now,
                   struct standing *standing, struct arena *arena, struct error *err)
{
    cleanup_vec record_ids prompts = {0}, grants = {0};
    struct prompt *own = &standing->prompt, grant;
    bool found = plea->prompt ? prompt_read(history, plea->prompt, own, arena, err)
                              : prompts_find(history, plea->key, &prompts, err) &&
                                    first_showing(history, &prompts, plea, own, arena, err);
    if (!found)
        return false;
    standing->stand = !own->id       ? STAND_UNASKED
                      : plea->prompt ? for_waiter(own, plea, now)
                                     : for_newcomer(own, plea, now);
    /* What was said of this very request comes before any grant. */
    if (standing->stand == STAND_ALLOWED || standing->stand == STAND_REFUSED)
        return true;
    if (!prompts_find_grants(history, plea->key, plea->wide_key, now, &grants, err) ||
        !first_showing(history, &grants, plea, &grant, arena, err))
        return false;
    if (grant.id)
        *standing = (struct standing){STAND_ALLOWED, grant};
    return true;
}

const char *standing_reason(const struct standing *standing, int64_t now, struct arena *arena)
{
    static const char *const reasons[] = {
        [STAND_REFUSED] = "a person refused to approve it",
        [STAND_UNANSWERED] = "it needs approval, and nobody answered by the deadline",
        [STAND_USED] = "it was approved once, and an identical request has used that",
        [STAND_LAPSED] = "its approval ran out or was revoked before it could be used",
        [STAND_OUTGROWN] = "it was approved, but by then another rule needed approval; ask again",
    };
    cleanup_buffer struct buffer text = {0};
    buffer_add_string(&text, reasons[standing->stand]);
    const char *given = string_field(standing->prompt.answer, "reason", arena);
    if (*given)
        buffer_printf(&text, ": %s", given);
    int64_t quiet = quiet_until(&standing->prompt) - now;
    if ((standing->stand == STAND_REFUSED || standing->stand == STAND_UNANSWERED) && quiet > 0) {
        buffer_add_string(&text, " (nobody is asked again for ");
        text_add_duration(&text, seconds_rounded_up(quiet));
        buffer_add_char(&text, ')');
    }
    return arena_span(arena, buffer_span(&text));
}
