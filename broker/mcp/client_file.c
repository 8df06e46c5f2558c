#include "broker/mcp/client_file.h"

#include "broker/config/toml.h"
#include "common/file.h"
#include "common/members.h"
#include "common/path.h"
#include "common/text/text.h"
#include "shell-shim/sandbox/mount.h"

enum {
    MAX_FILE_BYTES = 1 << 20,
    MAX_NAMES_SHOWN = 64,
    MAX_NAME_SHOWN = 100,
};

/* What says how a server is reached. The rest of an entry is the client's own business. */
static const char *const transport_keys[] = {"type",
                                             "transport",
                                             "command",
                                             "args",
                                             "env",
                                             "envFile",
                                             "cwd",
                                             "url",
                                             "headers",
                                             "headersHelper",
                                             "oauth",
                                             "httpUrl",
                                             "tcp",
                                             "env_vars",
                                             "bearer_token",
                                             "bearer_token_env_var",
                                             "http_headers",
                                             "env_http_headers",
                                             "http_headers_helper",
                                             "oauth_resource",
                                             "scopes",
                                             "auth"};

const struct client_format usual_client_format = {".mcp.json", "mcpServers", CLIENT_JSON};

/* Lines and columns stay where they are. */
static struct span without_comments(struct span text, struct arena *arena)
{
    char *copy = arena_span(arena, text);
    bool in_string = false;
    for (char *c = copy; *c; c++) {
        if (in_string && *c == '\\' && c[1])
            c++;
        else if (*c == '"')
            in_string = !in_string;
        if (in_string || *c != '/' || (c[1] != '/' && c[1] != '*'))
            continue;
        const char *end = c[1] == '/' ? strchrnul(c, '\n') : strstr(c + 2, "*/");
        if (!end)
            break;
        for (end += *end == '*' ? 2 : 0; c < end; c++)
            *c = *c == '\n' ? '\n' : ' ';
        c--;
    }
    return (struct span){copy, text.size};
}

bool client_file_parse(struct client_file *file, struct span text, struct error *err)
{
    const struct client_format *format = file->format;
    cleanup_arena struct arena arena = {0};
    file->size = text.size;
    if (format->syntax == CLIENT_COMMENTED_JSON)
        text = without_comments(text, &arena);
    file->top =
        (format->syntax == CLIENT_TOML ? toml_parse : json_parse_file)(format->name, text, err);
    if (!file->top) {
        *strchrnul(err->message, '\n') = '\0';
        char *quotation = strstr(err->message, " near '");
        if (quotation)
            *quotation = '\0';
        return false;
    }
    json_t *entries =
        json_object_get(file->top, format->key) ?: json_object_get(file->top, "servers");
    file->entries = json_is_object(entries) ? entries : NULL;
    bool may_lack = format != &usual_client_format || json_object_size(file->top) == 0;
    return file->entries || (json_is_object(file->top) && !entries && may_lack) ||
           fail(err, "%s has no object \"%s\"", format->name, format->key);
}

/* An agent could have made it a link to one of the user's other files. */
bool client_file_read(struct client_file *file, const struct workspace *workspace,
                      struct arena *arena, struct error *err)
{
    const char *name = file->format->name;
    struct path_walk walk = {0};
    if (!path_resolve(&walk, workspace->root, name, err))
        return fail_within(err, "%s", name);
    if (walk.missing)
        return true;
    if (!path_below(walk.resolved, workspace->root))
        return fail(err, "%s is a link that leaves the workspace", name);
    file->path = arena_string(arena, walk.resolved);
    cleanup_fd int folder = open_without_links(AT_FDCWD, path_parent(arena, file->path));
    cleanup_fd int fd = openat(folder, path_name(file->path),
                               O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);
    cleanup_buffer struct buffer text = {0};
    return file_read_opened(fd, name, MAX_FILE_BYTES, &text, err) &&
           client_file_parse(file, buffer_span(&text), err);
}

void client_file_free(struct client_file *file)
{
    json_decref(file->top);
}

