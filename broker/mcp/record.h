/* Turns a call's arguments and results into what rules see and what the history stores. */
#pragma once

#include "broker/command/redact.h"
#include "common/messages/network.h"
#include "policy-lang/value.h"

struct censor {
    const struct token_key *key;
    struct secret_values known;
    struct arena *arena; /* for what is returned */
};

struct recorded {
    struct value seen;
    struct value stored; /* foreign: JSON with its arrays in order, which decodes to `seen` */
};

/* `json` is any bytes. Credentials become tokens. What is no object, has a key twice or is nested
 * too deeply is unreadable. */
struct recorded record_of_json(const struct censor *censor, struct span json);
/* The string in a record's `text`, or absent. */
struct value record_text(const struct censor *censor, struct span json);
/* For any bytes. The result may be `text`. */
const char *censor_string(const struct censor *censor, const char *text);
struct value censor_value(const struct censor *censor, const char *text);
/* Overwrites the known secrets with asterisks, and nothing else. */
struct span censor_known(const struct censor *censor, struct span text);
