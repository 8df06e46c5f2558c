/* `weir log prune`: its options and its report. */
#include "broker/audit/prune/prune.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "broker/audit/duration.h"
#include "broker/audit/moment.h"
#include "broker/authoring/hindsight/hindsight.h"
#include "broker/authoring/subject.h"
#include "broker/cli/log/log.h"
#include "broker/cli/reports.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/text/text.h"

struct prune_options {
    struct log_source source;
    const char *age, *before;
    struct string_list policies, keys;
    bool is_dry, json;
};

static bool read_cutoff(const struct prune_options *options, int64_t *before, struct error *err)
{
    int64_t now = clock_microseconds(CLOCK_REALTIME), age = 0;
    struct moment moment = {now};
    if (!options->age == !options->before)
        return fail(err, "say what to drop with one of --older-than and --before, as in `weir log "
                         "prune --older-than 90d`");
    if (options->age ? !duration_read(options->age, &age, err)
                     : !moment_parse(options->before, now, &moment, err))
        return false;
    *before = moment.start - age;
    return moment.start <= now ||
           fail(err, "--before %s is in the future; to drop all that can go, use --before now",
                options->before);
}

/* A history that is named may be another workspace's, or nobody's on this machine. */
static bool is_of_workspace(const struct prune_options *options, const char *path,
                            struct arena *arena)
{
    const struct log_source *source = &options->source;
    if (!source->histories.count || source->workspace || source->config || options->policies.count)
        return true;
    struct error ignored;
    struct stat named, own;
    const char *usual = log_source_path(&(struct log_source){0}, arena, &ignored);
    return usual && stat(usual, &own) == 0 && stat(path, &named) == 0 && same_file(&own, &named);
}

static bool load_present_policy(const struct prune_options *options, const char *path,
                                struct subject *subject, struct arena *arena, struct error *err)
{
    const struct subject_flags flags = {
        {.config = options->source.config, .policies = options->policies, .hypothetical = true},
        options->source.workspace};
    return !is_of_workspace(options, path, arena) ||
           subject_load(subject, &flags, VALIDATE, arena, err) ||
           fail_within(err, "cannot tell which events the policy needs");
}

static int64_t bytes_of(const char *path, struct arena *arena)
{
    struct stat file = {0}, log = {0};
    stat(path, &file);
    stat(arena_printf(arena, "%s-wal", path), &log);
    return file.st_size + log.st_size;
}

static void print_text(const struct prune_plan *plan, bool is_dry, const int64_t bytes[2])
{
    cleanup_buffer struct buffer text = {0};
    json_auto_t *time = json_of_time(plan->next.through.time);
    if (prune_plan_drops(plan)) {
        buffer_printf(&text,
                      "%s %" PRId64 " record%s up to record %" PRId64 ", of %s: %" PRId64
                      " action%s and %" PRId64 " session%s.\n",
                      is_dry ? "Would drop" : "Dropped", COUNTED(plan->records),
                      plan->next.through.seq, json_string_value(time) ?: "an unknown date",
                      COUNTED(plan->actions), COUNTED(plan->sessions));
        buffer_printf(&text, "%s %zu among them: the policies, and what later records refer to.\n",
                      is_dry ? "Would keep" : "Kept", plan->kept.count);
    } else {
        buffer_printf(&text, "Nothing %s.\n",
                      plan->claims.count ? "can be dropped yet" : "that old is left to drop");
    }
    VEC_EACH (claim, &plan->claims) {
        buffer_printf(&text, "All from record %" PRId64 " on must stay: ",
                      MAX(claim->seq, plan->former.through.seq) + 1);
        text_add_printable(&text, span_of(claim->why), ESCAPE_NEWLINES);
        buffer_add_string(&text, ".\n");
    }
    if (bytes[1] < bytes[0] && !is_dry)
        buffer_printf(&text, "The history went from %.1f MB to %.1f MB.\n", (double)bytes[0] / 1e6,
                      (double)bytes[1] / 1e6);
    fputs(text.data, stdout);
}

static void print_json(const struct prune_plan *plan, bool is_dry, const int64_t bytes[2])
{
    json_t *claims = json_array();
    VEC_EACH (claim, &plan->claims) {
        json_int_t from = MAX(claim->seq, plan->former.through.seq) + 1;
        json_array_append_new(claims, json_pack("{ss so sI so}", "kind", claim->kind, "name",
                                                json_of_text(claim->name), "from", from, "why",
                                                json_of_text(claim->why)));
    }
    const struct head *through = &plan->next.through;
    json_auto_t *object = json_pack(
        "{sb sI so sI sI sI sI so sI sI}", "dry_run", is_dry, "through", (json_int_t)through->seq,
        "time", through->seq ? json_of_time(through->time) : json_null(), "records",
        (json_int_t)plan->records, "actions", (json_int_t)plan->actions, "sessions",
        (json_int_t)plan->sessions, "kept", (json_int_t)plan->kept.count, "needed_by", claims,
        "bytes_before", (json_int_t)bytes[0], "bytes_after", (json_int_t)bytes[1]);
    report_as_json(object);
}

static int prune(const struct prune_options *options, struct arena *arena, struct error *err)
{
    struct prune_request request = {.key_files = options->keys, .is_dry = options->is_dry};
    struct workspace place;
    cleanup_subject struct subject subject = {0};
    const char *path = read_cutoff(options, &request.before, err)
                           ? log_source_path(&options->source, arena, err)
                           : NULL;
    if (!path || !workspace_find_surroundings(&place, arena, err) ||
        !load_present_policy(options, path, &subject, arena, err))
        return -1;
    request.policy = subject.config.policy;
    request.state_root = place.state_root;
    cleanup_prune_plan struct prune_plan plan = {0};
    int64_t bytes[2] = {bytes_of(path, arena)};
    if (!prune_file(path, &request, &plan, arena, err)) {
        if (err->code != PRUNE_UNVERIFIED)
            return -1;
        report("%s", err->message);
        return EXIT_NEGATIVE;
    }
    bytes[1] = bytes_of(path, arena);
    (options->json ? print_json : print_text)(&plan, options->is_dry, bytes);
    return 0;
}

int cli_log_prune(char **argv, struct arena *arena, struct error *err)
{
    struct prune_options options = {0};
    const struct cli_option table[] = {
        {"older-than", "AGE", "Drop what is older than that, such as 90d", &options.age},
        {"before", "TIME", "Or what is from before then, such as 2026-01-01", &options.before},
        {"dry-run", NULL, "Only say what would be dropped", .flag = &options.is_dry},
        {"policy", "FILE", "Spare its windows, in place of the configured policy's; repeatable",
         .list = &options.policies},
        {"key", "FILE", "Public keys to trust besides your own; repeatable", .list = &options.keys},
        {"json", NULL, "Print one JSON object", .flag = &options.json},
        {0}};
    const struct cli_syntax syntax = {
        "weir log prune --older-than AGE | --before TIME [options]",
        "Drops the oldest records for good, but none that a rule's window, a running session or\n"
        "an export still needs. The rest still verifies. Exits 1 if the history does not verify.",
        cli_join_options(table, log_source_options(&options.source, arena), arena)};
    struct string_list operands;
    return cli_parse(&syntax, argv, &operands, arena, err) ? prune(&options, arena, err) : -1;
}