json_t *client_entry_for(const char *server)
{
    return json_pack("{ss,s[sss]}", "command", "weir", "args", "mcp", "proxy", server);
}

static const char *word_at(const json_t *words, size_t index)
{
    return json_string_value(json_array_get(words, index)) ?: "";
}

const char *client_entry_proxied(const json_t *entry)
{
    const char *program = text_in(entry, "command");
    const json_t *args = json_object_get(entry, "args");
    if (!string_equal(path_name(program), "weir") || !string_equal(word_at(args, 0), "mcp") ||
        !string_equal(word_at(args, 1), "proxy"))
        return NULL;
    size_t at = 2;
    for (const char *word; *(word = word_at(args, at)) == '-';)
        at += strchr(word, '=') || string_equal(word, "--") ? 1 : 2;
    return word_at(args, at);
}

/* Returns whether that changed it. Inside a session, the proxy takes no options. */
static bool wrap_entry(json_t *entry, const char *server)
{
    cleanup_json json_t *wrapped = client_entry_for(server);
    if (json_equal(json_object_get(entry, "command"), json_object_get(wrapped, "command")) &&
        json_equal(json_object_get(entry, "args"), json_object_get(wrapped, "args")))
        return false;
    for (size_t i = 0; i < COUNT_OF(transport_keys); i++)
        json_object_del(entry, transport_keys[i]);
    return json_object_update(entry, wrapped) == 0;
}

/* Git takes a file of another size for modified, without looking at it. */
static void write_in_size(const struct client_file *file, struct buffer *text)
{
    if (file->format->syntax == CLIENT_TOML) {
        toml_write(text, file->top);
    } else {
        cleanup_free char *spacious = json_dumps(file->top, JSON_INDENT(2));
        cleanup_free char *compact = json_dumps(file->top, JSON_COMPACT);
        if (!spacious || !compact)
            return;
        buffer_add_string(text, strlen(spacious) <= file->size ? spacious : compact);
    }
    while (text->size < file->size)
        buffer_add_char(text, text->size + 1 == file->size ? '\n' : ' ');
}

struct names {
    struct buffer text;
    size_t count;
};

static void names_free(struct names *names)
{
    buffer_free(&names->text);
}

static void names_add(struct names *names, const char *name)
{
    if (++names->count > MAX_NAMES_SHOWN) {
        buffer_add_string(&names->text, names->count == MAX_NAMES_SHOWN + 1 ? " and more" : "");
        return;
    }
    buffer_add_string(&names->text, names->count > 1 ? ", \"" : "\"");
    text_add_printable(&names->text, (struct span){name, strnlen(name, MAX_NAME_SHOWN)},
                       ESCAPE_NEWLINES);
    buffer_add_char(&names->text, '"');
}

void client_file_wrap(struct client_file *file, const struct network_settings *network,
                      struct buffer *text, struct buffer *notice)
{
    CLEANUP(names_free) struct names unguarded = {0}, unknown = {0};
    bool changed = false;
    const char *name;
    json_t *entry;
    json_object_foreach (file->entries, name, entry) {
        const char *proxied = client_entry_proxied(entry);
        const struct mcp_server *server = server_named(network, proxied ?: name);
        if (server && json_is_object(entry))
            changed |= wrap_entry(entry, server->name);
        else if (!server)
            names_add(proxied ? &unknown : &unguarded, proxied ?: name);
    }
    if (changed)
        write_in_size(file, text);
    if (unguarded.count)
        buffer_printf(notice,
                      "%s has %s, which \"mcp\" in weir.json lacks. A server that the "
                      "agent starts itself has only the agent's own reach, and no "
                      "mcp:call events. `weir init --print` shows what to add",
                      file->format->name, unguarded.text.data);
    if (unknown.count)
        buffer_printf(notice,
                      "%s%s runs `weir mcp proxy` for %s, which will fail until "
                      "\"mcp\" in weir.json has it",
                      notice->size ? ".\n" : "", file->format->name, unknown.text.data);
}
