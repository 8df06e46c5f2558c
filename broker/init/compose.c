/* Writes a project's needs as rules, settings and a report. Hosts and paths have only characters
 * that mean nothing special in any of those. */
#include "broker/init/needs.h"

#define INPUT "context.input."
#define READS "[\"GET\", \"HEAD\"].contains(" INPUT "method)"
#define POSTS INPUT "method == \"POST\""

static bool is_tunnel(const struct need *need)
{
    return !url_is_web(&need->url);
}

static bool is_private(const struct need *need)
{
    return need->finding.source == FROM_USER && !need->route;
}

static const char *purpose(const struct need *need)
{
    static const char *const purposes[] = {
        [USE_DOWNLOADS] = "downloads",
        [USE_NPM_REGISTRY] = "downloads and audits",
        [USE_FETCH] = "fetches",
        [USE_REMOTE] = "fetches and pushes",
    };
    return is_tunnel(need) ? "a tunnel" : purposes[need->use];
}

static const char *destination(const struct need *need, struct arena *arena)
{
    return arena_printf(arena, "%s%s", url_origin(&need->url, arena),
                        need->use >= USE_FETCH ? need->url.path : need->below);
}

static void add_id(const struct needs *needs, const struct need *need, struct buffer *out)
{
    size_t number = 1;
    for (const struct need *earlier = needs->list.items; earlier < need; earlier++)
        number += earlier->server == need->server &&
                  string_equal(earlier->finding.group, need->finding.group) &&
                  string_equal(earlier->url.to.host, need->url.to.host);
    buffer_add_string(out, "@id(\"");
    if (need->server)
        buffer_printf(out, "mcp-%s/", need->server);
    buffer_printf(out, "%s-%s", need->finding.group, need->url.to.host);
    if (number > 1)
        buffer_printf(out, "/%zu", number);
    buffer_add_string(out, "\")\n");
}

static void add_download_test(const struct need *need, struct buffer *out)
{
    cleanup_buffer struct buffer reads = {0};
    buffer_add_string(&reads, READS);
    if (*need->below)
        buffer_printf(&reads, " && " INPUT "path like \"%s/*\"", need->below);
    const char *path = need->url.path;
    if (need->use == USE_DOWNLOADS)
        buffer_printf(out, "when { %s };\n", reads.data);
    else
        buffer_printf(out,
                      "when {\n  %s ||\n  " POSTS " && [\n"
                      "    \"%s/-/npm/v1/security/advisories/bulk\",\n"
                      "    \"%s/-/npm/v1/security/audits/quick\",\n"
                      "    \"%s/-/npm/v1/security/audits\"\n"
                      "  ].contains(" INPUT "path)\n};\n",
                      reads.data, path, path, path);
}

/* Servers take a repository's path with and without ".git". */
static void add_repository_test(const struct need *need, struct arena *arena, struct buffer *out)
{
    const char *bare = need->url.path, *full = *bare ? arena_printf(arena, "%s.git", bare) : "";
    buffer_printf(out,
                  "when {\n  " READS " &&\n"
                  "    (" INPUT "path like \"%s/*\" || " INPUT "path like \"%s/*\") ||\n"
                  "  " POSTS " && [\n    \"%s/git-upload-pack\", \"%s/git-upload-pack\"",
                  bare, full, bare, full);
    if (need->use == USE_REMOTE)
        buffer_printf(out, ",\n    \"%s/git-receive-pack\", \"%s/git-receive-pack\"", bare, full);
    buffer_add_string(out, "\n  ].contains(" INPUT "path)\n};\n");
}

static void add_rule(const struct needs *needs, const struct need *need, struct buffer *out)
{
    buffer_printf(out, "// From %s: %s, %s.\n", need->finding.place,
                  destination(need, needs->arena), purpose(need));
    if (is_tunnel(need))
        buffer_add_string(out, "// Weir cannot see into it, so it reaches every repository there, "
                               "and the gate below holds only\n// for git's own commands.\n");
    add_id(needs, need, out);
    buffer_printf(out, "permit (principal, action == Action::\"%s\", resource)\nwhen { ",
                  is_tunnel(need) ? "net:connect" : "http:request");
    if (!is_tunnel(need))
        buffer_printf(out, INPUT "scheme == \"%s\" && ", need->url.scheme);
    buffer_printf(out, INPUT "host == \"%s\" && " INPUT "port == %d }%s\n", need->url.to.host,
                  need->url.to.port, is_tunnel(need) ? ";" : "");
    if (need->server)
        buffer_printf(out, "when { " INPUT "ancestors.contains(\"mcp:%s\") }\n", need->server);
    if (need->use < USE_FETCH)
        add_download_test(need, out);
    else if (!is_tunnel(need))
        add_repository_test(need, needs->arena, out);
    buffer_add_char(out, '\n');
}

