#include "broker/audit/verify/verify.h"

#include <inttypes.h>
#include <stdio.h>

#include "broker/cli/log/log.h"
#include "broker/cli/reports.h"
#include "broker/config/json.h"
#include "common/text.h"

static void say(const char *format, ...) PRINTF_LIKE(1);
static void say(const char *format, ...)
{
    cleanup_buffer struct buffer text = {0}, line = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    text_add_printable(&line, buffer_span(&text), ESCAPE_NEWLINES);
    puts(buffer_string(&line));
}

#define COUNTED(count) (count), (count) == 1 ? "" : "s"

static void say_proved(const struct verification *found)
{
    int64_t first = found->origin.seq + 1;
    say("Proved:");
    if (found->sealed_through)
        say("  Records %" PRId64 " to %" PRId64 " are as they were when they were sealed.", first,
            found->sealed_through);
    for (size_t i = 0; i < found->signer_count; i++) {
        const struct signer *signer = &found->signers[i];
        say("  The key %s (%s%s) made %" PRId64 " seal%s.", signer->id,
            signer->file ? "from " : "your own", signer->file ?: "", COUNTED(signer->seals));
    }
    if (found->origin.seq)
        say("  Records 1 to %" PRId64 " were pruned, as the sealed record %" PRId64 " says.",
            found->origin.seq, found->origin.pruned_by);
    if (found->origin.is_unfinished)
        say("  That prune is unfinished, so some of them are left. The next one will finish it.");
    if (found->heads.matched)
        say("  Nothing up to record %" PRId64 " was cut or rewritten since its head was taken.",
            found->heads.latest);
    say("  The hashes are unbroken, and the views and indexes hide nothing.");
}

static void say_not_proved(const struct verification *found)
{
    say("Not proved:");
    if (found->head.seq > found->sealed_through)
        say("  That records %" PRId64 " to %" PRId64 " are genuine. No seal covers them: a session "
            "is running, or was killed.",
            (found->sealed_through ?: found->origin.seq) + 1, found->head.seq);
    if (found->killed_sessions)
        say("  That the last records of %" PRId64 " killed session%s are genuine. Only a later "
            "session could seal them.",
            COUNTED(found->killed_sessions));
    if (found->heads.pruned)
        say("  Anything by %" PRId64 " head%s from before the prune.",
            COUNTED(found->heads.pruned));
    if (found->heads.matched)
        say("  That nothing after record %" PRId64 " was cut off, or rewritten by a key's holder.",
            found->heads.latest);
    else
        say("  That its end was not cut off, or that a key's holder did not rewrite it. For that, "
            "keep `weir log head` elsewhere, and give it with --head.");
}

static void say_all(const char *path, const struct verification *found)
{
    const struct finding *finding = &found->finding;
    if (finding->flaw == FLAW_NONE) {
        say("%s verifies: %" PRId64 " record%s of %" PRId64 " session%s.", path,
            COUNTED(found->head.seq - found->origin.seq), COUNTED(found->sessions));
        say_proved(found);
        say_not_proved(found);
        return;
    }
    say("%s does not verify: %s.", path, finding->message);
    if (found->sealed_through > found->origin.seq && found->sealed_through < finding->first &&
        finding->flaw != FLAW_UNKNOWN_KEY)
        say("The last good seal before that is record %" PRId64 ".", found->sealed_through);
}

static json_t *number_or_null(int64_t number)
{
    return number ? json_integer(number) : json_null();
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
                     "killed_sessions", (json_int_t)found->killed_sessions, "keys", keys, "head",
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
