/* `weir log verify`: says what a history proves, and what it does not. */
#include "broker/audit/verify/verify.h"

#include <inttypes.h>

#include "broker/cli/log/log.h"
#include "broker/cli/reports.h"
#include "broker/config/json.h"
#include "common/members.h"
#include "common/text/text.h"

static int64_t unfinished(const struct verification *found)
{
    return found->sessions - found->finished_sessions;
}

static void say_proved(const struct verification *found)
{
    int64_t first = found->origin.seq + 1;
    say(0, "Proved:");
    if (found->sealed_through)
        say(2, "Records %" PRId64 " to %" PRId64 " are as they were when they were sealed.", first,
            found->sealed_through);
    for (size_t i = 0; i < found->signer_count; i++) {
        const struct signer *signer = &found->signers[i];
        say(2, "The key %s (%s%s) made %" PRId64 " seal%s.", signer->id,
            signer->file ? "from " : "your own", signer->file ?: "", COUNTED(signer->seals));
    }
    if (found->origin.seq)
        say(2, "Records 1 to %" PRId64 " were pruned, as the sealed record %" PRId64 " says.",
            found->origin.seq, found->origin.pruned_by);
    if (found->origin.is_unfinished)
        say(2, "That prune is unfinished, so some of them are left. The next one will finish it.");
    if (found->heads.latest >= first)
        say(2, "Records %" PRId64 " to %" PRId64 " are as they were when a head was taken.", first,
            found->heads.latest);
    say(2, "The hashes are unbroken, and the views and indexes hide nothing.");
}

static void say_not_proved(const struct verification *found)
{
    say(0, "Not proved:");
    if (found->head.seq > found->sealed_through)
        say(2,
            "That records %" PRId64 " to %" PRId64 " are genuine. No seal covers them: a session "
            "is running, or was killed.",
            (found->sealed_through ?: found->origin.seq) + 1, found->head.seq);
    if (unfinished(found))
        say(2, "That what %" PRId64 " killed or unfinished session%s recorded last is genuine.",
            COUNTED(unfinished(found)));
    if (found->heads.pruned)
        say(2, "Anything by %" PRId64 " head%s from before the prune.",
            COUNTED(found->heads.pruned));
    if (found->heads.matched && found->heads.latest < found->origin.pruned_by)
        say(2, "That a key's holder did not forge what the prune kept. That takes a later head.");
    if (found->heads.matched) {
        say(2, "That nothing after record %" PRId64 " was cut off, or rewritten by a key's holder.",
            found->heads.latest);
    } else {
        say(2, "That its end was not cut off, or that a key's holder did not rewrite it.");
        say(2, "For that, keep `weir log head` elsewhere, and give it with --head.");
    }
}

static void say_all(const char *path, const struct verification *found)
{
    const struct finding *finding = &found->finding;
    if (finding->flaw == FLAW_NONE) {
        say(0, "%s verifies: %" PRId64 " record%s of %" PRId64 " session%s.", path,
            COUNTED(found->head.seq - found->origin.seq), COUNTED(found->sessions));
        say_proved(found);
        say_not_proved(found);
        return;
    }
    say(0, "%s does not verify: %s.", path, finding->message);
    if (found->sealed_through > found->origin.seq && found->sealed_through < finding->first &&
        finding->flaw != FLAW_UNKNOWN_KEY)
        say(0, "The last good seal before that is record %" PRId64 ".", found->sealed_through);
}

static json_t *as_json(const char *path, const struct verification *found, struct arena *arena)
{
    const struct finding *finding = &found->finding;
    path = text_from_bytes(arena, path);
    if (finding->flaw != FLAW_NONE)
        return json_pack("{ss sb ss so so ss}", "history", path, "ok", false, "flaw",
                         flaw_name(finding->flaw), "first", number_or_null(finding->first), "last",
                         number_or_null(finding->last), "message",
                         text_from_bytes(arena, finding->message));
    json_t *keys = json_array();
    for (size_t i = 0; i < found->signer_count; i++) {
        const struct signer *signer = &found->signers[i];
        json_array_append_new(keys,
                              json_pack("{ss ss? sI}", "id", signer->id, "file",
                                        signer->file ? text_from_bytes(arena, signer->file) : NULL,
                                        "seals", (json_int_t)signer->seals));
    }
    return json_pack("{ss sb sI sI so so sI sI so ss?}", "history", path, "ok", true, "first",
                     (json_int_t)found->origin.seq + 1, "last", (json_int_t)found->head.seq,
                     "sealed_through", number_or_null(found->sealed_through), "heads_through",
                     number_or_null(found->heads.latest), "sessions", (json_int_t)found->sessions,
                     "unfinished_sessions", (json_int_t)unfinished(found), "keys", keys, "head",
                     found->head.seq ? head_word(found->identity, &found->head, arena) : NULL);
}

int cli_log_verify(char **argv, struct arena *arena, struct error *err)
{
    struct log_source source = {0};
    struct verify_request request = {.shows_progress = isatty(STDERR_FILENO)};
    bool json = false;
    const struct cli_option table[] = {
        {"key", "FILE", "Public keys to trust besides your own; repeatable",
         .list = &request.key_files},
        {"head", "HEAD|FILE", "What `weir log head` printed earlier; repeatable",
         .list = &request.heads},
        {"json", NULL, "Print one JSON object", .flag = &json},
        {0}};
    const struct cli_syntax syntax = {
        "weir log verify [options]",
        "Checks that the history is as it was sealed. If not, it names the first record that was "
        "changed, removed or moved, and exits with 1.",
        cli_join_options(table, log_source_options(&source, arena), arena)};
    struct string_list operands;
    if (!cli_parse(&syntax, argv, &operands, arena, err))
        return -1;
    const char *path = log_source_path(&source, arena, err);
    struct verification found;
    if (!path || !verify_history(path, &request, &found, arena, err))
        return -1;
    if (json) {
        cleanup_json json_t *object = as_json(path, &found, arena);
        report_as_json(object);
    } else {
        say_all(path, &found);
    }
    return found.finding.flaw == FLAW_NONE ? 0 : EXIT_NEGATIVE;
}
