/* The verbs of `weir session` that keep, restore, fork and drop a review's files. */
#include <stdio.h>

#include "broker/api/client.h"
#include "broker/cli/start.h"
#include "broker/review/fork.h"
#include "broker/review/snapshots.h"
#include "broker/review/store.h"
#include "broker/session/resident.h"
#include "common/members.h"

struct request {
    const char *second; /* the operand after the name, or NULL */
    const char *from;
    bool json;
    struct workspace place;
    struct review review;
};

static void request_close(struct request *request)
{
    review_close(&request->review);
}

#define cleanup_request CLEANUP(request_close)

/* `syntax` lacks --json and the name. */
static bool open_request(struct request *request, char **argv, struct cli_syntax syntax,
                         struct arena *arena, struct error *err)
{
    const struct cli_option json[] = {
        {"json", NULL, "Print the result as JSON", .flag = &request->json}, {0}};
    syntax.options = syntax.options ? cli_join_options(syntax.options, json, arena) : json;
    syntax.min_operands++;
    syntax.max_operands++;
    struct string_list operands;
    if (!cli_parse(&syntax, argv, &operands, arena, err) ||
        !start_find_sessions(&request->place, arena, err))
        return false;
    request->second = operands.items[1];
    return review_lock(&request->review, request->place.state_root, operands.items[0],
                       WAIT_FOR_LOCK, arena, err);
}

/* For a verb that works on the files itself. */
static bool take_up(const struct request *request, struct error *err)
{
    overlay_override_modes();
    return request->review.is_running || snapshot_finish_restoring(&request->review, err);
}

/* The session locks the review itself. Takes `params`. */
static json_t *ask_session(struct request *request, const char *method, json_t *params,
                           struct error *err)
{
    cleanup_json json_t *owned = params;
    review_close(&request->review);
    cleanup_client struct api_client client = {
        registry_connect(request->place.state_root, request->review.name, err)};
    return client.socket < 0 ? NULL : client_call(&client, method, take_pointer(&owned), err);
}

static json_t *text_or_null(const char *text)
{
    return text ? wire_from_text(text) : json_null();
}

/* Takes `result`, which may be NULL, and prints it or else its `member`, if that is not NULL. */
static int print_result(const struct request *request, json_t *result, const char *member,
                        struct error *err)
{
    cleanup_json json_t *owned = result;
    if (!owned)
        return -1;
    if (request->json)
        return session_print(STDOUT_FILENO, owned, true, err) ? 0 : -1;
    if (member)
        puts(json_string_value(json_object_get(owned, member)));
    return 0;
}

int cli_session_snapshot(char **argv, struct arena *arena, struct error *err)
{
    cleanup_request struct request request = {0};
    const struct cli_syntax syntax = {
        "weir session snapshot NAME [LABEL]",
        "Keeps a review's files as they are now, and prints the label, which is a number by "
        "default.",
        .max_operands = 1};
    if (!open_request(&request, argv, syntax, arena, err) || !take_up(&request, err))
        return -1;
    json_t *taken = snapshot_take(&request.review, request.second, err);
    if (json_is_false(json_object_get(taken, "settled")))
        report("a program was changing the files, so the snapshot may mix older and newer ones");
    return print_result(&request, taken, "label", err);
}

int cli_session_snapshots(char **argv, struct arena *arena, struct error *err)
{
    cleanup_request struct request request = {0};
    const struct cli_syntax syntax = {"weir session snapshots NAME",
                                      "Lists a review's snapshots, oldest first."};
    if (!open_request(&request, argv, syntax, arena, err))
        return -1;
    cleanup_json json_t *all = snapshot_list(&request.review);
    if (!request.json)
        printf("%-20s  %8s  %12s  %s\n", "TIME", "FILES", "BYTES", "LABEL");
    size_t i;
    json_t *each;
    json_array_foreach (all, i, each) {
        if (request.json && !session_print(STDOUT_FILENO, each, true, err))
            return -1;
        if (!request.json)
            printf("%-20s  %8lld  %12lld  %s\n",
                   json_string_value(json_object_get(each, "time")) ?: "-",
                   number_in(each, "files"), number_in(each, "bytes"),
                   json_string_value(json_object_get(each, "label")));
    }
    return 0;
}

