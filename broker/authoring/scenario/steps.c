#include "broker/authoring/scenario/steps.h"

#include <ctype.h>
#include <strings.h>

#include "broker/mcp/calls.h"
#include "common/text/text.h"
#include "net-gateway/http/syntax.h"
#include "policy-lang/cedar/extension.h"

static bool is_assignment(const char *word)
{
    size_t size = 0;
    while (isalnum((unsigned char)word[size]) || word[size] == '_')
        size++;
    return size && word[size] == '=';
}

static bool parse_run(struct scanner *scanner, struct step *step)
{
    struct string_list *argv = &step->argv;
    if (!scan_words(scanner, SHELL_WORD, "a command, as in `run make test`", argv))
        return false;
    const char *const none[] = {NULL};
    for (; argv->count && is_assignment(argv->items[0]); argv->count--)
        step->overrides |= overrides_in((const char *const[]){*argv->items++, NULL}, none);
    if (argv->count == 0 || !*argv->items[0])
        return fail_here(scanner, "the command names no program");
    return !string_equal(argv->items[0], "cd") ||
           fail_here(scanner, "`cd` is a step of its own; leave out `run`");
}

static bool parse_url(struct scanner *scanner, struct request_sketch *request)
{
    const char *url = scan_word(scanner, PLAIN_WORD, "a URL, such as https://example.com/path");
    if (!url || sketch_set_url(request, url, scanner->arena, scanner->err))
        return url;
    if (!request->scheme)
        error_append(scanner->err, "; for another protocol, write `connect HOST:PORT`");
    scanner_blame(scanner);
    return false;
}

static bool parse_body(struct scanner *scanner, struct span *body)
{
    if (scan_at_object(scanner))
        return scan_object(scanner, body);
    const char *text = scan_word(scanner, PLAIN_WORD, "the body, in quotes or as a JSON object");
    *body = span_of(text ?: "");
    return text;
}

static const char *parse_header(struct scanner *scanner)
{
    const char *line = scan_word(scanner, PLAIN_WORD, "a header, such as \"Accept: text/html\"");
    struct header header;
    if (!line || http1_parse_header(span_of(line), &header, scanner->arena, scanner->err))
        return line;
    scanner_blame(scanner);
    return NULL;
}

static bool parse_request_details(struct scanner *scanner, struct request_sketch *request)
{
    static const char *const details[] = {"sending", "body", "header", NULL};
    cleanup_vec VEC(const char *) headers = {0};
    request->body = SPAN("");
    for (bool parsed = true; scan_has_word(scanner);) {
        if (scan_phrase(scanner, "sending unknown")) {
            request->size = UNKNOWN_LENGTH;
        } else if (scan_phrase(scanner, "sending")) {
            parsed = scan_size(scanner, &request->size);
        } else if (scan_phrase(scanner, "body")) {
            parsed = parse_body(scanner, &request->body);
        } else if (scan_phrase(scanner, "header")) {
            vec_push(&headers, parse_header(scanner));
            parsed = headers.items[headers.count - 1];
        } else {
            parsed = scan_fail_unknown(scanner, "-> or a detail of the request", details);
        }
        if (!parsed)
            return false;
    }
    request->headers = scan_keep(scanner, headers.items, headers.count);
    request->size = request->size ?: (int64_t)request->body.size;
    return (uint64_t)request->size >= request->body.size ||
           fail_here(scanner, "the body is longer than `sending` says");
}

static bool parse_request(struct scanner *scanner, struct step *step)
{
    const char *method = arena_span(scanner->arena, scan_peek_letters(scanner));
    scan_mark(scanner, method);
    step->request.method = text_recased(scanner->arena, method, toupper);
    return parse_url(scanner, &step->request) && parse_request_details(scanner, &step->request);
}

static bool at_detail(struct scanner scanner)
{
    return scan_phrase(&scanner, "sending") || scan_phrase(&scanner, "header");
}

