#include "broker/network/secrets/known_secrets.h"

#include <time.h>

#include "broker/network/secrets/secret_text.h"
#include "common/file.h"
#include "net-gateway/secrets/scrub.h"

/* A source that is missing here has no value to give away. */
static bool read_secret(struct credential *credential, const struct secret_rule *rule,
                        const struct secret_source *source)
{
    const struct aws_defaults aws = {getenv("AWS_ACCESS_KEY_ID"), getenv("AWS_SESSION_TOKEN")};
    cleanup_secret struct buffer text = {0};
    struct error ignored;
    if (source->origin == SECRET_FROM_ENV)
        buffer_add_string(&text, getenv(source->where) ?: "");
    if (source->origin == SECRET_FROM_FILE &&
        !file_read(AT_FDCWD, source->where, MAX_SOURCE_BYTES, &text, &ignored))
        return false;
    return text.size && credential_parse(credential, buffer_span(&text), rule->aws ? &aws : NULL,
                                         time(NULL), &ignored);
}

void readable_secrets_read(struct readable_secrets *secrets, const struct config *config)
{
    size_t count = config->network.secrets.count;
    struct secret_values *values = &secrets->values;
    secrets->credentials = arena_new(&secrets->arena, struct credential, count);
    values->items = arena_new(&secrets->arena, struct secret_value, count);
    for (size_t i = 0; i < count; i++) {
        struct credential *found = &secrets->credentials[values->count];
        if (read_secret(found, &config->network.secrets.items[i], &config->secret_sources[i]))
            values->items[values->count++] =
                (struct secret_value){i, true, found->value, found->key_id, found->session};
    }
}

void readable_secrets_free(struct readable_secrets *secrets)
{
    for (size_t i = 0; i < secrets->values.count; i++)
        credential_free(&secrets->credentials[i]);
    arena_free(&secrets->arena);
}

void scrub_readable_secrets(const struct config *config, struct buffer *text)
{
    cleanup_readable_secrets struct readable_secrets secrets = {0};
    readable_secrets_read(&secrets, config);
    struct scrubber *scrubber = scrubber_new(secrets.values);
    if (!scrubber)
        return;
    struct buffer scrubbed = {0};
    scrub_whole(scrubber, buffer_span(text), &scrubbed);
    scrubber_free(scrubber);
    buffer_wipe(text);
    *text = scrubbed;
}
