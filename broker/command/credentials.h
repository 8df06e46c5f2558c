/* What credentials look like, and what they are called. */
#pragma once

#include "broker/command/redact.h"

/* Of a variable, option, header or field: GITHUB_TOKEN, --password, X-Api-Key, clientSecret. */
bool names_credential(struct span name);
/* The same, with the names that need a random value, such as STRIPE_KEY, and those that are secret
 * only in a URL's query: key, sig. */
enum secret_kind secret_kind_named(struct span name, bool in_query);

/* Of an HTTP header, beyond doubt: not "fix-token", which may be a branch or start a sentence. */
bool names_credential_header(struct span name);

/* False for what merely refers to a credential or stands in its place: $TOKEN, a path, "true". */
bool may_be_credential(struct span value);
/* Of some length, with letters and digits, so unlike any word. */
bool looks_like_password(struct span text);
/* Long, with letters and digits, and nothing that a name or a sentence would have. */
bool looks_random(struct span text);

/* An option that takes a credential, though its name doesn't say so. */
struct secret_option {
    const char *tool;
    const char *name;
    enum secret_kind kind;
    bool only_attached;
};

/* The first of the tool's options, or NULL. The rest follow it. */
const struct secret_option *secret_options_of(struct span tool);

static inline const struct secret_option *secret_option_next(const struct secret_option *option)
{
    return option[1].tool && string_equal(option[1].tool, option->tool) ? option + 1 : NULL;
}
