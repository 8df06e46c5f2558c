#include "broker/hook/dialect.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool is_true(struct json value)
{
    return span_is(value.text, "true");
}

static bool is_failure_event(struct json event)
{
    return json_is(json_member(event, "hook_event_name"), "PostToolUseFailure");
}

static enum tool_outcome outcome_for_claude(struct json event)
{
    struct json response = json_member(event, "tool_response");
    if (is_failure_event(event) || is_true(json_member(response, "interrupted")) ||
        is_true(json_member(response, "isError")))
        return TOOL_FAILED;
    bool goes_on = is_true(json_member(json_member(event, "tool_input"), "run_in_background")) ||
                   is_given(json_member(response, "backgroundTaskId"));
    return goes_on ? TOOL_UNKNOWN : TOOL_SUCCEEDED;
}

static bool patch_failed(struct json response)
{
    cleanup_buffer struct buffer scratch = {0};
    struct span text = json_bytes(response, &scratch);
    return span_skip(&text, "Exit code: ") && !span_skip(&text, "0");
}

/* Of a command, Codex gives only the output, whatever its status was. */
static enum tool_outcome outcome_for_codex(struct json event)
{
    struct json response = json_member(event, "tool_response");
    int64_t status;
    if (is_failure_event(event) || is_true(json_member(response, "isError")))
        return TOOL_FAILED;
    if (json_is(json_member(event, "tool_name"), "apply_patch"))
        return patch_failed(response) ? TOOL_FAILED : TOOL_SUCCEEDED;
    if (!json_is(json_member(event, "tool_name"), "Bash"))
        return TOOL_SUCCEEDED;
    if (json_whole_number(json_member(response, "exit_code"), &status))
        return status ? TOOL_FAILED : TOOL_SUCCEEDED;
    return TOOL_UNKNOWN;
}

/* Takes the last line off `*text` if it starts with `prefix`. */
static bool drop_last_line(struct span *text, const char *prefix)
{
    const char *end = text->size ? memrchr(text->data, '\n', text->size) : NULL;
    struct span line = span_after(*text, end ? end + 1 - text->data : 0);
    if (!span_skip(&line, prefix))
        return false;
    text->size = end ? end - text->data : 0;
    return true;
}

/* Gemini tells of a command's failure only in the text for the model, in lines that follow the
 * output. So output can pose as a failure, but not as a success. */
static enum tool_outcome outcome_of_gemini_command(struct span text)
{
    struct span opening;
    bool wrapped = drop_last_line(&text, "</untrusted_context>");
    if (wrapped)
        span_cut(&text, '\n', &opening);
    opening = text;
    drop_last_line(&text, "Process Group PGID: ");
    drop_last_line(&text, "Background PIDs: ");
    if (drop_last_line(&text, "Signal: ") || drop_last_line(&text, "Exit Code: "))
        return TOOL_FAILED;
    /* It was cancelled or moved to the background, or a model has summarised the text. */
    if (wrapped ? !span_skip(&opening, "Output: ") : span_skip(&opening, "Command "))
        return TOOL_UNKNOWN;
    return TOOL_SUCCEEDED;
}

static enum tool_outcome outcome_for_gemini(struct json event)
{
    struct json response = json_member(event, "tool_response");
    if (is_given(json_member(response, "error")))
        return TOOL_FAILED;
    if (!json_is(json_member(event, "tool_name"), "run_shell_command"))
        return TOOL_SUCCEEDED;
    struct json text = json_member(response, "llmContent");
    if (!is_string(text) || is_true(json_member(json_member(event, "tool_input"), "is_background")))
        return TOOL_UNKNOWN;
    cleanup_buffer struct buffer scratch = {0};
    return outcome_of_gemini_command(json_bytes(text, &scratch));
}

static const struct known_tool claude_tools[] = {
    {"Bash", "command", HOLDS_SHELL},
    {"Monitor", "command", HOLDS_SHELL},
    {"PowerShell", "command", HOLDS_SHELL},
    {"Read", "file_path", HOLDS_FILE},
    {"Write", "file_path", HOLDS_FILE},
    {"Edit", "file_path", HOLDS_FILE},
    {"MultiEdit", "file_path", HOLDS_FILE},
    {"NotebookEdit", "notebook_path", HOLDS_FILE},
    {"Glob", "path", HOLDS_FILE},
    {"Grep", "path", HOLDS_FILE},
    {0},
};

static const struct known_tool codex_tools[] = {
    {"Bash", "command", HOLDS_SHELL},
    {"apply_patch", "command", HOLDS_PATCH},
    {"view_image", "path", HOLDS_FILE},
    {0},
};

static const struct known_tool gemini_tools[] = {
    {"run_shell_command", "command", HOLDS_SHELL}, {"read_file", "file_path", HOLDS_FILE},
    {"write_file", "file_path", HOLDS_FILE},       {"replace", "file_path", HOLDS_FILE},
    {"list_directory", "dir_path", HOLDS_FILE},    {"glob", "dir_path", HOLDS_FILE},
    {"grep_search", "dir_path", HOLDS_FILE},       {0},
};

/* Codex has taken over Claude Code's events and replies. */
#define AS_CLAUDE_CODE                                                                            \
    .before = "PreToolUse", .after = NAMES("PostToolUse", "PostToolUseFailure"),                  \
    .others = NAMES("PermissionRequest", "PermissionDenied", "UserPromptSubmit", "Stop",          \
                    "SubagentStart", "SubagentStop", "PreCompact", "PostCompact", "SessionStart", \
                    "SessionEnd", "Notification"),                                                \
    .refusal_start = "{\"hookSpecificOutput\":{\"hookEventName\":\"PreToolUse\","                 \
                     "\"permissionDecision\":\"deny\",\"permissionDecisionReason\":",             \
    .refusal_end = "}}\n"

const struct dialect dialects[] = {
    {"claude", 570, "CLAUDE_PROJECT_DIR", claude_tools, AS_CLAUDE_CODE,
     .outcome = outcome_for_claude},
    {"codex", 570, NULL, codex_tools, AS_CLAUDE_CODE, .outcome = outcome_for_codex},
    {"gemini", 50, "GEMINI_PROJECT_DIR", gemini_tools, .before = "BeforeTool",
     .after = NAMES("AfterTool"),
     .others =
         NAMES("BeforeAgent", "AfterAgent", "BeforeModel", "AfterModel", "BeforeToolSelection",
               "PreCompress", "SessionStart", "SessionEnd", "Notification"),
     .outcome = outcome_for_gemini,
     .refusal_start = "{\"decision\":\"deny\",\"reason\":", .refusal_end = "}\n"},
    {0},
};
