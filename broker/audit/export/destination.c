#include "broker/audit/export/destination.h"

#include <limits.h>
#include <sys/param.h>

#include "broker/command/redact.h"
#include "common/address.h"
#include "common/file.h"
#include "common/text/text.h"
#include "common/version.h"
#include "mcp-proxy/json/scan.h"
#include "net-gateway/http/target.h"

#define LOGS_PATH "/v1/logs"

enum {
    DEFAULT_TIMEOUT_MILLISECONDS = 10000,
    MAX_HEADER_FILE_BYTES = 64 << 10,
};

/* A value, which may be NULL, and the option or variable that it came from. */
struct setting {
    const char *value;
    const char *source;
};

static struct setting from_variable(const char *name)
{
    const char *value = getenv(name);
    return (struct setting){value && *value ? value : NULL, name};
}

static struct setting either(struct setting first, struct setting second)
{
    return first.value ? first : second;
}

#define FOR_LOGS(name) from_variable("OTEL_EXPORTER_OTLP_LOGS_" name)
#define FOR_ALL(name) from_variable("OTEL_EXPORTER_OTLP_" name)
#define VARIABLE(name) either(FOR_LOGS(name), FOR_ALL(name))
#define SETTING(typed, option, name) either((struct setting){typed, option}, VARIABLE(name))

static bool read_count(struct setting setting, const char *unit, int64_t *count, struct error *err)
{
    return !setting.value ||
           (span_to_number(span_of(setting.value), 10, count) && *count <= INT_MAX) ||
           fail(err, "%s must be a number of %s", setting.source, unit);
}

static bool ends_with_logs_path(struct span url)
{
    size_t size = strlen(LOGS_PATH);
    return url.size >= size && span_is(span_after(url, url.size - size), LOGS_PATH);
}

static bool choose_url(struct otlp_destination *destination, const char *typed, struct arena *arena,
                       struct error *err)
{
    struct setting endpoint = SETTING(typed, "--endpoint", "ENDPOINT");
    const char *url = endpoint.value ?: "";
    bool is_http = starts_in_any_case(url, "http://") || starts_in_any_case(url, "https://");
    const char *host = is_http ? strstr(url, "//") + 2 : "";
    size_t authority = strcspn(host, "/?#");
    if (!authority)
        return fail(err, "%s must be a URL such as http://localhost:4318", endpoint.source);
    const char *query = host + strcspn(host, "?#"), *at = memrchr(host, '@', authority);
    const char *end = query, *added = "";
    if (typed || !FOR_LOGS("ENDPOINT").value) {
        while (end[-1] == '/')
            end--;
        added = typed && ends_with_logs_path((struct span){host, end - host}) ? "" : LOGS_PATH;
    }
    const char *shown = at ? at + 1 : host;
    struct endpoint to;
    destination->post.is_local =
        endpoint_parse((struct span){shown, host + authority - shown}, &to, arena) &&
        host_classify(to.host) == ADDRESS_LOOPBACK;
    destination->post.url = arena_printf(arena, "%.*s%s%s", (int)(end - url), url, added, query);
    destination->name =
        arena_printf(arena, "%.*s%.*s%s", (int)(host - url), url, (int)(end - shown), shown, added);
    return true;
}

static bool choose_encoding(struct otlp_destination *destination,
                            const struct destination_flags *flags, struct error *err)
{
    struct setting protocol = SETTING(flags->protocol, "--protocol", "PROTOCOL");
    const char *name = protocol.value ?: "protobuf";
    name += starts_in_any_case(name, "http/") ? 5 : 0;
    destination->encoding = strcasecmp(name, "json") == 0 ? OTLP_JSON : OTLP_PROTOBUF;
    if (destination->encoding != OTLP_JSON && strcasecmp(name, "protobuf") != 0)
        return fail(err,
                    "%s is '%s', but Weir speaks http/protobuf and http/json, which a collector "
                    "usually takes on port 4318",
                    protocol.source, protocol.value);
    struct setting compression = SETTING(flags->compression, "--compression", "COMPRESSION");
    destination->post.gzip = compression.value && strcasecmp(compression.value, "gzip") == 0;
    return destination->post.gzip || strcasecmp(compression.value ?: "none", "none") == 0 ||
           fail(err, "%s must be gzip or none", compression.source);
}

