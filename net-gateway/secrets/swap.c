/* Finding and swapping are one walk over the request, so they cannot disagree on a place. */
#include "net-gateway/secrets/swap.h"

#include "net-gateway/http/target.h"
#include "net-gateway/secrets/basic.h"
#include "net-gateway/secrets/query.h"
#include "net-gateway/secrets/sigv4.h"

enum {
    MOST_SWAPS = 2 * MAX_SECRETS, /* a secret may be far longer than its placeholder */
    MOST_BASIC_LEAD = 96,
};

struct walk {
    const struct secret_rule *rules;
    uint64_t wanted;
    const struct secret_value *values[MAX_SECRETS]; /* by rule; none while finding */
    struct scrubber *scrubber;                      /* NULL while finding */
    struct arena *arena;

    uint64_t found;
    size_t swaps;
    struct sigv4_claim claim;
    size_t signer; /* the rule, if there is a claim */
};

static uint64_t only(size_t index)
{
    return UINT64_C(1) << index;
}

/* Removes a member from a set that is not empty. */
static size_t take_first(uint64_t *set)
{
    size_t index = __builtin_ctzll(*set);
    *set &= *set - 1;
    return index;
}

/* Notes a use of a secret, and returns what to write for it. */
static const char *use(struct walk *walk, size_t index)
{
    walk->found |= only(index);
    return ++walk->swaps <= MOST_SWAPS && walk->values[index] ? walk->values[index]->value : "";
}

/* The size of the longest placeholder of `set` that starts `text`, or 0. */
static size_t placeholder_at(const struct walk *walk, uint64_t set, const char *text, size_t *index)
{
    size_t longest = 0;
    while (set) {
        size_t i = take_first(&set);
        const char *placeholder = walk->rules[i].placeholder;
        if (*text == *placeholder && starts_with(text, placeholder) &&
            strlen(placeholder) > longest) {
            longest = strlen(placeholder);
            *index = i;
        }
    }
    return longest;
}

/* Appends `text`, which a NUL must follow, with the secrets of `set` swapped in. Returns where the
 * first is, or -1 if there is none, and then appends nothing. */
static ssize_t swap_text(struct walk *walk, uint64_t set, struct span text, struct buffer *out)
{
    ssize_t first = -1;
    size_t copied = 0;
    for (size_t at = 0; at < text.size;) {
        size_t index = 0, size = placeholder_at(walk, set, text.data + at, &index);
        if (size == 0) {
            at++;
            continue;
        }
        first = first < 0 ? (ssize_t)at : first;
        buffer_add(out, text.data + copied, at - copied);
        buffer_add_string(out, use(walk, index));
        copied = at += size;
    }
    if (first >= 0)
        buffer_add(out, text.data + copied, text.size - copied);
    return first;
}

static bool swap_basic(struct walk *walk, uint64_t set, const char *value, struct buffer *out)
{
    cleanup_buffer struct buffer plain = {0}, swapped = {0};
    const char *encoded = basic_decode(value, &plain);
    ssize_t first = encoded ? swap_text(walk, set, buffer_span(&plain), &swapped) : -1;
    if (first < 0)
        return false;
    buffer_add(out, value, encoded - value);
    /* A long start of the agent's choosing would let it make the search for this spelling slow. */
    size_t start = out->size + (first > MOST_BASIC_LEAD ? first / 3 * 4 : 0);
    base64_add(out, buffer_span(&swapped));
    if (walk->scrubber)
        scrubber_add(walk->scrubber, (struct span){out->data + start, out->size - start});
    return true;
}

/* The header's value with secrets in it. */
static const char *swap_header(struct walk *walk, const struct header *header)
{
    bool authorization = header_is(header, "Authorization");
    if (authorization && walk->claim.region)
        return header->value;
    uint64_t set = 0;
    for (uint64_t left = walk->wanted; left;) {
        size_t i = take_first(&left);
        if (!walk->rules[i].aws && (authorization || header_is(header, walk->rules[i].header)))
            set |= only(i);
    }
    cleanup_buffer struct buffer out = {0};
    bool swapped = set && ((authorization && swap_basic(walk, set, header->value, &out)) ||
                           swap_text(walk, set, span_of(header->value), &out) >= 0);
    return swapped && walk->scrubber ? arena_span(walk->arena, buffer_span(&out)) : header->value;
}

