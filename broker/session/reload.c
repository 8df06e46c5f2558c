#include "broker/session/reload.h"

#include <fcntl.h>

#include "broker/config/file_policy.h"
#include "broker/config/trust.h"
#include "broker/review/overlay.h"
#include "common/text/digest.h"

void reload_free(struct reload *reload)
{
    close_fd(&reload->following);
    buffer_free(&reload->difference);
    VEC_EACH (hash, &reload->to_be_accepted)
        free(*hash);
    free(reload->to_be_accepted.items);
}

static const struct input *same_file_in(const struct config *config, const struct input *wanted)
{
    VEC_EACH (input, &config->inputs) {
        if (input->source.location && string_equal(input->source.path, wanted->source.path) &&
            string_equal(input->source.location, wanted->source.location))
            return input;
    }
    return NULL;
}

static bool is_exposed(const struct reloader *reloader, const struct input *input)
{
    return input->source.location && view_can_alter(reloader->view, input->source.path);
}

/* A sandbox's guards are fixed when it is built. */
static bool check_guarded(const struct reloader *reloader, const struct config *fresh,
                          struct error *err)
{
    VEC_EACH (input, &fresh->inputs) {
        if (is_exposed(reloader, input) && !same_file_in(reloader->first, input))
            return fail(err,
                        "%s lies where the sandbox can write, and only the files that a session "
                        "starts with are read-only there. Put its text in one of those, keep it "
                        "outside the sandbox's reach, or stop the session and start a new one",
                        input->source.name);
    }
    return true;
}

/* A flag vouches for a file as it was when the flag was typed. Since then, another sandbox may have
 * written it, or this one while an editor was replacing it. */
static bool check_accepted(const struct reloader *reloader, struct revision *revision,
                           struct reload *reload, struct error *err)
{
    struct arena *arena = &revision->arena;
    cleanup_trust struct trust trust = {&reloader->first->found_in, arena};
    cleanup_buffer struct buffer names = {0}, options = {0};
    VEC_EACH (input, &revision->config.inputs) {
        if (input->origin == FOUND_IN_WORKSPACE || !is_exposed(reloader, input))
            continue;
        const struct input *in_force = same_file_in(reloader->config, input);
        const char *hash = digest_hex(arena, input->source.text, 2 * DIGEST_BYTES);
        if ((in_force && span_equal(in_force->source.text, input->source.text)) ||
            list_contains(&reload->accepted, hash))
            continue;
        if (in_force)
            vec_push(&trust.recorded, (struct trust_entry){in_force->source, ""});
        /* Settings may hold a password. */
        if (input->role != ROLE_SETTINGS)
            trust_add(&trust, &input->source);
        vec_push(&reload->to_be_accepted, copy_string(hash));
        buffer_printf(&names, "%s%s", names.size ? ", " : "", input->source.name);
        buffer_printf(&options, " --accept %s", hash);
    }
    if (!names.size)
        return true;
    trust_describe_difference(&trust, &reload->difference);
    return fail(err,
                "what has changed lies where a sandbox can write, so an agent may have written it: "
                "%s. If it is what you want, reload with%s",
                names.data, options.data);
}

/* Nothing is decided meanwhile, and only the first step can fail. Takes the revision then. */
static bool put_in_force(struct reloader *reloader, struct revision **revision, struct error *err)
{
    const struct config *rules = &(*revision)->config;
    struct decider *decider = reloader->commands->decider;
    struct session_facts facts = decider->facts;
    facts.policy_sources = rules->policy_sources;
    facts.policy_source_count = rules->policy_source_count;
    facts.policy = rules->policy;
    facts.respellings = &rules->respellings;
    const struct file_rules *watched = &reloader->view->plan.file_rules;
    bool runs_programs = watched->workspace;
    if ((runs_programs && !file_policy_check_watched(rules->policy, watched, err)) ||
        !decider_change_policy(decider, &facts, rules->policy, err))
        return false;
    revision_lend(*revision, reloader->config);
    commands_change_grammars(reloader->commands, rules->grammars);
    if (reloader->network)
        network_follow_policy(reloader->network);
    revision_free(reloader->revision);
    reloader->revision = take_pointer(revision);
    return true;
}

static bool put_in_force_for_all(struct reloader *reloader, struct revision **revision,
                                 int *following, struct error *err)
{
    if (!reloader->nursery->pid)
        return put_in_force(reloader, revision, err);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot pass the policy on to the MCP servers");
    cleanup_fd int ended = ends[0];
    cleanup_fd int busy = ends[1];
    cleanup_fd int packed = revision_pack(*revision, err);
    if (packed < 0 || !nursery_check_listening(reloader->nursery, err) ||
        !put_in_force(reloader, revision, err))
        return false;
    nursery_revise(reloader->nursery, take_fd(&packed), take_fd(&busy));
    *following = take_fd(&ended);
    return true;
}

static bool read_again(const struct reloader *reloader, struct revision *revision,
                       struct reload *reload, struct error *err)
{
    if (reloader->overlay && !overlay_step_outside(reloader->overlay, err))
        return false;
    bool loaded = config_load_again(&revision->config, reloader->config, &reload->difference,
                                    &revision->arena, err);
    if (reloader->overlay)
        overlay_step_back(reloader->overlay);
    return loaded;
}

bool session_reload(struct reloader *reloader, struct reload *reload, struct error *err)
{
    cleanup_revision struct revision *revision = allocate(sizeof *revision);
    if (!read_again(reloader, revision, reload, err) ||
        !revision_check_settings(revision, reloader->first, err) ||
        !check_guarded(reloader, &revision->config, err) ||
        !check_accepted(reloader, revision, reload, err))
        return false;
    reload->changed = revision_differs(revision, reloader->config);
    return !reload->changed || put_in_force_for_all(reloader, &revision, &reload->following, err);
}

static bool follow(struct reloader *reloader, struct channel *channel, struct error *err)
{
    cleanup_fd int packed = channel_take_fd(channel);
    cleanup_fd __attribute__((unused)) int busy = channel_take_fd(channel);
    cleanup_revision struct revision *revision =
        revision_unpack(packed, &reloader->config->flags, err);
    if (revision && put_in_force(reloader, &revision, err))
        return true;
    /* Before `busy` is closed, so that nothing is allowed once the reload has been answered. */
    reloader->commands->decider->fault = "its session could not take the reloaded policy";
    return false;
}

static void on_nursery(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct reloader *reloader = argument;
    struct channel *channel = &reloader->from_nursery.channel;
    struct error err;
    if (!channel_fill(channel, CHANNEL_NO_WAIT, &err)) {
        peer_close(&reloader->from_nursery);
        return;
    }
    for (struct message message; channel_next(channel, &message);) {
        if (follow(reloader, channel, &err))
            continue;
        report("the server %s is ended, since its session cannot take the reloaded policy: %s",
               reloader->config->server->name, err.message);
        kill(getpid(), NURSERY_KILLING_SIGNAL);
    }
}

bool reloader_start(struct reloader *reloader, struct event_base *base, struct error *err)
{
    if (!reloader->revisions)
        return true;
    reloader->from_nursery.channel = channel_over(reloader->revisions);
    return peer_watch(&reloader->from_nursery, base, on_nursery, reloader, err);
}

void reloader_free(struct reloader *reloader)
{
    if (reloader->from_nursery.readable)
        peer_close(&reloader->from_nursery);
    revision_free(take_pointer(&reloader->revision));
}
