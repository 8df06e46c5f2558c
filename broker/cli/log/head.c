/* The two verbs that print what an auditor keeps to verify with. */
#include <stdio.h>

#include "broker/audit/verify/heads.h"
#include "broker/cli/log/log.h"
#include "broker/cli/reports.h"
#include "broker/config/json.h"
#include "broker/history/reading/snapshot.h"
#include "common/file.h"
#include "common/text/text.h"

/* A head of what a power cut then lost would look like tampering. */
static void sync_log(const struct database *database)
{
    cleanup_fd int wal = open(database_log_path(database), O_RDONLY | O_CLOEXEC);
    if (wal >= 0)
        fdatasync(wal);
}

static bool print_head(const char *path, bool json, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_snapshot struct snapshot snapshot = {0};
    struct history *history = &snapshot.history;
    if (!snapshot_open(&snapshot, path, err) || !history_load_identity(history, err) ||
        !history_seek(history, snapshot.last, err) || !database_commit(&history->database, err))
        return false;
    if (!snapshot.last)
        return fail(err, "the history %s has no records", path);
    sync_log(&history->database);
    const char *word = head_word(history->identity, &history->head, &arena);
    cleanup_json json_t *object =
        json_pack("{ss ss sI}", "head", word, "history", text_from_bytes(&arena, path), "last",
                  (json_int_t)snapshot.last);
    if (json)
        report_as_json(object);
    else
        puts(word);
    return true;
}

int cli_log_head(char **argv, struct arena *arena, struct error *err)
{
    struct log_source source = {0};
    bool json = false;
    const struct cli_option table[] = {
        {"json", NULL, "Print one JSON object for each history", .flag = &json}, {0}};
    const struct cli_syntax syntax = {
        "weir log head [options]",
        "Prints one word that stands for the history so far. Keep it on another machine: with it, "
        "`weir log verify --head` can tell if the history is later cut short or rewritten.",
        cli_join_options(log_sources_options(&source, arena), table, arena)};
    struct string_list operands;
    cleanup_shelf struct shelf shelf = {0};
    if (!cli_parse(&syntax, argv, &operands, arena, err) ||
        !log_sources_open(&source, &shelf, arena, err))
        return -1;
    VEC_EACH (each, &shelf.histories) {
        if (!print_head((*each)->path, json, err))
            return -1;
    }
    return 0;
}

int cli_log_key(char **argv, struct arena *arena, struct error *err)
{
    const struct cli_syntax syntax = {
        "weir log key",
        "Prints the public half of the key that seals your histories, for an auditor to give to "
        "`weir log verify --key`. It makes the key if you have none yet.",
        (const struct cli_option[]){{0}}};
    struct string_list operands;
    if (!cli_parse(&syntax, argv, &operands, arena, err))
        return -1;
    cleanup_seal_key struct seal_key *key = seal_key_open(NULL, MAKE_IF_ABSENT, err);
    if (!key)
        return -1;
    cleanup_buffer struct buffer pem = {0};
    public_key_add_pem(&pem, seal_key_public(key));
    printf("Weir's seal key %s\n%s", seal_key_public(key)->id, pem.data);
    return 0;
}