static bool decodes_to(struct span encoded, const char *text)
{
    size_t size = strlen(text);
    if (size == 0 || encoded.size < size || encoded.size > 3 * size)
        return false;
    cleanup_buffer struct buffer decoded = {0};
    percent_decode(&decoded, encoded);
    return span_is(buffer_span(&decoded), text);
}

/* The target with secrets in it. */
static const char *swap_query(struct walk *walk, const char *target)
{
    cleanup_buffer struct buffer out = {0};
    const char *copied = target;
    struct parameter parameter;
    for (const char *rest = strchrnul(target, '?'); parameter_next(&rest, &parameter);) {
        for (uint64_t left = walk->wanted; left;) {
            size_t i = take_first(&left);
            const struct secret_rule *rule = &walk->rules[i];
            if (rule->aws || !decodes_to(parameter.name, rule->query) ||
                !decodes_to(parameter.value, rule->placeholder))
                continue;
            buffer_add(&out, copied, parameter.value.data - copied);
            percent_encode(&out, span_of(use(walk, i)), "");
            copied = rest;
            break;
        }
    }
    if (copied == target || !walk->scrubber)
        return target;
    return arena_printf(walk->arena, "%s%s", buffer_string(&out), copied);
}

/* Reads the client's signature, which must come before any secret is in the request. */
static bool find_signature(struct walk *walk, const struct request *request, struct error *err)
{
    for (uint64_t left = walk->wanted; left && !walk->claim.region;) {
        walk->signer = take_first(&left);
        const struct secret_rule *rule = &walk->rules[walk->signer];
        if (rule->aws && !sigv4_read(request, rule->placeholder, &walk->claim, walk->arena, err))
            return false;
    }
    if (walk->claim.region)
        walk->found |= only(walk->signer);
    return true;
}

static bool check_swaps(const struct walk *walk, struct error *err)
{
    return walk->swaps <= MOST_SWAPS ||
           fail_http(err, 400, "the request has more than %d placeholders for secrets; send fewer",
                     MOST_SWAPS);
}

bool swap_find(const struct request *request, struct endpoint to,
               const struct network_settings *network, struct secret_needs *needs,
               struct arena *arena, struct error *err)
{
    *needs = (struct secret_needs){0};
    uint64_t listed = 0;
    for (size_t i = 0; i < network->secrets.count; i++)
        listed |= endpoints_match(network->secrets.items[i].hosts, to) ? only(i) : 0;
    if (!listed)
        return true;

    struct walk walk = {network->secrets.items, listed, .arena = arena};
    if (!find_signature(&walk, request, err))
        return false;
    VEC_EACH (header, &request->headers)
        swap_header(&walk, header);
    swap_query(&walk, request->target);
    if (!check_swaps(&walk, err))
        return false;
    *needs = (struct secret_needs){walk.found, walk.claim.needs_body};
    return true;
}

static bool take_values(struct walk *walk, struct secret_values values, struct error *err)
{
    VEC_EACH (value, &values) {
        if (value->current && value->index < MAX_SECRETS)
            walk->values[value->index] = value;
    }
    for (uint64_t left = walk->wanted; left;) {
        size_t i = take_first(&left);
        if (!walk->values[i])
            return fail_http(err, 502, "the secret %s has no value; check its source",
                             walk->rules[i].name);
    }
    return true;
}

bool swap_apply(struct request *request, const struct network_settings *network,
                struct secret_needs needs, struct secret_values values, struct span body,
                time_t now, struct scrubber *scrubber, struct arena *arena, struct error *err)
{
    if (!needs.secrets)
        return true;
    struct walk walk = {network->secrets.items, needs.secrets, .scrubber = scrubber,
                        .arena = arena};
    if (!take_values(&walk, values, err) || !find_signature(&walk, request, err))
        return false;
    if (walk.claim.needs_body && !needs.whole_body)
        return fail_http(err, 400,
                         "cannot sign for AWS without X-Amz-Content-SHA256; do not name it in "
                         "Connection");
    VEC_EACH (header, &request->headers)
        header->value = swap_header(&walk, header);
    request->target = swap_query(&walk, request->target);
    if (walk.claim.region)
        sigv4_sign(request, &walk.claim, walk.values[walk.signer], body, now, scrubber, arena);
    return check_swaps(&walk, err);
}
