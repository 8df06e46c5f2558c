/* Merges what the sandbox changed in its copy of a configuration into the host's. */
#include "broker/git/edit.h"
#include "broker/git/files.h"
#include "broker/git/finish/finish.h"
#include "broker/git/logins.h"
#include "broker/git/private.h"
#include "broker/git/settings.h"

struct merge {
    struct git_change change;
    const struct git_config
        *started_as; /* the copy, with the private settings of earlier sessions */
    struct git_config *private_settings;
    const struct git_config *with_logins; /* the host's at the start, or NULL */
    struct git_config *host;
    string_vec carried;
    /* Lists of keys, for the user. */
    struct buffer kept_private;
    struct buffer refused;
    struct buffer conflicting;
    struct buffer guarding_login;
    struct buffer repointed;
};

static bool same_values(const struct git_config *a, const struct git_config *b, const char *key)
{
    const struct git_setting *in_a = NULL;
    const struct git_setting *in_b = NULL;
    do {
        in_a = git_config_find(a, key, in_a);
        in_b = git_config_find(b, key, in_b);
    } while (in_a && in_b && string_equal(in_a->value, in_b->value));
    return !in_a && !in_b;
}

static bool may_carry_all(const struct git_change *change, const char *key)
{
    const struct git_setting *each = git_config_find(change->after, key, NULL);
    if (!each)
        return git_may_carry_back(change, key, NULL);
    while (each && git_may_carry_back(change, key, each->value))
        each = git_config_find(change->after, key, each);
    return !each;
}

static void withhold(struct merge *merge, const char *key)
{
    const struct git_config *after = merge->change.after;
    if (git_config_get(merge->host, key) || !git_key_has_section(key)) {
        git_name_key(&merge->refused, key);
        return;
    }
    for (const struct git_setting *each = NULL; (each = git_config_find(after, key, each));)
        git_config_add(merge->private_settings, key, each->value);
    if (!same_values(merge->started_as, after, key))
        git_name_key(&merge->kept_private, key);
}

static void merge_key(struct merge *merge, const char *key)
{
    const struct git_config *before = merge->change.before;
    const struct git_config *after = merge->change.after;
    if (same_values(before, after, key) || same_values(merge->host, after, key))
        return;
    if (!may_carry_all(&merge->change, key)) {
        withhold(merge, key);
        return;
    }
    if (!same_values(before, merge->host, key)) {
        bool has_login = merge->with_logins && same_values(merge->with_logins, merge->host, key);
        git_name_key(has_login ? &merge->guarding_login : &merge->conflicting, key);
        return;
    }

    if (git_key_matches(key, "remote.*.pushurl") ||
        (git_key_matches(key, "remote.*.url") && git_config_get(before, key)))
        git_name_key(&merge->repointed, key);
    for (struct git_setting *old = NULL; (old = git_config_find(merge->host, key, old));)
        old->removed = true;
    for (const struct git_setting *each = NULL; (each = git_config_find(after, key, each));)
        git_config_add(merge->host, key, each->value);
    vec_push(&merge->carried, key);
}

/* Merges each key of `config` once, but for those that `done` has. */
static void merge_keys(struct merge *merge, const struct git_config *config,
                       const struct git_config *done)
{
    for (const struct git_setting *each = NULL; (each = git_config_next(config, each));) {
        if (git_config_find(config, each->key, NULL) == each &&
            !(done && git_config_find(done, each->key, NULL)))
            merge_key(merge, each->key);
    }
}

static void report_keys(const char *file, const char *what, struct buffer *keys)
{
    if (keys->size)
        report("%s: %s: %s", file, what, keys->data);
    buffer_free(keys);
}

static bool merge_into_host(struct merge merge, const char *file, struct error *err)
{
    const struct git_change *change = &merge.change;
    CLEANUP(git_edit_close) struct git_edit edit;
    if (!git_edit_open(&edit, change->after->arena, file, err))
        return false;
    merge.host = &edit.config;
    merge_keys(&merge, change->after, NULL);
    merge_keys(&merge, change->before, change->after);
    report_keys(file, "these settings apply in the sandbox only", &merge.kept_private);
    report_keys(file, "these changes lasted for the session only", &merge.refused);
    report_keys(file, "changed both in the sandbox and outside, which wins", &merge.conflicting);
    report_keys(file, "not changed, since that would lose their credentials",
                &merge.guarding_login);
    report_keys(file, "the session changed where a remote points", &merge.repointed);
    free(merge.carried.items);
    return !merge.carried.count || git_edit_save(&edit, err);
}

string_vec git_merge_settings(const struct git_change *change, struct git_config *host,
                              bool *repoints)
{
    struct merge merge = {*change, change->after, &(struct git_config){host->arena}, .host = host};
    merge_keys(&merge, change->after, NULL);
    merge_keys(&merge, change->before, change->after);
    *repoints = merge.repointed.size;
    buffer_free(&merge.kept_private);
    buffer_free(&merge.refused);
    buffer_free(&merge.conflicting);
    buffer_free(&merge.repointed);
    return merge.carried;
}

static bool carry_back_file(const struct git_record *record, const struct git_known_config *known,
                            struct error *err)
{
    cleanup_fd int copies = git_open_folder(record->copies, err);
    if (copies < 0)
        return false;
    cleanup_buffer struct buffer text = {0};
    cleanup_fd int copy = git_open_plain(copies, git_record_copy_name(record, known), O_RDONLY,
                                         known->text.size + GIT_CONFIG_MAX_GROWTH, &text, err);
    if (copy >= 0 && span_equal(buffer_span(&text), known->copy_text))
        return true;

    struct git_config before = {record->arena};
    struct git_config with_logins = {record->arena};
    struct git_config after = {record->arena};
    struct git_config started_as = {record->arena};
    struct git_config private_settings = {record->arena};
    if (copy < 0 || !git_config_parse(&after, buffer_span(&text), err))
        return fail_within(err, "the sandbox's copy");
    struct git_change change = {path_parent(record->arena, known->entry), &before, &after,
                                &record->reach};
    return git_config_parse(&before, git_without_logins(record->arena, known->text, NULL), err) &&
           git_config_parse(&started_as, known->copy_text, err) &&
           git_config_parse(&with_logins, known->text, err) &&
           merge_into_host((struct merge){change, &started_as, &private_settings, &with_logins},
                           known->file, err) &&
           git_private_keep(record, known, &private_settings, err);
}

void git_carry_back(const struct git_record *record)
{
    VEC_EACH (known, &record->configs) {
        struct error err;
        if (known->redirected && !carry_back_file(record, known, &err))
            report("%s: the session's changes were not kept: %s", known->file, err.message);
    }
}