static json_t *restore(struct request *request, struct arena *arena, struct error *err)
{
    const struct review *review = &request->review;
    if (review->is_running)
        return ask_session(request, "files.restore",
                           json_pack("{s:o}", "label", text_or_null(request->second)), err);
    struct snapshot snapshot;
    overlay_override_modes();
    return snapshot_find(&snapshot, review, request->second, arena, err) &&
                   snapshot_restore(review, &snapshot, err)
               ? snapshot_describe_restore(review, &snapshot, &request->place)
               : NULL;
}

int cli_session_restore(char **argv, struct arena *arena, struct error *err)
{
    cleanup_request struct request request = {0};
    const struct cli_syntax syntax = {
        "weir session restore NAME [LABEL]",
        "Returns a review's files to a snapshot, by default the latest. The history and budgets "
        "stay.",
        .max_operands = 1};
    if (!open_request(&request, argv, syntax, arena, err))
        return -1;
    return print_result(&request, restore(&request, arena, err), NULL, err);
}

/* A running session makes its own forks, so that they get its environment. */
static json_t *make_fork(struct request *request, struct error *err)
{
    if (request->review.is_running)
        return ask_session(request, "files.fork",
                           json_pack("{s:o,s:o}", "name", text_or_null(request->second), "label",
                                     text_or_null(request->from)),
                           err);
    CLEANUP(fork_free)
    struct fork fork = {request->place.state_root, request->second, request->from};
    if (!take_up(request, err) || !fork_begin(&fork, &request->review, NULL, err))
        return NULL;
    review_close(&request->review);
    return fork_finish(&fork, err);
}

int cli_session_fork(char **argv, struct arena *arena, struct error *err)
{
    cleanup_request struct request request = {0};
    const struct cli_option options[] = {
        {"from", "LABEL", "Start from this snapshot, not from the files as they are",
         &request.from},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir session fork NAME [NEW]",
        "Starts a session on a copy of a review, with its settings and history, and prints its "
        "name.",
        options, .max_operands = 1};
    if (!open_request(&request, argv, syntax, arena, err))
        return -1;
    return print_result(&request, make_fork(&request, err), "name", err);
}

/* Its session may take the review with it, if that is blank and was never named. */
static bool discard(struct request *request, struct arena *arena, struct error *err)
{
    struct review *review = &request->review;
    const char *state_root = request->place.state_root, *name = review->name;
    if (review->is_running) {
        review_close(review);
        if (cli_session_stop(state_root, name, err) < 0 && err->code != ENOENT)
            return false;
        if (!review_lock(review, state_root, name, WAIT_FOR_LOCK, arena, err))
            return err->code == ENOENT;
    }
    if (review->is_running)
        return fail(err, "a session is still working in the review %s; try again", name);
    cleanup_buffer struct buffer log = {0};
    json_decref(registry_collect(state_root, name, &log));
    return review_remove(review, err);
}

int cli_session_discard(char **argv, struct arena *arena, struct error *err)
{
    cleanup_request struct request request = {0};
    const struct cli_syntax syntax = {"weir session discard NAME [LABEL]",
                                      "Drops a review with its snapshots, and stops its session. "
                                      "With a label, it drops only that\n"
                                      "snapshot.",
                                      .max_operands = 1};
    if (!open_request(&request, argv, syntax, arena, err))
        return -1;
    if (request.second
            ? !take_up(&request, err) || !snapshot_remove(&request.review, request.second, err)
            : !discard(&request, arena, err))
        return -1;
    return print_result(
        &request,
        json_pack("{s:s,s:o}", "name", request.review.name, "label", text_or_null(request.second)),
        NULL, err);
}