static const struct need *first_remote(const struct needs *needs, const char *scheme)
{
    VEC_EACH (need, &needs->list) {
        if (need->use == USE_REMOTE && string_equal(need->url.scheme, scheme))
            return need;
    }
    return NULL;
}

/* Each line starts with `lead`. */
static void add_secret_example(const struct needs *needs, const char *lead, struct buffer *out)
{
    const struct need *remote = first_remote(needs, "https");
    if (!remote)
        return;
    const char *name =
        string_equal(remote->url.to.host, "github.com") ? "GITHUB_TOKEN" : "GIT_TOKEN";
    buffer_printf(out,
                  "%sIf the remote needs a token, add this to weir.json. The sandbox sees only a "
                  "placeholder.\n"
                  "%s  \"secrets\": { \"%s\": { \"from\": \"env:%s\", \"hosts\": [\"%s\"] } }\n\n",
                  lead, lead, name, name, endpoint_text(remote->url.to, 443, needs->arena));
}

void needs_add_rules(const struct needs *needs, struct buffer *policy)
{
    VEC_EACH (need, &needs->list)
        add_rule(needs, need, policy);
    add_secret_example(needs, "// ", policy);
}

/* Adds `key` to `members`, with the endpoints of the needs that `wanted` picks, if there are any.
 */
static void add_endpoints(const struct needs *needs, const char *key,
                          bool (*wanted)(const struct need *), struct buffer *members)
{
    cleanup_buffer struct buffer list = {0};
    VEC_EACH (need, &needs->list) {
        const char *item =
            arena_printf(needs->arena, "\"%s\"", endpoint_text(need->url.to, 0, needs->arena));
        if (wanted(need) && !strstr(buffer_string(&list), item))
            buffer_printf(&list, "%s%s", list.size ? ", " : "", item);
    }
    if (list.size)
        buffer_printf(members, "%s\n    \"%s\": [%s]", members->size ? "," : "", key, list.data);
}

static void add_routes(const struct needs *needs, struct buffer *members)
{
    cleanup_buffer struct buffer list = {0};
    VEC_EACH (need, &needs->list) {
        const char *key = arena_printf(needs->arena, "\"localhost:%d\"", need->url.to.port);
        if (need->route && !strstr(buffer_string(&list), key))
            buffer_printf(&list, "%s%s: \"%s\"", list.size ? ", " : "", key, need->route);
    }
    if (list.size)
        buffer_printf(members, "\n    \"routes\": {%s}", list.data);
}

void needs_add_settings(const struct needs *needs, struct buffer *json)
{
    cleanup_buffer struct buffer variables = {0};
    VEC_EACH (variable, &needs->variables) {
        int size = (int)strcspn(*variable, "=");
        buffer_printf(&variables, "%s\n      \"%.*s\": \"%s\"", variables.size ? "," : "", size,
                      *variable, *variable + size + 1);
    }
    if (variables.size)
        buffer_printf(json, ",\n  \"env\": {\n    \"set\": {%s\n    }\n  }", variables.data);
    cleanup_buffer struct buffer network = {0};
    add_routes(needs, &network);
    add_endpoints(needs, "tunnels", is_tunnel, &network);
    add_endpoints(needs, "private", is_private, &network);
    if (network.size)
        buffer_printf(json, ",\n  \"network\": {%s\n  }", network.data);
}

void needs_describe(const struct needs *needs, struct buffer *out)
{
    if (needs->list.count)
        buffer_add_string(out, "Only these can be reached. Whoever wrote the project's files chose "
                               "them, so check each:\n");
    VEC_EACH (need, &needs->list)
        buffer_printf(out, "  %-40s %s%s%s (%s)%s\n", destination(need, needs->arena),
                      purpose(need), need->server ? " by " : "", need->server ?: "",
                      need->finding.place,
                      need->route        ? ", on this machine"
                      : is_private(need) ? ", even at a private address"
                                         : "");
    VEC_EACH (variable, &needs->variables)
        buffer_printf(out, "The sandbox gets %s\n", *variable);
    buffer_add_string(out, needs->list.count ? "\n" : "");
    VEC_EACH (note, &needs->notes)
        buffer_printf(out, "%s\n", *note);
    buffer_add_string(out, needs->notes.count ? "\n" : "");
    add_secret_example(needs, "", out);
    if (first_remote(needs, "ssh"))
        buffer_add_string(out,
                          "The sandbox has none of your SSH keys. To lend it your agent, list "
                          "its socket in \"files.sockets\",\nSSH_AUTH_SOCK in \"env.pass\" and "
                          "~/.ssh/known_hosts in \"files.read\".\n\n");
}
