/* Reads the files of a configuration, each once, and notes which of them need trust. */
#pragma once

#include "broker/config/config.h"
#include "broker/config/settings.h"
#include "broker/config/trust.h"

struct loader {
    const struct workspace *workspace;
    const struct config_flags *flags;
    struct arena *arena;
    struct trust trust;
    struct json_file settings_file;
    struct settings settings;
    VEC(struct input) inputs;
    size_t total_bytes;
    struct buffer roots;
    const struct config *former; /* of the running session that this is loaded for, or NULL */
};

struct loader loader_new(const struct workspace *workspace, const struct config_flags *flags,
                         struct arena *arena);
void loader_free(struct loader *loader);
#define cleanup_loader CLEANUP(loader_free)

/* The settings, and the policies, grammars and certificates that they or the flags name. */
bool loader_read_all(struct loader *loader, struct error *err) MUST_CHECK;
/* Only the file of --config, or else the weir.json that was accepted, and whether today's differs.
 */
bool loader_read_settings(struct loader *loader, bool *differs, struct error *err) MUST_CHECK;

/* In place of an error about an input that is not `quotable`. */
bool fail_without_quoting(const struct input *input, struct error *err);
