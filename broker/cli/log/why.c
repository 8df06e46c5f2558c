/* `weir log why`: explains one verdict. */
#include "broker/authoring/hindsight/why.h"

#include "broker/cli/log/lacks.h"
#include "broker/cli/reports.h"

struct log_options {
    struct log_source source;
    bool json;
};

static bool parse_id(const char *text, int64_t *id, struct error *err)
{
    return !text || (span_to_number(span_of(text), 10, id) && *id > 0) ||
           fail(err,
                "an id is a number from a refusal or from `weir log`, as in `weir log why 42`");
}

int cli_log_why(char **argv, struct arena *arena, struct error *err)
{
    struct log_options options = {0};
    const struct cli_option table[] = {
        {"json", NULL, "Print one JSON object for each row", .flag = &options.json}, {0}};
    const struct cli_syntax syntax = {
        "weir log why [ID] [options]",
        "Explains the verdict on an action, or with no ID, the latest refusal: the rules, each "
        "condition's value, and the past events that decided it.",
        cli_join_options(log_source_options(&options.source, arena), table, arena), 0, 1};
    struct string_list operands;
    int64_t id = 0;
    if (!cli_parse(&syntax, argv, &operands, arena, err) || !parse_id(operands.items[0], &id, err))
        return -1;
    const char *path = log_source_path(&options.source, arena, err);
    cleanup_snapshot struct snapshot snapshot = {0};
    cleanup_lacks struct lacks lacks = {&snapshot, &options.source, arena};
    if (!path || !snapshot_open(&snapshot, path, err) ||
        (!id && !(why_latest_refusal(&snapshot, &id, err) && lacks_find_latest(&lacks, &id, err))))
        return -1;
    if (!id) {
        report(
            "nothing has been refused. `weir log why ID` explains any action that `weir log` "
            "lists. If a program missed a file, `weir doctor PATH` tells whether the sandbox has "
            "it");
        return EXIT_NEGATIVE;
    }
    json_auto_t *explanation = why_explain(&snapshot, id, err);
    if (!explanation)
        return -1;
    json_auto_t *lacked = json_array();
    json_object_set(explanation, "lacks", lacked);
    if (!lacks_explain(&lacks, json_integer_value(json_object_get(explanation, "id")), lacked, err))
        return -1;
    (options.json ? report_as_json : report_why)(explanation);
    return json_is_false(json_object_get(explanation, "agrees")) ? EXIT_NEGATIVE : 0;
}