static bool parse_push(struct scanner *scanner, struct step *step)
{
    struct request_sketch *request = &step->request;
    if (!parse_url(scanner, request))
        return false;
    request->method = "POST";
    request->target = arena_printf(scanner->arena, "%s/git-receive-pack", request->target);
    cleanup_vec VEC(const char *) refs = {0};
    do {
        const char *ref = scan_word(scanner, PLAIN_WORD, "a branch or a ref to push");
        if (!ref)
            return false;
        if (!*ref || strpbrk(ref, ": ") || strchr("+-", *ref))
            return fail_here(scanner,
                             "`push` takes the refs that change on the server, such as "
                             "main or refs/tags/v1; for git's own arguments, write `run git push`");
        vec_push(&refs, starts_with(ref, "refs/")
                            ? ref
                            : arena_printf(scanner->arena, "refs/heads/%s", ref));
    } while (scan_has_word(scanner) && !at_detail(*scanner));
    request->refs = scan_keep(scanner, refs.items, refs.count);
    if (!parse_request_details(scanner, request))
        return false;
    request->size = request->size ?: 1000; /* no push is empty */
    return true;
}

static bool parse_connect(struct scanner *scanner, struct step *step)
{
    const char *to = scan_word(scanner, PLAIN_WORD, "HOST:PORT");
    step->request.scheme = "";
    return to && ((endpoint_parse(span_of(to), &step->request.to, scanner->arena) &&
                   step->request.to.port) ||
                  fail_here(scanner, "expected HOST:PORT, such as github.com:22"));
}

static bool parse_arguments(struct scanner *scanner, struct call_step *call)
{
    call->args = SPAN("{}");
    return !scan_has_word(scanner) || scan_object(scanner, &call->args);
}

static const char *parse_name_in_call(struct scanner *scanner, const char *what)
{
    if (!scan_at_object(scanner))
        return scan_word(scanner, PLAIN_WORD, what);
    (void)fail_here(scanner, "expected %s before the arguments", what);
    return NULL;
}

static bool parse_call(struct scanner *scanner, struct step *step)
{
    static const char *const named[] = {TOOLS_CALL, "prompts/get", NULL};
    struct call_step *call = &step->call;
    call->method = TOOLS_CALL;
    if (!(call->server = parse_name_in_call(scanner, "a server and a tool")) ||
        !(call->tool = parse_name_in_call(scanner, "a server and a tool")))
        return false;
    if (strchr(call->tool, '/')) {
        call->method = call->tool;
        call->tool =
            string_is_among(call->method, named) ? parse_name_in_call(scanner, "a name") : "";
    }
    return call->tool && parse_arguments(scanner, call);
}

static bool parse_tool(struct scanner *scanner, struct step *step)
{
    static const char *const details[] = {"shell", "file", NULL};
    step->call = (struct call_step){"", "", parse_name_in_call(scanner, "a tool")};
    struct call_step *call = &step->call;
    call->args = SPAN("{}");
    call->shell = call->file = "";
    if (!call->tool || (scan_at_object(scanner) && !scan_object(scanner, &call->args)))
        return false;
    while (call->shell && call->file && scan_has_word(scanner)) {
        if (scan_phrase(scanner, "shell"))
            call->shell = scan_word(scanner, PLAIN_WORD, "a command line, in quotes");
        else if (scan_phrase(scanner, "file"))
            call->file = scan_word(scanner, PLAIN_WORD, "a path");
        else
            return scan_fail_unknown(scanner, "-> or a detail of the call", details);
    }
    return call->shell && call->file;
}

static bool parse_file(struct scanner *scanner, struct step *step, enum file_access access)
{
    const char *path = step->file.path = scan_word(scanner, PLAIN_WORD, "a file's path");
    step->file.access = access;
    return path && (*path || fail_here(scanner, "expected a file's path"));
}

static bool parse_read(struct scanner *scanner, struct step *step)
{
    return parse_file(scanner, step, FILE_READ);
}

static bool parse_write(struct scanner *scanner, struct step *step)
{
    return parse_file(scanner, step, FILE_WRITE);
}

/* It is HTTP's method too. */
static bool parse_delete(struct scanner *scanner, struct step *step)
{
    struct scanner ahead = *scanner;
    const char *word = scan_word(&ahead, PLAIN_WORD, "a file's path or a URL");
    if (!word || !strstr(word, "://"))
        return word && parse_file(scanner, step, FILE_DELETE);
    step->kind = STEP_REQUEST;
    step->request.method = "DELETE";
    return parse_url(scanner, &step->request) && parse_request_details(scanner, &step->request);
}

static bool parse_wait(struct scanner *scanner, struct step *step)
{
    return scan_duration(scanner, &step->microseconds);
}

