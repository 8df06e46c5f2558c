/* The values of the env: and file: secrets, as they are now. It is for where there is no sandbox,
 * and so no secret's command is run. */
#pragma once

#include "broker/config/config.h"

/* It starts as all zeroes. */
struct readable_secrets {
    struct secret_values values;
    struct credential *credentials;
    struct arena arena;
};

void readable_secrets_read(struct readable_secrets *secrets, const struct config *config);
/* Wipes them. */
void readable_secrets_free(struct readable_secrets *secrets);
#define cleanup_readable_secrets CLEANUP(readable_secrets_free)

/* Overwrites each with as many asterisks. */
void scrub_readable_secrets(const struct config *config, struct buffer *text);
