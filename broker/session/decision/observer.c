#include "broker/session/decision/observer.h"

#include "broker/history/encoding.h"
#include "broker/session/decision/refusal.h"
#include "common/order.h"
#include "common/text/text.h"

struct debt observer_debt_of(const struct observer *observer, int64_t command)
{
    const struct debtor *debtor =
        observer->debtors.count ? bsearch(&command, observer->debtors.items,
                                          observer->debtors.count, sizeof *debtor, order_ids_at)
                                : NULL;
    return debtor ? debtor->debt : observer->server_debt;
}

/* Nothing tells which call a server acts on, so after one that was overlooked, all that it does is
 * in doubt. That call was committed, by another session, before the server had it. */
static bool read_calls(struct observer *observer, struct history *history, struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database,
                    "SELECT seq, note FROM record WHERE seq > ? AND kind = 5 AND name = '" MCP_CALL
                    "' AND json_extract(body, '$.server') = ? ORDER BY seq");
    query_bind_int(&query, observer->calls_read);
    query_bind_text(&query, span_of(observer->server));
    while (!observer->server_debt.action && query_row(&query)) {
        if (note_is_overlooked(query_bytes(&query, 1)))
            observer->server_debt = (struct debt){query_int(&query, 0), true};
    }
    if (!query_done(&query, err))
        return false;
    /* What has been written since may yet be taken back, and its places go to others' records. */
    observer->calls_read = history->head_before_writing.seq;
    return true;
}

bool observer_trace(struct observer *observer, struct history *history, struct action *action,
                    struct error *err)
{
    /* An enforcing server has only the calls of the session that started it, which enforces. */
    if (observer->active && observer->server && !observer->server_debt.action &&
        !read_calls(observer, history, err))
        return false;
    action->owed_to = observer_debt_of(observer, action->parent);
    return true;
}

static bool asks_who_sends(const struct policy *policy, const struct policy_rule *permit)
{
    static const char *const fields[] = {"caller", "ancestors", "ancestor_effects"};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (policy_rule_reads_input(policy, permit, HTTP_REQUEST, fields[i]))
            return true;
    }
    return false;
}

/* Whether it fetches, without a secret, what the policy lets any program fetch. */
static bool is_harmless(const struct policy *policy, const struct action *action,
                        const struct policy_decision *decision)
{
    if (action->reach != REACH_READS || action->owed_to.offline || action->granted_by ||
        action->secrets.type != VALUE_ABSENT)
        return false;
    for (size_t i = 0; i < decision->rule_count; i++) {
        if (!asks_who_sends(policy, decision->rules[i]))
            return true;
    }
    return false;
}

void observer_amend(struct observer *observer, const struct policy *policy, struct action *action,
                    struct ruling *ruling, struct arena *arena)
{
    const struct policy_decision *decision = &ruling->decision;
    if (action->reach == REACH_INSIDE) {
        action->would_deny = observer->active && !decision->allow && !action->fault &&
                             !decision->unfinished && !action->continues;
        /* A server may hold credentials that Weir knows nothing of. */
        action->offline = action->would_deny && (!ruling->unforeseen || observer->server);
    } else if (decision->allow && action->owed_to.action &&
               !is_harmless(policy, action, decision)) {
        observer->held_back++;
        *ruling = (struct ruling){
            {.permitted = true,
             .reason = arena_printf(arena,
                                    "it follows from action %lld, which the policy refuses and "
                                    "only --observe let through",
                                    (long long)action->owed_to.action)}};
    }
}

void observer_note_allowed(struct observer *observer, const struct action *action)
{
    observer->overlooked += action->would_deny;
    struct debt debt = action->owed_to;
    if (action->would_deny && !debt.offline)
        debt = (struct debt){action->id, action->offline};
    if (debt.action && string_equal(action->name, SHELL_EXEC))
        vec_push(&observer->debtors, (struct debtor){action->id, debt});
}

void observer_report(const struct observer *observer, const char *history)
{
    size_t count = observer->overlooked, held = observer->held_back;
    if (!observer->active || (observer->server && !count && !held))
        return;
    cleanup_buffer struct buffer text = {0};
    buffer_add_string(&text, "observed");
    if (observer->server)
        buffer_printf(&text, " the server %s", observer->server);
    buffer_printf(&text, ": %zu action%s would have been refused", count, count == 1 ? "" : "s");
    if (held)
        buffer_printf(&text, ", and %zu request%s kept in as a result", held,
                      held == 1 ? " was" : "s were");
    if (count || held) {
        buffer_add_string(&text, history ? ".\nWith --history " : ".\n");
        if (history)
            text_add_shell_word(&text, history);
        buffer_printf(&text, "%s`weir log` shows which, and `weir policy learn` drafts a policy",
                      history ? ", " : "");
    }
    report("%s", text.data);
}

void observer_free(struct observer *observer)
{
    free(observer->debtors.items);
}
