#include "broker/network/secrets/secrets.h"

#include <sys/param.h>

#include "broker/history/encoding.h"
#include "broker/network/secrets/secret_command.h"
#include "common/clock.h"

enum {
    REPLACED_VALUES_KEPT = 3,
    /* A value is renewed when a fifth of its stated life is left, or this much. */
    EARLIEST_RENEWAL_SECONDS = 60,
    /* The agent can provoke a 401 at will. */
    SECONDS_BETWEEN_REJECTIONS = 10,
};

/* Times are in microseconds on CLOCK_BOOTTIME. */
struct secret {
    struct secrets *owner;
    const struct secret_rule *rule;
    const struct secret_source *source;
    struct credential values[1 + REPLACED_VALUES_KEPT]; /* the latest first */
    char *failure;                                      /* of the latest attempt to load, or NULL */

    struct command_place place;
    struct secret_command command;
    int64_t answered_at; /* when the latest run ended */
    int64_t reusable_until;
    int64_t deaf_until; /* to rejections */
};

static int64_t now(void)
{
    return clock_microseconds(CLOCK_BOOTTIME);
}

static size_t count_of(const struct secrets *secrets)
{
    return secrets->config->network.secrets.count;
}

static bool has(uint64_t set, size_t index)
{
    return set >> index & 1;
}

static void set_failure(struct secret *secret, const char *failure)
{
    free(secret->failure);
    secret->failure = failure ? copy_string(failure) : NULL;
}

/* Makes what `text` holds the latest value, or sets the failure. */
static void load(struct secret *secret, struct span text)
{
    const struct aws_defaults aws = {getenv("AWS_ACCESS_KEY_ID"), getenv("AWS_SESSION_TOKEN")};
    struct credential fresh, *values = secret->values;
    struct error err;
    bool parsed = credential_parse(&fresh, text, secret->rule->aws ? &aws : NULL, time(NULL), &err);
    set_failure(secret, parsed ? NULL : err.message);
    if (!parsed)
        return;
    size_t dropped = 0;
    while (dropped < REPLACED_VALUES_KEPT && !credential_equal(&fresh, &values[dropped]))
        dropped++;
    credential_free(&values[dropped]);
    memmove(values + 1, values, dropped * sizeof *values);
    values[0] = fresh;
}

static const char *variable_of(const struct secret *secret, struct error *err)
{
    const char *name = secret->source->where, *value = getenv(name);
    if (value && *value)
        return value;
    error_set(err, "the variable %s is %s in Weir's own environment", name,
              value ? "empty" : "not set");
    return NULL;
}

static void load_variable(struct secret *secret)
{
    struct error err;
    const char *value = variable_of(secret, &err);
    if (value)
        load(secret, span_of(value));
    else
        set_failure(secret, err.message);
}

static void load_file(struct secret *secret)
{
    cleanup_secret struct buffer text = {0};
    struct error err;
    if (source_read_file(secret->owner->view, secret->source->where, &text, &err))
        load(secret, buffer_span(&text));
    else
        set_failure(secret, err.message);
}

static int64_t microseconds_of_reuse(const struct secret *secret)
{
    int64_t most = secret->source->ttl * MICROSECONDS_PER_SECOND;
    if (!secret->values[0].expires)
        return most;
    int64_t left =
        secret->values[0].expires * MICROSECONDS_PER_SECOND - clock_microseconds(CLOCK_REALTIME);
    return MIN(most, left - MIN(left / 5, EARLIEST_RENEWAL_SECONDS * MICROSECONDS_PER_SECOND));
}

static void take_answer(struct secret *secret, struct span output, const char *failure)
{
    if (failure)
        set_failure(secret, failure);
    else
        load(secret, output);
    secret->answered_at = now();
    secret->reusable_until =
        secret->failure ? 0 : secret->answered_at + microseconds_of_reuse(secret);
}

static void on_command_end(void *context, struct span output, const char *failure)
{
    struct secret *secret = context;
    take_answer(secret, output, failure);
    secret->owner->on_loaded(secret->owner->context);
}

static bool check_source(struct secret *secret, struct error *err)
{
    const struct view *view = secret->owner->view;
    if (secret->source->origin == SECRET_FROM_FILE)
        return source_check_file(view, secret->source->where, err);
    if (secret->source->origin == SECRET_FROM_COMMAND)
        return source_check_command(view, secret->source, &secret->place, err);
    /* For a server's session, the session that started it has said so already. */
    if (!secret->owner->config->server && !variable_of(secret, err))
        report("requests that need the secret %s will fail: %s", secret->rule->name, err->message);
    return true;
}

bool secrets_open(struct secrets *secrets, struct error *err)
{
    const struct config *config = secrets->config;
    secrets->all = arena_new(secrets->view->arena, struct secret, count_of(secrets));
    for (size_t i = 0; i < count_of(secrets); i++) {
        struct secret *secret = &secrets->all[i];
        *secret = (struct secret){secrets, &config->network.secrets.items[i],
                                  &config->secret_sources[i], .command = {on_command_end, secret}};
        if (!check_source(secret, err))
            return fail_within(err, "cannot use the secret %s", secret->rule->name);
    }
    return true;
}

/* A command's complaints may quote the secret. The sandbox shares a stderr that is a file or a
 * pipe, but never holds the user's terminal. */
