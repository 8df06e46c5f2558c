#include "broker/cli/approve.h"

#include <stdio.h>

#include "broker/approval/show.h"
#include "broker/cli/log/screen.h"
#include "broker/cli/reports.h"
#include "broker/cli/start.h"
#include "broker/config/keys/keys.h"
#include "common/text/text.h"

struct approve_options {
    struct config_flags flags;
    const char *workspace;
    const char *by;
};

#define PLACE_OPTIONS(options)                                                                 \
    {"history", "FILE", "Only this history (default: all that have held a request)",           \
     &(options).flags.history},                                                                \
        {"workspace", "FOLDER", "Only this workspace's history", &(options).workspace},        \
    {                                                                                          \
        "config", "FILE", "Only the history that these settings name", &(options).flags.config \
    }

static struct cli_option by_option(const char **by)
{
    return (struct cli_option){"by", "NAME", "Who answers, to be recorded beside the user", by};
}

int64_t approve_parse_time(const char *text)
{
    json_auto_t *string = json_string(text);
    int64_t seconds = duration_of(string);
    return seconds > 0 ? seconds * 1000 : 0;
}

bool approve_answer(struct desk *desk, int64_t id, const struct answer *answer, struct error *err)
{
    int64_t waiting;
    if (!desk_answer(desk, id, answer, &waiting, err))
        return false;
    cleanup_buffer struct buffer time = {0};
    text_add_duration(&time, answer->milliseconds / 1000);
    if (!answer->allow)
        printf("Refused %lld.\n", (long long)id);
    else if (answer->milliseconds)
        printf("Granted for %s. `weir approve revoke %lld` ends that.\n", time.data, (long long)id);
    else
        printf("Allowed %lld once.%s\n", (long long)id,
               waiting ? "" : " Its asker has gone, so that goes to a retry.");
    return true;
}

static bool open_desks(struct desks *desks, const struct approve_options *options,
                       struct arena *arena, struct error *err)
{
    if (start_is_inside_session())
        return fail(err, "nothing can be approved from inside a sandbox. A person has to run "
                         "`weir approve` in a terminal outside it");
    struct workspace place;
    if (options->flags.history || options->flags.config || options->workspace)
        desks->named = start_find_history(&options->flags, options->workspace, arena, err);
    else if (workspace_find_surroundings(&place, arena, err))
        desks->state_root = place.state_root;
    return (desks->named || desks->state_root) && desks_refresh(desks, err);
}

struct listing {
    const char *usage;
    const char *summary;
    const char *if_empty;
    json_t *(*find)(struct desk *desk, struct error *err);
    void (*show)(struct buffer *out, json_t *item, size_t columns);
};

static int print_listing(const struct listing *listing, char **argv, struct arena *arena,
                         struct error *err)
{
    struct approve_options options = {0};
    bool json = false;
    const struct cli_option table[] = {
        PLACE_OPTIONS(options),
        {"json", NULL, "Print one JSON object for each", .flag = &json},
        {0}};
    struct string_list none;
    cleanup_desks struct desks desks = {0};
    if (!cli_parse(&(struct cli_syntax){listing->usage, listing->summary, table}, argv, &none,
                   arena, err) ||
        !open_desks(&desks, &options, arena, err))
        return -1;
    json_auto_t *items = desks_list(&desks, listing->find, err);
    for (size_t i = 0; i < json_array_size(items); i++) {
        cleanup_buffer struct buffer text = {0};
        if (json) {
            report_as_json(json_array_get(items, i));
            continue;
        }
        listing->show(&text, json_array_get(items, i), screen_columns());
        printf("%s%s", i ? "\n" : "", text.data);
    }
    if (items && !json && json_array_size(items) == 0)
        report("%s", listing->if_empty);
    return items ? 0 : -1;
}

static int list(char **argv, struct arena *arena, struct error *err)
{
    static const struct listing prompts = {"weir approve list [options]",
                                           "Shows the prompts for which a request waits.",
                                           "nothing waits for approval", desk_prompts, show_prompt};
    return print_listing(&prompts, argv, arena, err);
}

static int grants(char **argv, struct arena *arena, struct error *err)
{
    static const struct listing in_force = {"weir approve grants [options]",
                                            "Shows the grants that are in force.",
                                            "no grant is in force", desk_grants, show_grant};
    return print_listing(&in_force, argv, arena, err);
}

static bool parse_with_id(const struct cli_syntax *syntax, char **argv, int64_t *id,
                          struct arena *arena, struct error *err)
{
    struct string_list operands;
    return cli_parse(syntax, argv, &operands, arena, err) &&
           ((span_to_number(span_of(operands.items[0]), 10, id) && *id > 0) ||
            fail(err, "an id is a number from `weir approve list` or `weir approve grants`"));
}

