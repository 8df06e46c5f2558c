/* Adds to the weir.json and the policy that a workspace already has. */
#pragma once

#include "broker/config/settings.h"
#include "broker/config/trust.h"

/* All zeroes is a workspace with none. */
struct existing {
    struct config config;
    struct trust trust;
    struct source settings; /* as it was trusted */
    json_t *top;            /* of that */
};

/* Fails if there is a weir.json that is not trusted as it stands. */
bool existing_read(struct existing *existing, const struct workspace *workspace,
                   struct arena *arena, struct error *err) MUST_CHECK;
void existing_free(struct existing *existing);
#define cleanup_existing CLEANUP(existing_free)

/* Takes out of `additions` each value and each item of a list that weir.json has. */
void existing_subtract(const struct existing *existing, json_t *additions);
/* Writes it all, and trusts it if `is_accepted`, or leaves the files as they were. `*policy` is the
 * name of the file that the rules went into. */
bool existing_extend(struct existing *existing, json_t *additions, struct span rules,
                     bool is_accepted, const char **policy, struct error *err) MUST_CHECK;

/* With a line for each member of an object. */
void settings_write(struct buffer *out, json_t *value);
/* On one line and in ASCII, so that the file shows on a terminal what it holds. */
void settings_write_inline(struct buffer *out, const json_t *value);
