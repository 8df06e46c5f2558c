#include "broker/network/permits.h"

#include "broker/authoring/rule_text.h"
#include "broker/session/decision/decider.h"

/* Plain HTTP mostly redirects to HTTPS, so its rule takes both. */
static void add_rule(struct buffer *out, const struct unpermitted *destination)
{
    const char *scheme = destination->scheme;
    rule_add_permit(out, *scheme ? HTTP_REQUEST : NET_CONNECT);
    buffer_add_string(out, " when { ");
    rule_add_test(out, "host", destination->to.host);
    if (!*scheme || destination->to.port != usual_port_of(scheme))
        buffer_printf(out, " && context.input.port == %d", destination->to.port);
    if (string_equal(scheme, "https"))
        buffer_add_string(out, " && context.input.scheme == \"https\"");
    if (destination->only_reads) {
        buffer_add_string(out, " && ");
        rule_add_reads(out);
    }
    buffer_add_string(out, " };");
}

static void note(struct permits *permits, struct unpermitted noted)
{
    for (size_t i = 0; i < permits->count; i++) {
        struct unpermitted *known = &permits->destinations[i];
        if (string_equal(known->scheme, noted.scheme) && endpoint_matches(known->to, noted.to)) {
            known->only_reads &= noted.only_reads;
            return;
        }
    }
    if (permits->count == MOST_PERMITS) {
        permits->more = true;
        return;
    }
    noted.scheme = arena_string(&permits->arena, noted.scheme);
    noted.to.host = arena_string(&permits->arena, noted.to.host);
    permits->destinations[permits->count++] = noted;
}

const char *permits_suggest(struct permits *permits, const struct net_request *request,
                            struct arena *arena)
{
    /* Even to fetch, git goes on with a POST. */
    bool is_git = starts_with(request->query, "service=git-");
    struct unpermitted destination = {request->scheme, request->to, request->read_only && !is_git};
    note(permits, destination);
    cleanup_buffer struct buffer rule = {0};
    add_rule(&rule, &destination);
    return arena_span(arena, buffer_span(&rule));
}

void permits_say_where(const struct config *config, struct buffer *out)
{
    const char *file = config->policy_sources[0].name;
    if (string_equal(file, BUILT_IN_POLICY))
        buffer_add_string(
            out, ".\nTo allow that, run `weir init`, and add to the policy that it writes:");
    else
        buffer_printf(out, ".\nTo allow that, add to %s:", file);
}

void permits_describe(const struct permits *permits, const struct config *config,
                      struct buffer *out)
{
    if (permits->count == 0)
        return;
    buffer_add_string(out, "no rule permits ");
    for (size_t i = 0; i < permits->count; i++) {
        cleanup_arena struct arena arena = {0};
        const struct unpermitted *destination = &permits->destinations[i];
        const char *scheme = destination->scheme;
        buffer_printf(out, "%s%s%s%s", i ? ", " : "", scheme, *scheme ? "://" : "",
                      endpoint_text(destination->to, *scheme ? usual_port_of(scheme) : 0, &arena));
    }
    if (permits->more)
        buffer_add_string(out, " and more, which `weir log` shows");

    permits_say_where(config, out);
    for (size_t i = 0; i < permits->count; i++) {
        buffer_add_string(out, "\n  ");
        add_rule(out, &permits->destinations[i]);
    }
}

void permits_free(struct permits *permits)
{
    arena_free(&permits->arena);
}