static int status_of(bool succeeded, const struct error *err)
{
    if (succeeded || err->code != DESK_NOT_FOUND)
        return succeeded ? 0 : -1;
    report("%s", err->message);
    return EXIT_NEGATIVE;
}

static int give(int64_t id, struct answer *answer, const struct approve_options *options,
                struct arena *arena, struct error *err)
{
    answer->signature = (struct signature){"command", options->by};
    cleanup_desks struct desks desks = {0};
    struct desk *desk = answer_check(answer, err) && open_desks(&desks, options, arena, err)
                            ? desks_find(&desks, id, desk_has_prompt, err)
                            : NULL;
    return status_of(desk && approve_answer(desk, id, answer, err), err);
}

static int allow(char **argv, struct arena *arena, struct error *err)
{
    struct approve_options options = {0};
    struct answer answer = {.allow = true};
    const char *time = NULL;
    const struct cli_option table[] = {
        {"for", "TIME", "Grant it for so long, as in 10m (default: allow it once)", &time},
        {"scope", "SCOPE", "What a grant covers: request (the default), or rules", &answer.scope},
        by_option(&options.by),
        PLACE_OPTIONS(options),
        {0},
    };
    const struct cli_syntax syntax = {
        "weir approve allow ID [options]",
        "Sets aside the rules that a prompt shows. The request is then decided again.", table, 1,
        1};
    int64_t id;
    if (!parse_with_id(&syntax, argv, &id, arena, err))
        return -1;
    if (time && !(answer.milliseconds = approve_parse_time(time))) {
        error_set(err, "--for takes a time such as 90s, 10m or 2h");
        return -1;
    }
    return give(id, &answer, &options, arena, err);
}

static int deny(char **argv, struct arena *arena, struct error *err)
{
    struct approve_options options = {0};
    struct answer answer = {0};
    const struct cli_option table[] = {
        {"reason", "TEXT", "What to tell the agent", &answer.reason},
        by_option(&options.by),
        PLACE_OPTIONS(options),
        {0},
    };
    const struct cli_syntax syntax = {"weir approve deny ID [options]",
                                      "Refuses all that waits on a prompt.", table, 1, 1};
    int64_t id;
    return parse_with_id(&syntax, argv, &id, arena, err) ? give(id, &answer, &options, arena, err)
                                                         : -1;
}

static int revoke_grant(char **argv, struct arena *arena, struct error *err)
{
    struct approve_options options = {0};
    const struct cli_option table[] = {by_option(&options.by), PLACE_OPTIONS(options), {0}};
    const struct cli_syntax syntax = {"weir approve revoke ID [options]",
                                      "Ends a grant, for every session.", table, 1, 1};
    int64_t id;
    cleanup_desks struct desks desks = {0};
    struct desk *desk =
        parse_with_id(&syntax, argv, &id, arena, err) && open_desks(&desks, &options, arena, err)
            ? desks_find(&desks, id, desk_has_grant, err)
            : NULL;
    bool revoked = desk && desk_revoke(desk, id, (struct signature){"command", options.by}, err);
    if (revoked)
        printf("Revoked %lld.\n", (long long)id);
    return status_of(revoked, err);
}

static int converse(char **argv, struct arena *arena, struct error *err)
{
    struct approve_options options = {0};
    bool wait = false;
    const struct cli_option table[] = {
        {"wait", NULL, "Stay, and ask about new prompts as they come", .flag = &wait},
        by_option(&options.by),
        PLACE_OPTIONS(options),
        {0},
    };
    const struct cli_syntax syntax = {
        "weir approve [options]",
        "On a terminal, shows each request that waits for approval, and asks what to do with it.",
        table};
    struct string_list none;
    cleanup_desks struct desks desks = {0};
    return cli_parse(&syntax, argv, &none, arena, err) &&
                   open_desks(&desks, &options, arena, err) &&
                   approve_converse(&desks, wait, options.by, err)
               ? 0
               : -1;
}

int cli_approve(char **argv)
{
    static const struct cli_command verbs[] = {
        {"list", "Show what waits for approval", .attempt = list},
        {"allow", "Allow a request, once or for a time", .attempt = allow},
        {"deny", "Refuse a request", .attempt = deny},
        {"grants", "Show the grants in force", .attempt = grants},
        {"revoke", "End a grant", .attempt = revoke_grant},
        {0},
    };
    if (cli_list_for_help("weir approve", verbs, argv))
        putchar('\n'); /* the dialogue's options follow */
    if (argv[1] && argv[1][0] != '-')
        return cli_dispatch("weir approve", verbs, argv);
    return cli_run_attempt(converse, argv);
}
