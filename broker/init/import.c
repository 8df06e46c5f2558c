#include "broker/init/import.h"

#include "broker/config/keys/servers.h"
#include "broker/init/dialects.h"
#include "broker/init/entries.h"
#include "broker/init/existing.h"
#include "broker/view/named_files.h"
#include "common/file.h"
#include "common/path.h"
#include "common/text/text.h"

enum {
    MAX_ENTRIES = 64,
    MAX_IMPORTED_BYTES = SETTINGS_MAX_BYTES / 4,
};

#define INDENT "      "

/* Programs that fetch what they run. */
static const struct {
    const char *const *programs;
    const char *ecosystem;
} fetchers[] = {
    {(const char *const[]){"npx", "npm", "pnpx", "pnpm", "bunx", "bun", "deno", "yarn", NULL},
     "npm"},
    {(const char *const[]){"yarn", NULL}, "yarn"},
    {(const char *const[]){"uvx", "uv", "pipx", NULL}, "python"},
    {(const char *const[]){"go", NULL}, "go"},
    {(const char *const[]){"cargo", NULL}, "cargo"},
};

/* Each name in `members`, and in those, needs no escape. */
static void add_section(struct buffer *json, const char *key, json_t *members)
{
    if (!json_object_size(members))
        return;
    buffer_printf(json, ",\n  \"%s\": {", key);
    const char *name, *part, *outer = "";
    json_t *member, *value;
    json_object_foreach (members, name, member) {
        buffer_printf(json, "%s\n    \"%s\": {", outer, name);
        const char *inner = "";
        json_object_foreach (member, part, value) {
            buffer_printf(json, "%s\n      \"%s\": ", inner, part);
            settings_write_inline(json, value);
            inner = ",";
        }
        buffer_add_string(json, "\n    }");
        outer = ",";
    }
    buffer_add_string(json, "\n  }");
}

void import_add_settings(const struct import *import, struct buffer *json)
{
    add_section(json, "secrets", import->secrets);
    add_section(json, "mcp", import->servers);
}

static bool check_apart(const struct settings *settings, const struct needs *needs,
                        struct error *err)
{
    size_t last = settings->network.servers.count - 1;
    const struct config nothing_else = {0};
    CLEANUP(view_free)
    struct view writers = view_of_writers(needs->workspace, &nothing_else, NULL, needs->arena);
    return server_check_apart(&writers, settings->network.servers.items[last].name,
                              &settings->launches[last], err);
}

/* Loads the servers as `weir run` will, so that none of them can keep it from starting. */
static bool load(const struct import *import, const struct needs *needs, struct settings *settings,
                 struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    buffer_add_string(&text, "{\"env\": {}");
    import_add_settings(import, &text);
    buffer_add_char(&text, '}');
    if (text.size > MAX_IMPORTED_BYTES)
        return fail(err, "with it, the servers would take more than %d bytes", MAX_IMPORTED_BYTES);
    struct path_bases bases = {needs->workspace->root, needs->workspace->home};
    if (settings_parse(settings, &(struct json_file){SETTINGS_FILE, buffer_span(&text)}, bases,
                       needs->arena, err))
        return check_apart(settings, needs, err);
    const char *reason = strstr(err->message, ": ") + 2; /* after a place in no file */
    return fail(err, "%s", arena_span(needs->arena, (struct span){reason, strcspn(reason, "\n")}));
}

