/* The verbs of `weir session`, and those that start, list, stop and reload. */
#include <poll.h>
#include <stdio.h>
#include <sys/param.h>

#include "broker/api/client.h"
#include "broker/cli/reports.h"
#include "broker/cli/start.h"
#include "broker/review/store.h"
#include "broker/session/resident.h"
#include "common/file.h"
#include "common/members.h"
#include "common/text/text.h"

enum {
    PATIENCE_MILLISECONDS = 10000
};

static int start(char **argv, struct arena *arena, struct error *err)
{
    struct start start = {0};
    const char *name = NULL;
    bool json = false, attached = false;
    const struct cli_option own[] = {
        {"name", "NAME", "What to call it (default: a new name, after the workspace)", &name},
        START_REVIEW_OPTION(start),
        {"json", NULL, "Print all about it, as one JSON object", .flag = &json},
        {"attached", NULL, "Stay in the foreground, and end when the input does",
         .flag = &attached},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir session start [options]",
        "Starts a sandbox that keeps its files and servers between commands, and prints its name.",
        cli_join_options(own, start_options(&start, arena), arena)};

    CLEANUP(config_free) struct config config = {0};
    struct string_list none;
    struct workspace workspace;
    if (!cli_parse(&syntax, argv, &none, arena, err) ||
        !workspace_find(&workspace, start.folder, arena, err) ||
        !start_load(&start, &workspace, &config, arena, err))
        return -1;
    const struct session_options options = {&workspace, &config, start.agent,
                                            .review = start.review};
    if (attached)
        return session_run_attached(&options, name, json, err) ? 0 : -1;
    cleanup_json json_t *info = session_detach(&options, name, err);
    return info && session_print(STDOUT_FILENO, info, json, err) ? 0 : -1;
}

static const char *member(json_t *entry, const char *key)
{
    return json_string_value(json_object_get(entry, key)) ?: "-";
}

static const char *state_of(json_t *entry)
{
    bool waits = json_is_true(json_object_get(entry, "review")) &&
                 string_equal(member(entry, "state"), "stopped");
    return waits ? "review" : member(entry, "state");
}

static void print_table(json_t *entries)
{
#define COLUMNS "%-*s  %-8s  %-10s  %-20s  %s"
    int width = sizeof "NAME" - 1;
    size_t i;
    json_t *entry;
    json_array_foreach (entries, i, entry)
        width = MAX(width, (int)strlen(member(entry, "name")));
    printf(COLUMNS "\n", width, "NAME", "STATE", "ISOLATION", "STARTED", "WORKSPACE");
    json_array_foreach (entries, i, entry)
        say(0, COLUMNS, width, member(entry, "name"), state_of(entry), member(entry, "isolation"),
            member(entry, "started"), member(entry, "workspace"));
}

/* A session's own answer could hold the list up, so this reads only the registry. */
static int list(char **argv, struct arena *arena, struct error *err)
{
    bool json = false, all = false;
    const struct cli_option options[] = {
        {"all", NULL, "Also those that have ended with something to tell", .flag = &all},
        {"json", NULL, "Print one JSON object for each session", .flag = &json},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir session list [options]",
        "Lists your running sessions and waiting reviews, in every workspace.", options};
    struct string_list none;
    struct workspace place;
    if (!cli_parse(&syntax, argv, &none, arena, err) || !start_find_sessions(&place, arena, err))
        return -1;
    cleanup_json json_t *entries = registry_list(place.state_root, err);
    if (!entries)
        return -1;
    review_add_to_list(place.state_root, entries);
    for (size_t i = json_array_size(entries); !all && i-- > 0;) {
        json_t *entry = json_array_get(entries, i);
        if (!registry_entry_is_alive(entry) &&
            !review_is_pending(place.state_root, member(entry, "name")))
            json_array_remove(entries, i);
    }
    if (!json)
        print_table(entries);
    for (size_t i = 0; json && i < json_array_size(entries); i++) {
        if (!session_print(STDOUT_FILENO, json_array_get(entries, i), true, err))
            return -1;
    }
    return 0;
}

/* For a verb that takes only a name. */
struct target {
    const struct cli_option *options; /* or NULL */
    const char *name;
    struct workspace place;
};

static bool parse_target(struct target *target, char **argv, const char *summary,
                         struct arena *arena, struct error *err)
{
    const struct cli_syntax syntax = {arena_printf(arena, "weir session %s NAME", argv[0]), summary,
                                      target->options ?: (const struct cli_option[]){{0}}, 1, 1};
    struct string_list names;
    if (!cli_parse(&syntax, argv, &names, arena, err))
        return false;
    target->name = names.items[0];
    return start_find_sessions(&target->place, arena, err);
}