static bool choose_file(struct setting setting, const char **path, struct error *err)
{
    *path = setting.value;
    return !*path || access(*path, R_OK) == 0 ||
           fail_errno(err, "cannot read %s, which %s names", *path, setting.source);
}

/* Takes the next of "a=1,b=%32", and decodes it. A name is "" if the item is malformed. */
static bool take_pair(struct span *list, const char **name, const char **value, struct arena *arena)
{
    struct span item = {0}, key;
    while (list->size && !item.size) {
        span_cut(list, ',', &item);
        item = json_trim(item);
    }
    if (!item.size)
        return false;
    bool has_value = span_cut(&item, '=', &key);
    cleanup_buffer struct buffer decoded = {0};
    percent_decode(&decoded, json_trim(item));
    *value = arena_span(arena, buffer_span(&decoded));
    *name = has_value && strlen(*value) == decoded.size ? arena_span(arena, json_trim(key)) : "";
    return true;
}

static bool is_header(const char *name, const char *value)
{
    return is_http_token(span_of(name)) && !strpbrk(value, "\r\n");
}

/* It takes the place of one with that name. */
static void set_header(string_vec *headers, const char *name, const char *value,
                       struct arena *arena)
{
    /* libcurl takes "Name:" for a removal, and "Name;" for an empty value. */
    const char *line = arena_printf(arena, "%s%s%s", name, *value ? ": " : ";", value);
    VEC_EACH (old, headers) {
        if (strcspn(*old, ":;") == strlen(name) && starts_in_any_case(*old, name)) {
            *old = line;
            return;
        }
    }
    vec_push(headers, line);
}

static bool add_header_lines(string_vec *headers, struct span lines, const char *source,
                             struct arena *arena, struct error *err)
{
    span_skip(&lines, BYTE_ORDER_MARK);
    for (struct span line; lines.size;) {
        span_cut(&lines, '\n', &line);
        char *name = arena_span(arena, json_trim(line)), *colon = strpbrk(name, ":=");
        if (!*name || *name == '#')
            continue;
        if (!colon || (*colon = '\0', !is_header(name, colon + 1)))
            return fail(err, "%s has something that is not of the form 'Name: value'", source);
        set_header(headers, name, colon + 1 + strspn(colon + 1, " \t"), arena);
    }
    return true;
}

static bool check_privacy(const struct post_settings *post, struct error *err)
{
    if (post->is_local || starts_in_any_case(post->url, "https://") ||
        strcasecmp(VARIABLE("INSECURE").value ?: "", "true") == 0)
        return true;
    bool has_credential = holds_credential(post->url);
    VEC_EACH (header, &post->headers)
        has_credential |=
            starts_in_any_case(*header, "Authorization:") || holds_credential(*header);
    return !has_credential ||
           fail(err, "a credential would cross the network unencrypted. Use an https:// endpoint, "
                     "or if you trust that network, set OTEL_EXPORTER_OTLP_INSECURE=true");
}

static bool choose_headers(struct otlp_destination *destination, struct error *err)
{
    const struct destination_flags *flags = destination->flags;
    string_vec *headers = &destination->post.headers;
    struct arena *arena = &destination->header_texts;
    struct setting variable = VARIABLE("HEADERS");
    struct span list = span_of(variable.value ?: "");
    for (const char *name, *value; take_pair(&list, &name, &value, arena);) {
        if (!is_header(name, value))
            return fail(err, "%s must be of the form name=value,name=value", variable.source);
        set_header(headers, name, value, arena);
    }
    if (flags->header_file) {
        cleanup_buffer struct buffer text = {0};
        cleanup_fd int fd = open(flags->header_file, O_RDONLY | O_CLOEXEC); /* it may be a pipe */
        if (fd < 0)
            return fail_errno(err, "cannot read %s", flags->header_file);
        if (!fd_read_all(fd, MAX_HEADER_FILE_BYTES, &text, err))
            return fail_within(err, "cannot read %s", flags->header_file);
        if (!add_header_lines(headers, buffer_span(&text), flags->header_file, arena, err))
            return false;
    }
    for (size_t i = 0; i < flags->headers.count; i++) {
        if (!add_header_lines(headers, span_of(flags->headers.items[i]), "--header", arena, err))
            return false;
    }
    set_header(headers, "Content-Type",
               destination->encoding == OTLP_JSON ? "application/json" : "application/x-protobuf",
               arena);
    return check_privacy(&destination->post, err);
}

