#include "broker/authoring/learn/learn.h"

#include "broker/authoring/learn/draft.h"
#include "broker/config/file_policy.h"
#include "broker/config/spelling/spelling.h"
#include "broker/session/decision/ruling.h"
#include "policy-lang/format/format.h"

struct learner {
    struct lesson *lesson;
    const struct learn_filter *filter;
    struct draft draft;
    struct draft left_out;
    struct monitor *monitor; /* of the draft, while it is tried */
};

/* What the record of a request says of its verdict. */
struct verdict_note {
    bool refused; /* or it would have been */
    bool fault;
    bool granted; /* it is a configured server's command or URL, which needs no permit */
    const char *rule;
};

static struct verdict_note read_note(const struct past_event *entry)
{
    struct recollection recalled = ruling_recall(entry);
    struct value rules = recalled.rules;
    bool has_rule = rules.set.count && rules.set.items[0].type == VALUE_STRING;
    return (struct verdict_note){
        .refused = !entry->allowed || recalled.action.would_deny,
        .fault = recalled.action.fault,
        .granted = recalled.action.granted_by,
        .rule = has_rule ? arena_span(entry->arena, rules.set.items[0].string) : "",
    };
}

/* An action on a file needs no permit. */
static bool is_chosen(const struct learn_filter *filter, const struct past_event *entry)
{
    return !is_file_action(entry->event.action) &&
           (!filter->sessions.count || list_contains(&filter->sessions, entry->event.session)) &&
           (!filter->agents.count || list_contains(&filter->agents, entry->event.agent));
}

static bool wants_permit(const struct learner *learner, struct verdict_note note)
{
    return !note.fault && !note.granted && !(note.refused && learner->filter->allowed_only);
}

static void count(struct tally *tally, const struct past_event *entry)
{
    if (tally->count++ == 0)
        tally->first = entry->event.request;
}

static bool take_in(const struct past_event *entry, void *context, struct error *err)
{
    (void)err;
    struct learner *learner = context;
    if (!is_chosen(learner->filter, entry))
        return true;
    struct verdict_note note = read_note(entry);
    count(&learner->lesson->actions, entry);
    if (note.fault)
        count(&learner->lesson->faults, entry);
    if (wants_permit(learner, note))
        draft_add(&learner->draft, &entry->event, note.refused ? note.rule : NULL);
    else if (note.refused && !note.fault)
        draft_add(&learner->left_out, &entry->event, note.rule);
    return true;
}

/* No rule of a draft looks back, so the monitor needs no other events. */
static bool try_on(const struct past_event *entry, void *context, struct error *err)
{
    (void)err;
    struct learner *learner = context;
    if (!is_chosen(learner->filter, entry))
        return true;
    struct verdict_note note = read_note(entry);
    if (note.fault || note.granted)
        return true;
    struct policy_decision decision = monitor_decide(learner->monitor, &entry->event, entry->arena);
    if (!decision.allow && wants_permit(learner, note))
        count(&learner->lesson->missed, entry);
    if (decision.allow && note.refused &&
        draft_note_overlap(&learner->draft, &entry->event, &decision))
        count(&learner->lesson->let_in, entry);
    return true;
}

static bool write_policy(struct learner *learner, struct error *err)
{
    struct lesson *lesson = learner->lesson;
    size_t actions = lesson->actions.count;
    cleanup_buffer struct buffer text = {0};
    buffer_printf(
        &text,
        "// Drafted by `weir policy learn` from %zu action%s. Read it before you use it: it\n"
        "// permits what the agent did, and has none of your forbids, gates or budgets.\n",
        actions, actions == 1 ? "" : "s");
    if (lesson->missed.count)
        buffer_printf(&text, "// INCOMPLETE: there was no room for %zu of them.\n",
                      lesson->missed.count);
    draft_write(&learner->draft, &text);
    buffer_free(&lesson->policy);
    return policy_format(&(struct policy_source){"draft", buffer_span(&text)}, &lesson->policy,
                         err);
}

static bool try_policy(struct learner *learner, struct snapshot *snapshot, struct error *err)
{
    struct literal_check check = spelling_check(learner->draft.grammars);
    struct policy_source source = {"draft", buffer_span(&learner->lesson->policy)};
    struct policy *policy = policy_load(&source, 1, &check, err);
    if (!policy)
        return fail_within(err, "the draft does not load");
    learner->monitor = monitor_new(policy);
    bool tried = snapshot_walk_requests(snapshot, try_on, learner, err);
    monitor_free(learner->monitor);
    policy_free(policy);
    return tried;
}

bool learn(struct lesson *lesson, struct snapshot *snapshot, const struct learn_filter *filter,
           struct grammars *grammars, struct error *err)
{
    *lesson = (struct lesson){0};
    struct learner learner = {lesson, filter, {grammars}, {grammars}};
    learner.draft.left_out = filter->allowed_only ? &learner.left_out : NULL;
    /* It is written again with what the trial has found. */
    bool learnt = snapshot_walk_requests(snapshot, take_in, &learner, err) &&
                  write_policy(&learner, err) && try_policy(&learner, snapshot, err) &&
                  write_policy(&learner, err);
    VEC_EACH (rule, &learner.draft.rules) {
        lesson->rules += !draft_rule_is_spare(*rule);
        lesson->rules_for_review += !draft_rule_is_spare(*rule) && (*rule)->for_review;
    }
    draft_free(&learner.left_out);
    draft_free(&learner.draft);
    return learnt;
}
