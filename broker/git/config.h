/* Git's configuration syntax. An edit leaves all other text, comments included, as it was. */
#pragma once

#include "common/arena.h"
#include "common/buffer.h"

enum {
    GIT_CONFIG_LIMIT = 16 << 20
};

/* A piece of the text: a setting, a section's header, or what lies between them. */
struct git_setting {
    const char *key;   /* as `git config --list` spells it; NULL if this is not a setting */
    const char *value; /* "true" if the key stands alone */

    const char *section; /* with its subsection; NULL if this is no setting or header either */
    struct span text;
    bool removed;
    struct git_setting *next;
    struct git_setting *next_alike; /* with the same key */
};

/* Empty, once `arena` is set. */
struct git_config {
    struct arena *arena;
    struct git_setting *first;
    struct git_setting *last;
    struct git_name *keys, *sections; /* indexes of the pieces */
};

/* Accepts nothing that git would read differently. Keeps its own copy of `text`. */
bool git_config_parse(struct git_config *config, struct span text, struct error *err) MUST_CHECK;

/* The settings in order, from `previous` = NULL. */
struct git_setting *git_config_next(const struct git_config *config,
                                    const struct git_setting *previous);
/* The same, for those with one key. */
struct git_setting *git_config_find(const struct git_config *config, const char *key,
                                    const struct git_setting *previous);
/* The value that counts, which is the last, or NULL. */
const char *git_config_get(const struct git_config *config, const char *key);
bool git_config_has(const struct git_config *config, const char *key, const char *value);

/* Git reads a key outside any section, or in one with no name, but gives it no meaning. */
bool git_key_has_section(const char *key);
/* `key` has a section. Both strings must outlive `config`. */
void git_config_add(struct git_config *config, const char *key, const char *value);
/* Leaves out removed settings, and the headers of sections that lost all theirs. */
void git_config_render(const struct git_config *config, struct buffer *out);