static json_t *member_of(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

/* The agent's environment, with the user's mirrors in it, is not the server's. */
static void add_registries(struct needs *needs, const char *name, const char *program,
                           json_t *server)
{
    for (size_t i = 0; i < COUNT_OF(fetchers); i++) {
        if (!string_is_among(path_name(program), fetchers[i].programs))
            continue;
        cleanup_vec string_vec variables = {0};
        needs_find_for_server(needs, name, fetchers[i].ecosystem, &variables);
        VEC_EACH (variable, &variables) {
            struct span value = span_of(*variable), key;
            span_cut(&value, '=', &key);
            cleanup_json json_t *one = json_pack("{s%s}", key.data, key.size, value.data);
            json_object_update_missing(member_of(member_of(server, "env"), "set"), one);
        }
    }
}

static void describe_remote(const struct mcp_server *server, const json_t *entry,
                            struct arena *arena, struct buffer *out)
{
    enum address_class class = host_classify(server->at.host);
    buffer_printf(out, "%s\n", json_string_value(json_object_get(entry, "url")));
    if (class == ADDRESS_LOOPBACK)
        buffer_add_string(out, INDENT "That is a service on this machine, outside the sandbox.\n");
    if (class == ADDRESS_PRIVATE)
        buffer_printf(out, INDENT "To reach it, add \"private\": [\"%s\"] to \"network\".\n",
                      endpoint_text(server->at, 0, arena));
}

static bool is_folder_outside(const char *word, const struct workspace *workspace)
{
    struct stat status;
    return *word == '/' && !path_below(word, workspace->root) && stat(word, &status) == 0 &&
           S_ISDIR(status.st_mode);
}

static void describe_local(const struct server_launch *launch, const struct workspace *workspace,
                           struct buffer *out)
{
    bool names_folder = false;
    VEC_EACH (word, &launch->command) {
        text_add_shell_word(out, *word);
        buffer_add_char(out, word + 1 < launch->command.items + launch->command.count ? ' ' : '\n');
        names_folder |= is_folder_outside(*word, workspace);
    }
    VEC_EACH (variable, &launch->env_set) {
        buffer_add_string(out, INDENT "It gets ");
        text_add_shell_word(out, *variable);
        buffer_add_char(out, '\n');
    }
    if (launch->kept_apart)
        buffer_add_string(out, INDENT "It holds more than the agent, so it does not see the "
                                      "workspace unless you set its \"workspace\".\n");
    if (names_folder)
        buffer_add_string(out, INDENT "It sees no folder outside the workspace until its \"files\" "
                                      "has that.\n");
    if (string_is_among(path_name(launch->command.items[0]),
                        (const char *[]){"docker", "podman", NULL}))
        buffer_add_string(out, INDENT "Containers cannot start in a sandbox; run the server's own "
                                      "program instead.\n");
}

static void accept_last(struct import *import, const struct settings *settings,
                        const struct conversion *conversion, struct needs *needs)
{
    size_t last = settings->network.servers.count - 1;
    const struct server_launch *launch = &settings->launches[last];
    json_t *entry = json_object_get(import->servers, conversion->name);
    buffer_printf(&import->report, "  %s: ", conversion->name);
    if (launch->command.count) {
        describe_local(launch, needs->workspace, &import->report);
        add_registries(needs, conversion->name, launch->command.items[0], entry);
    } else {
        describe_remote(&settings->network.servers.items[last], entry, needs->arena,
                        &import->report);
    }
    VEC_EACH (line, &conversion->advice)
        buffer_printf(&import->report, INDENT "%s\n", *line);
}

static void conversion_free(struct conversion *conversion)
{
    json_decref(conversion->secrets);
    free(conversion->advice.items);
}

static bool import_entry(struct import *import, const char *name, json_t *entry,
                         struct needs *needs, struct error *err)
{
    if (!is_server_name(name))
        return fail(err, SERVER_NAME_RULE);
    CLEANUP(conversion_free)
    struct conversion conversion = {arena_string(needs->arena, name), json_copy(import->secrets),
                                    import->reserved, needs->workspace, needs->arena};
    json_t *server = entry_convert(&conversion, entry, err);
    if (!server)
        return false;
    json_object_set_new(import->servers, name, server);
    struct settings settings;
    if (!load(&(struct import){import->servers, conversion.secrets}, needs, &settings, err)) {
        json_object_del(import->servers, name);
        return false;
    }
    json_object_update(import->secrets, conversion.secrets);
    accept_last(import, &settings, &conversion, needs);
    return true;
}

static void note_left_out(struct needs *needs, const char *what, const char *why)
{
    cleanup_buffer struct buffer line = {0};
    text_add_printable(&line, span_of(arena_printf(needs->arena, "%s: %s", what, why)),
                       ESCAPE_NEWLINES);
    needs_note(needs, "Not imported: %s.", line.data);
}

struct import import_start(json_t *settings)
{
    return (struct import){json_object(),
                           json_deep_copy(json_object_get(settings, "secrets")) ?: json_object(),
                           json_object(), .present = json_object_get(settings, "mcp")};
}

bool import_has(const struct import *import, const char *server)
{
    return json_object_get(import->servers, server) || json_object_get(import->present, server);
}

static void import_named(struct import *import, const char *name, json_t *entry, const char *place,
                         struct needs *needs)
{
    const char *what = arena_printf(needs->arena, "the MCP server \"%.100s\"", name);
    const char *earlier = json_string_value(json_object_get(import->places, name));
    struct error err;
    if (earlier)
        note_left_out(needs, what,
                      arena_printf(needs->arena,
                                   "%s has it too, but the one from %s serves for both", place,
                                   earlier));
    else if (client_entry_proxied(entry))
        note_left_out(
            needs, what,
            "it is `weir mcp proxy` already; put its real command in \"mcp\" in weir.json");
    else if (!import_entry(import, name, entry, needs, &err))
        note_left_out(needs, what, err.message);
    else
        json_object_set_new(import->places, name, json_string(place));
}

void import_entries(struct import *import, json_t *entries, const struct client_format *format,
                    const char *place, struct needs *needs)
{
    size_t count = 0, before = json_object_size(import->servers);
    const char *name;
    json_t *entry;
    json_object_foreach (entries, name, entry) {
        if (++count > MAX_ENTRIES) {
            needs_note(needs, "Not imported: the MCP servers after the first %d.", MAX_ENTRIES);
            break;
        }
        cleanup_json json_t *usual = entry_in_usual_form(entry, format);
        if (!json_object_get(import->present, name))
            import_named(import, name, usual, place, needs);
    }
    if (json_object_size(import->servers) > before)
        vec_push(&import->sources, place);
}

void import_find(struct import *import, const struct client_format *format, struct needs *needs)
{
    cleanup_client_file struct client_file file = {format};
    struct error err;
    size_t before = json_object_size(import->servers);
    if (client_file_read(&file, needs->workspace, needs->arena, &err))
        import_entries(import, file.entries, format, format->name, needs);
    else
        note_left_out(needs, "the project's MCP servers", err.message);
    import->has_projects |= json_object_size(import->servers) > before;
}

void import_free(struct import *import)
{
    json_decref(import->servers);
    json_decref(import->secrets);
    json_decref(import->places);
    json_decref(import->reserved);
    free(import->sources.items);
    buffer_free(&import->report);
}

void import_add_rules(const struct import *import, struct buffer *policy)
{
    const char *name;
    json_t *server;
    json_object_foreach (import->servers, name, server) {
        buffer_printf(policy,
                      "// From %s: every call to the server %s.\n"
                      "@id(\"mcp-%s\")\n"
                      "permit (principal, action == Action::\"mcp:call\", resource)\n"
                      "when { context.input.server == \"%s\" };\n\n",
                      json_string_value(json_object_get(import->places, name)), name, name, name);
    }
}

void import_describe(const struct import *import, struct buffer *out)
{
    if (!import->report.size)
        return;
    bool is_one = import->sources.count == 1;
    buffer_add_string(out, "Imported these MCP servers from ");
    VEC_EACH (place, &import->sources)
        buffer_printf(out, "%s, ", *place);
    buffer_printf(out,
                  "with every call permitted. Whoever wrote\n%s chose them, so check each:\n%s"
                  "%s unchanged; in a session, the agent sees each as `weir mcp proxy "
                  "NAME`. To let a\nlocal one reach a host, permit that when "
                  "context.input.ancestors.contains(\"mcp:NAME\").\n\n",
                  is_one ? "that file" : "those files", import->report.data,
                  is_one ? "That file is" : "The files are");
}