static void show_complaints(const struct secret *secret)
{
    struct span errors = buffer_span(&secret->command.errors);
    if (!secret->failure || errors.size == 0)
        return;
    if (isatty(STDERR_FILENO))
        report("the command for the secret %s failed, and said:\n%.*s", secret->rule->name,
               (int)errors.size - (errors.data[errors.size - 1] == '\n'), errors.data);
    else
        report("the command for the secret %s failed. Run it yourself to see why: what it said is "
               "shown only on a terminal",
               secret->rule->name);
}

void secrets_close(struct secrets *secrets)
{
    for (size_t i = 0; i < count_of(secrets); i++) {
        struct secret *secret = &secrets->all[i];
        show_complaints(secret);
        secret_command_free(&secret->command);
        for (size_t age = 0; age < COUNT_OF(secret->values); age++)
            credential_free(&secret->values[age]);
        free(secret->failure);
    }
}

struct secret_use secrets_use(const struct secrets *secrets, const struct net_request *request)
{
    struct secret_use use = {0};
    for (size_t i = 0; *request->scheme && !*request->fault && i < count_of(secrets); i++)
        use.listed |= (uint64_t)endpoints_match(secrets->all[i].rule->hosts, request->to) << i;
    const struct network_settings *network = &secrets->config->network;
    const struct mcp_server *server = server_named(network, request->server);
    if (string_equal(request->scheme, "https"))
        use.carried =
            use.listed & request->secrets & (server ? server->secrets : network->own_secrets);
    use.asked_at = use.carried ? now() : 0;
    return use;
}

struct value secrets_names(const struct secrets *secrets, const struct secret_use *use,
                           struct arena *arena)
{
    const char *names[MAX_SECRETS];
    size_t count = 0;
    for (size_t i = 0; i < count_of(secrets); i++) {
        if (has(use->carried, i))
            names[count++] = secrets->all[i].rule->name;
    }
    return count ? set_from_bytes(names, count, arena) : (struct value){0};
}

bool secrets_prepare(struct secrets *secrets, const struct secret_use *use)
{
    bool ready = true;
    for (size_t i = 0; i < count_of(secrets); i++) {
        struct secret *secret = &secrets->all[i];
        /* An answer that came while the request waited serves it, however short its life. */
        if (!has(use->carried, i) || secret->source->origin != SECRET_FROM_COMMAND ||
            secret->answered_at >= use->asked_at || now() < secret->reusable_until)
            continue;
        struct error err;
        if (secret->command.pid || secret_command_start(&secret->command, secret->source->where,
                                                        secret->place, secrets->base, &err))
            ready = false;
        else
            take_answer(secret, SPAN(""), err.message);
    }
    return ready;
}

static void refresh(struct secret *secret)
{
    if (secret->source->origin == SECRET_FROM_FILE)
        load_file(secret);
    else if (secret->source->origin == SECRET_FROM_ENV && !secret->values[0].value)
        load_variable(secret);
}

static void add_values(struct secret_values *values, const struct secret *secret, bool carried)
{
    for (size_t age = 0; age < COUNT_OF(secret->values) && secret->values[age].value; age++) {
        const struct credential *known = &secret->values[age];
        values->items[values->count++] =
            (struct secret_value){secret - secret->owner->all, age == 0 && carried, known->value,
                                  known->key_id, known->session};
    }
}

bool secrets_collect(struct secrets *secrets, struct secret_use *use, struct secret_values *values,
                     struct arena *arena, struct error *err)
{
    *values = (struct secret_values){0};
    if (!use->listed)
        return true;
    use->collected_at = now();
    values->items =
        arena_new(arena, struct secret_value,
                  (size_t)__builtin_popcountll(use->listed) * (1 + REPLACED_VALUES_KEPT));
    for (size_t i = 0; i < count_of(secrets); i++) {
        struct secret *secret = &secrets->all[i];
        if (!has(use->listed, i))
            continue;
        refresh(secret);
        if (has(use->carried, i) && secret->failure)
            return fail(err, "the secret %s is not available: %s", secret->rule->name,
                        secret->failure);
        add_values(values, secret, has(use->carried, i));
    }
    return true;
}

struct secret_values secrets_known(struct secrets *secrets, struct arena *arena)
{
    struct secret_values values = {
        arena_new(arena, struct secret_value, count_of(secrets) * (1 + REPLACED_VALUES_KEPT))};
    bool stale = now() >= secrets->files_known_until;
    if (stale)
        secrets->files_known_until = now() + MICROSECONDS_PER_SECOND;
    for (size_t i = 0; i < count_of(secrets); i++) {
        if (stale)
            refresh(&secrets->all[i]);
        add_values(&values, &secrets->all[i], false);
    }
    return values;
}

void secrets_rejected(struct secrets *secrets, const struct secret_use *use)
{
    for (size_t i = 0; i < count_of(secrets); i++) {
        struct secret *secret = &secrets->all[i];
        if (!has(use->carried, i) || secret->answered_at > use->collected_at ||
            now() < secret->deaf_until)
            continue;
        secret->reusable_until = 0;
        secret->deaf_until = now() + SECONDS_BETWEEN_REJECTIONS * MICROSECONDS_PER_SECOND;
    }
}
