#include "broker/network/describe.h"

#include "broker/command/credentials.h"
#include "broker/history/encoding.h"
#include "common/text/text.h"
#include "common/text/tokens.h"
#include "mcp-proxy/json/strings.h"
#include "net-gateway/http/target.h"

struct gateway_setup describe_setup(const struct config *config)
{
    return (struct gateway_setup){
        .network = config->network,
        .rules_read_detected = policy_reads_input(config->policy, HTTP_REQUEST, "detected"),
        .rules_read_body_bytes = policy_reads_input(config->policy, HTTP_REQUEST, "body_bytes"),
        .rules_read_results = policy_reads_output(config->policy, MCP_CALL),
        .rules_ask = policy_asks(config->policy),
    };
}

bool request_is_sane(const struct net_request *request)
{
    static const char *const schemes[] = {"", "http", "https", NULL};
    if (!string_is_among(request->scheme, schemes))
        return false;
    if (*request->fault)
        return true;
    bool reads = *request->scheme &&
                 (string_equal(request->method, "GET") || string_equal(request->method, "HEAD"));
    return endpoint_is_normal(request->to) && (reads || !request->read_only);
}

typedef const char *redactor_of_part(struct arena *arena, const struct token_key *key,
                                     const char *part);

/* Part by part, so that something which looks like a credential cannot take what follows it out of
 * the rules' sight. */
static const char *redact_parts(struct arena *arena, const struct token_key *key, const char *text,
                                const char *separator, redactor_of_part *redact)
{
    cleanup_buffer struct buffer out = {0};
    size_t copied = 0;
    char *parts = arena_string(arena, text);
    for (char *rest = parts, *part; (part = strsep(&rest, separator));) {
        const char *shown = redact(arena, key, part);
        if (shown == part)
            continue;
        buffer_add(&out, text + copied, part - parts - copied);
        buffer_add_string(&out, shown);
        copied = part - parts + strlen(part);
    }
    return copied ? arena_printf(arena, "%s%s", out.data, text + copied) : text;
}

static const char *redact_path(struct arena *arena, const struct token_key *key, const char *path)
{
    struct span secret = {0};
    for (const char *slash = path; !secret.size && (slash = strchr(slash, '/'));)
        secret = webhook_secret(++slash);
    return redact_parts(arena, key, redact_value(arena, key, path, secret), "/", redact_text);
}

/* Returns whether it holds a credential. If so, appends it with only that replaced, and encoded
 * much as `written` is, so that rules still find the rest. */
static bool add_redacted_value(struct buffer *out, const struct token_key *key, const char *written,
                               struct span decoded, struct arena *arena)
{
    cleanup_buffer struct buffer shown = {0};
    bool found = false;
    for (const char *piece = decoded.data; piece < decoded.data + decoded.size;
         piece += strlen(piece) + 1) {
        const char *redacted = redact_text(arena, key, piece);
        found |= redacted != piece;
        buffer_add(&shown, redacted, strlen(redacted) + 1);
    }
    if (!found)
        return false;
    buffer_resize(&shown, shown.size - (decoded.data[decoded.size - 1] != '\0'));

    cleanup_buffer struct buffer spared = {0};
    buffer_add_string(&spared, "<:>");
    for (const char *c = written; *c; c++) {
        if (*c != '%' && !strchr(spared.data, *c))
            buffer_add_char(&spared, *c);
    }
    percent_encode(out, buffer_span(&shown), spared.data);
    return true;
}

/* In a query, a value that starts like a path or a variable is neither. */
static bool is_credential_in_query(struct span name, struct span value)
{
    enum secret_kind kind = secret_kind_named(name, true);
    if (kind == WHOLE_SECRET)
        return may_be_credential(value) || value.size > strlen("false");
    return kind == SECRET_IF_RANDOM && looks_random(value);
}

static const char *redact_parameter(struct arena *arena, const struct token_key *key,
                                    const char *parameter)
{
    const char *equals = strchr(parameter, '='), *value = equals ? equals + 1 : parameter;
    cleanup_buffer struct buffer name = {0};
    cleanup_buffer struct buffer decoded = {0};
    percent_decode(&name, (struct span){parameter, equals ? (size_t)(equals - parameter) : 0});
    percent_decode(&decoded, span_of(value));
    bool named = is_credential_in_query(buffer_span(&name), buffer_span(&decoded));

    cleanup_buffer struct buffer shown = {0};
    if (named)
        redact_add_token(&shown, key, buffer_span(&decoded));
    else if (!add_redacted_value(&shown, key, value, buffer_span(&decoded), arena))
        return redact_text(arena, key, parameter);
    const char *start = arena_span(arena, (struct span){parameter, value - parameter});
    return arena_printf(arena, "%s%s", redact_text(arena, key, start), shown.data);
}