static int weekday_named(const char *word)
{
    static const char *const days[] = {"Monday", "Tuesday",  "Wednesday", "Thursday",
                                       "Friday", "Saturday", "Sunday"};
    for (size_t day = 0; day < COUNT_OF(days); day++) {
        if (strlen(word) >= 3 && strncasecmp(days[day], word, strlen(word)) == 0)
            return (int)day;
    }
    return -1;
}

/* In microseconds, or negative. */
static int64_t read_datetime(const char *text)
{
    struct value datetime = datetime_parse(span_of(text));
    return datetime.type == VALUE_DATETIME ? datetime.number * 1000 : -1;
}

static int64_t read_time_of_day(const char *word, struct arena *arena)
{
    return read_datetime(arena_printf(arena, "1970-01-01T%s%s%sZ",
                                      strcspn(word, ":") == 1 ? "0" : "", word,
                                      strlen(word) <= strlen("09:30") ? ":00" : ""));
}

static bool parse_at(struct scanner *scanner, struct step *step)
{
    static const char *const forms =
        "a time in UTC, such as 17:30, Saturday 09:00 or 2027-01-31 09:00";
    struct string_list words;
    if (!scan_words(scanner, PLAIN_WORD, forms, &words))
        return false;
    words.count -= words.count > 1 && strcasecmp(words.items[words.count - 1], "UTC") == 0;
    struct time_step *at = &step->at;
    *at = (struct time_step){read_datetime(words.items[0]), weekday_named(words.items[0]), -1};
    size_t used = at->date >= 0 || at->weekday >= 0;
    if (used < words.count && !(at->date >= 0 && strchr(words.items[0], 'T'))) {
        at->time = read_time_of_day(words.items[used], scanner->arena);
        used += at->time >= 0;
    }
    return used == words.count || fail_here(scanner, "expected %s", forms);
}

static bool parse_folder(struct scanner *scanner, struct step *step)
{
    return (step->name = scan_word(scanner, SHELL_WORD, "a folder"));
}

static bool parse_name(struct scanner *scanner, struct step *step)
{
    return (step->name = scan_word(scanner, PLAIN_WORD, "a name"));
}

/* Any method but the usual ones is in capitals. */
static bool at_method(struct scanner *scanner)
{
    static const char *const usual[] = {"GET", "HEAD", "POST", "PUT", "PATCH", NULL};
    for (const char *const *method = usual; *method; method++) {
        struct scanner ahead = *scanner;
        if (scan_phrase(&ahead, *method))
            return true;
    }
    size_t capitals = strspn(scanner->at, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return capitals && isblank((unsigned char)scanner->at[capitals]);
}

bool step_parse(struct scanner *scanner, struct step *step)
{
    static const struct {
        const char *name;
        enum step_kind kind;
        bool (*parse)(struct scanner *scanner, struct step *step);
    } verbs[] = {
        {"run", STEP_RUN, parse_run},
        {"push", STEP_REQUEST, parse_push},
        {"connect", STEP_CONNECT, parse_connect},
        {"call", STEP_CALL, parse_call},
        {"tool", STEP_TOOL, parse_tool},
        {"read", STEP_FILE, parse_read},
        {"write", STEP_FILE, parse_write},
        {"delete", STEP_FILE, parse_delete},
        {"wait", STEP_WAIT, parse_wait},
        {"at", STEP_AT, parse_at},
        {"cd", STEP_CD, parse_folder},
        {"agent", STEP_AGENT, parse_name},
        {"session", STEP_SESSION, parse_name},
        {"tree", STEP_TREE, parse_name},
    };
    const char *known[COUNT_OF(verbs) + 5] = {[COUNT_OF(verbs)] = "GET", "POST", "end", "scenario"};
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        known[i] = verbs[i].name;
        if (!scan_phrase(scanner, verbs[i].name))
            continue;
        step->kind = verbs[i].kind;
        return verbs[i].parse(scanner, step);
    }
    step->kind = STEP_REQUEST;
    if (at_method(scanner))
        return parse_request(scanner, step);
    if (scan_phrase(scanner, "expect") || scan_phrase(scanner, "exit") || scan_mark(scanner, "->"))
        return fail_here(scanner, "an outcome follows its step on the same line, as in `run make "
                                  "test -> exit 1` or `run git push -> refused by RULE`");
    if (scan_mark(scanner, "//"))
        return fail_here(scanner, "a comment starts with # here");
    return scan_fail_unknown(scanner, "a step", known);
}