bool destination_choose(struct otlp_destination *destination, const struct destination_flags *flags,
                        struct arena *arena, struct error *err)
{
    *destination = (struct otlp_destination){{.timeout_milliseconds = DEFAULT_TIMEOUT_MILLISECONDS},
                                             .flags = flags};
    struct post_settings *post = &destination->post;
    if (!choose_url(destination, flags->endpoint, arena, err) ||
        !choose_encoding(destination, flags, err) || !choose_headers(destination, err) ||
        !read_count(VARIABLE("TIMEOUT"), "milliseconds", &post->timeout_milliseconds, err) ||
        !choose_file(SETTING(flags->ca, "--ca", "CERTIFICATE"), &post->ca, err) ||
        !choose_file(SETTING(flags->client_cert, "--client-cert", "CLIENT_CERTIFICATE"),
                     &post->client_cert, err) ||
        !choose_file(SETTING(flags->client_key, "--client-key", "CLIENT_KEY"), &post->client_key,
                     err))
        return false;
    return post->client_cert || !post->client_key ||
           fail(err, "a client's key needs its certificate; give --client-cert");
}

/* A pipe can be read only once. A file that is missing, empty or malformed is being replaced. */
void destination_refresh(struct otlp_destination *destination)
{
    const char *path = destination->flags->header_file;
    struct stat status;
    if (!path || stat(path, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return;
    struct otlp_destination fresh = *destination;
    fresh.post.headers = (string_vec){0};
    fresh.header_texts = (struct arena){0};
    if (choose_headers(&fresh, &(struct error){0})) {
        destination_free(destination);
        *destination = fresh;
    } else {
        destination_free(&fresh);
    }
}

void destination_free(struct otlp_destination *destination)
{
    free(destination->post.headers.items);
    arena_free(&destination->header_texts);
}

/* The first of a name counts. */
static void add_text(otlp_attributes *attributes, const char *name, const char *text)
{
    VEC_EACH (earlier, attributes) {
        if (span_is(earlier->name, name))
            return;
    }
    if (text)
        vec_push(attributes, (struct field){span_of(name), value_string(span_of(text))});
}

bool describe_resource(otlp_attributes *resource, const char *path, const char *identity,
                       struct arena *arena, struct error *err)
{
    add_text(resource, "weir.history.id", identity);
    add_text(resource, "service.name", from_variable("OTEL_SERVICE_NAME").value);
    struct setting given = from_variable("OTEL_RESOURCE_ATTRIBUTES");
    struct span list = span_of(given.value ?: "");
    for (const char *name, *value; take_pair(&list, &name, &value, arena);) {
        if (!*name)
            return fail(err, "%s must be of the form name=value,name=value", given.source);
        add_text(resource, name, value);
    }
    char *host = arena_new(arena, char, HOST_NAME_MAX + 1);
    gethostname(host, HOST_NAME_MAX);
    add_text(resource, "service.name", "weir");
    add_text(resource, "service.version", WEIR_VERSION);
    add_text(resource, "host.name", host);
    add_text(resource, "weir.history.path", path);
    return true;
}

bool choose_longest_value(size_t *bytes, struct error *err)
{
    int64_t count = 0;
    struct setting limit = either(from_variable("OTEL_LOGRECORD_ATTRIBUTE_VALUE_LENGTH_LIMIT"),
                                  from_variable("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"));
    bool is_valid = read_count(limit, "bytes", &count, err);
    *bytes = limit.value ? MAX(count, SHORTEST_VALUE_LIMIT) : 0;
    return is_valid;
}