static const char *redact_query(struct arena *arena, const struct token_key *key, const char *query)
{
    return *query ? redact_parts(arena, key, query, "&", redact_parameter) : query;
}

static struct value detected_set(unsigned detected, struct arena *arena)
{
    const char *names[sizeof detected * 8];
    size_t count = 0;
    for (size_t bit = 0; detection_names[bit]; bit++) {
        if (detected & 1U << bit)
            names[count++] = detection_names[bit];
    }
    return set_from_bytes(names, count, arena);
}

static struct value refs_of(const struct net_request *request, const struct token_key *key,
                            struct arena *arena)
{
    const char **refs = arena_new(arena, const char *, request->refs.count);
    for (size_t i = 0; i < request->refs.count; i++)
        refs[i] = redact_name(arena, key, request->refs.items[i]);
    return set_from_bytes(refs, request->refs.count, arena);
}

void describe_request(struct action *action, const struct net_request *request,
                      struct lineages *lineages)
{
    struct arena *arena = &action->arena;
    const struct token_key *key = &lineages->decider->history.token_key;
    const char *host = request->to.host, *method = request->method;
    if (*request->fault) {
        action->fault = redact_text(arena, key, request->fault);
        host = redact_text(arena, key, host);
        method = redact_text(arena, key, method);
    } else if ((host = redact_parts(arena, key, host, ".", redact_text)) != request->to.host) {
        action->fault = "its host's name holds a credential, which a lookup would give away";
    }
    struct lineage lineage = lineage_adopt(lineages, action, request->parent, request->effect);
    const struct value absent = {0};
    const struct field fields[] = {
        LINEAGE_FIELDS(lineage, false),
        FIELD("effect", value_from_bytes(request->effect, arena)),
        FIELD("host", value_from_bytes(host, arena)),
        FIELD("port", value_long(request->to.port)),

        FIELD("body_bytes",
              request->body_bytes == UNKNOWN_LENGTH ? absent : value_long(request->body_bytes)),
        FIELD("detected", detected_set(request->detected, arena)),
        FIELD("method", value_from_bytes(method, arena)),
        FIELD("path", value_from_bytes(redact_path(arena, key, request->path), arena)),
        FIELD("query", value_from_bytes(redact_query(arena, key, request->query), arena)),
        FIELD("refs", request->refs_unknown ? absent : refs_of(request, key, arena)),
        FIELD("scheme", value_from_bytes(request->scheme, arena)),
    };
    enum {
        FIELDS_OF_A_TUNNEL = 9
    };
    action->name = *request->scheme ? HTTP_REQUEST : NET_CONNECT;
    action->reach = request->read_only ? REACH_READS : REACH_OUTSIDE;
    action->input =
        record_from_fields(fields, *request->scheme ? COUNT_OF(fields) : FIELDS_OF_A_TUNNEL, arena);
}

/* A credential could not be found in other bytes, so a token only tells those apart. */
struct value describe_body(struct span body, const struct censor *censor)
{
    if (span_is_utf8(body) && !memchr(body.data, 0, body.size))
        return censor_value(censor, arena_span(censor->arena, body));
    cleanup_buffer struct buffer token = {0};
    redact_add_token(&token, censor->key, body);
    const char *hash = token.data + strcspn(token.data, ":");
    return value_string(span_of(arena_printf(censor->arena, "<binary%s", hash)));
}

struct value describe_outcome(struct action *action, const struct net_outcome *outcome)
{
    const struct value absent = {0};
    if (outcome->outcome != OUTCOME_EXITED)
        return absent;
    bool has_status = string_equal(action->name, HTTP_REQUEST);
    return RECORD_OF(&action->arena, FIELD("bytes_received", value_long(outcome->bytes_received)),
                     FIELD("bytes_sent", value_long(outcome->bytes_sent)),
                     FIELD("ok", value_bool(outcome->ok)),
                     FIELD("status", has_status ? value_long(outcome->status) : absent));
}