/* Another caller may have stopped it first, so no reply is needed. */
static bool ask_to_stop(struct api_client *client, const char *name, struct error *err)
{
    if (client_send(client, "session.stop", NULL, err) < 0)
        return false;
    for (int patience = PATIENCE_MILLISECONDS;;) {
        if (poll(&(struct pollfd){client->socket, POLLIN}, 1, patience) == 0) {
            report("still waiting for %s; `weir session list --json` gives its pid", name);
            patience = -1;
        }
        cleanup_json json_t *reply = NULL;
        if (!client_fill(client, err) || !client_next(client, &reply, err))
            return err->code == EPIPE;
        cleanup_json json_t *result = reply ? client_result(reply, err) : NULL;
        if (reply && !result)
            return false;
    }
}

int cli_session_stop(const char *state_root, const char *name, struct error *err)
{
    cleanup_client struct api_client client = {registry_connect(state_root, name, err)};
    bool was_running = client.socket >= 0;
    if (was_running ? !ask_to_stop(&client, name, err) : err->code != ENOENT)
        return -1;
    was_running |= registry_await_end(state_root, name);
    cleanup_buffer struct buffer log = {0};
    cleanup_json json_t *entry = registry_collect(state_root, name, &log);
    if (!entry)
        return was_running ? 0 : -1;
    cleanup_buffer struct buffer safe = {0};
    text_add_printable(&safe, buffer_span(&log), KEEP_NEWLINES);
    fputs(buffer_string(&safe), stderr);
    if (string_equal(member(entry, "state"), "stopped"))
        return 0;
    if (json_is_string(json_object_get(entry, "error")))
        report("the session %s failed: %s", name, member(entry, "error"));
    else
        report("the session %s was killed", name);
    return EXIT_NEGATIVE;
}

static int stop(char **argv, struct arena *arena, struct error *err)
{
    struct target target = {0};
    if (!parse_target(&target, argv,
                      "Ends a session with all that runs in it, and prints what it has reported.",
                      arena, err))
        return -1;
    int status = cli_session_stop(target.place.state_root, target.name, err);
    if (review_is_pending(target.place.state_root, target.name))
        report(REVIEW_IS_KEPT, target.name, target.name);
    return status;
}

static json_t *ask_to_reload(struct api_client *client, struct string_list accepted,
                             struct error *err)
{
    json_t *hashes = json_array();
    VEC_EACH (hash, &accepted)
        json_array_append_new(hashes, wire_from_text(*hash));
    cleanup_json json_t *reply =
        client_exchange(client, "session.reload", json_pack("{s:o}", "accept", hashes), err);
    json_t *data = json_object_get(json_object_get(reply, "error"), "data");
    fputs(text_in(data, "difference"), stderr);
    return reply ? client_result(reply, err) : NULL;
}

static int reload(char **argv, struct arena *arena, struct error *err)
{
    struct string_list accepted = {0};
    const struct cli_option options[] = {
        {"accept", "SHA256", "Vouch for a flag's file that a sandbox could have written",
         .list = &accepted},
        {0},
    };
    struct target target = {.options = options};
    if (!parse_target(&target, argv,
                      "Has a session read its policies again. If they are bad, the old ones stay.",
                      arena, err))
        return -1;
    cleanup_client struct api_client client = {
        registry_connect(target.place.state_root, target.name, err)};
    cleanup_json json_t *result = client.socket < 0 ? NULL : ask_to_reload(&client, accepted, err);
    if (!result)
        return -1;
    printf("%s %s the policy %.12s\n", target.name,
           json_is_true(json_object_get(result, "changed")) ? "now has" : "still has",
           member(result, "policy"));
    return 0;
}

const struct cli_command cli_session_verbs[] = {
    {"start", "Start a session that lasts until it is stopped", .attempt = start},
    {"exec", "Run a command in a session", cli_session_exec},
    {"list", "List the sessions", .attempt = list},
    {"stop", "End a session", .attempt = stop},
    {"reload", "Have a session read its policies again", .attempt = reload},
    {"diff", "Print a review's changes as a patch", .attempt = cli_session_diff},
    {"apply", "Write a review's changes to the real workspace", .attempt = cli_session_apply},
    {"discard", "Drop a review, or one of its snapshots", .attempt = cli_session_discard},
    {"snapshot", "Keep a review's files as they are now", .attempt = cli_session_snapshot},
    {"snapshots", "List a review's snapshots", .attempt = cli_session_snapshots},
    {"restore", "Return a review's files to a snapshot", .attempt = cli_session_restore},
    {"fork", "Start a session on a copy of a review", .attempt = cli_session_fork},
    {0},
};

int cli_session(char **argv)
{
    return cli_dispatch("weir session", cli_session_verbs, argv);
}
