#include "broker/init/needs.h"

void needs_free(struct needs *needs)
{
    free(needs->list.items);
    free(needs->variables.items);
    free(needs->notes.items);
}

void needs_note(struct needs *needs, const char *format, ...)
{
    cleanup_buffer struct buffer note = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&note, format, args);
    va_end(args);
    VEC_EACH (earlier, &needs->notes) {
        if (string_equal(*earlier, note.data))
            return;
    }
    if (needs->notes.count <= MAX_NEEDS)
        vec_push(&needs->notes, needs->notes.count < MAX_NEEDS
                                    ? arena_string(needs->arena, note.data)
                                    : "There is more of this kind, which is not listed.");
}

/* As the target of a route. */
static const char *loopback_of(const struct url *url, struct arena *arena)
{
    struct address address;
    return address_parse(url->to.host, &address)
               ? endpoint_text((struct endpoint){url->to.host}, 0, arena)
               : "localhost";
}

static bool check_public(struct needs *needs, const struct url *url, const char *place)
{
    enum address_class class = host_classify(url->to.host);
    const char *to = endpoint_text(url->to, 0, needs->arena);
    if (class == ADDRESS_METADATA)
        needs_note(needs, "Not permitted: %s (%s) is a cloud's metadata service.", to, place);
    if (class == ADDRESS_PRIVATE)
        needs_note(needs,
                   "Not permitted: %s (%s) is a private address. To reach it, add\n"
                   "  \"private\": [\"%s\"] to \"network\" in weir.json, and a permit for it.",
                   to, place, to);
    if (class == ADDRESS_LOOPBACK)
        needs_note(needs,
                   "Not permitted: %s (%s) is this machine's loopback. To reach it, add\n"
                   "  \"routes\": {\"localhost:%d\": \"%s\"} to \"network\" in weir.json%s.\n"
                   "  Its first refusal then shows the permit to add.",
                   to, place, url->to.port, loopback_of(url, needs->arena),
                   url_is_web(url) ? "" : ", and list it in \"tunnels\"");
    return class == ADDRESS_PUBLIC;
}

static bool is_users_local_mirror(const struct need *need)
{
    struct address address;
    const char *host = need->url.to.host;
    return need->finding.source == FROM_USER && url_is_web(&need->url) &&
           host_classify(host) == ADDRESS_LOOPBACK &&
           (string_equal(host, "localhost") || address_parse(host, &address));
}

/* The route that the need takes: a port has only one. */
static void route_locally(const struct needs *needs, struct need *need)
{
    need->route = loopback_of(&need->url, needs->arena);
    need->url.to.host = "localhost";
    VEC_EACH (have, &needs->list) {
        if (have->route && have->url.to.port == need->url.to.port)
            need->route = have->route;
    }
}

/* The project's lock file names the user's mirror too. */
static bool is_routed(const struct needs *needs, const struct need *need)
{
    VEC_EACH (have, &needs->list) {
        if (have->route && have->use <= USE_NPM_REGISTRY && have->server == need->server &&
            have->url.to.port == need->url.to.port && need->use <= USE_NPM_REGISTRY &&
            host_classify(need->url.to.host) == ADDRESS_LOOPBACK)
            return true;
    }
    return false;
}

/* Anyone can publish on these, so the whole host would be far more than the project needs. */
static bool is_shared(const char *host)
{
    static const char *const hosts[] = {
        "github.com",    "codeload.github.com",    "raw.githubusercontent.com", "gitlab.com",
        "bitbucket.org", "storage.googleapis.com", "s3.amazonaws.com",          NULL};
    return string_is_among(host, hosts);
}

/* Of a file or an index on a shared host: its first two folders, which name the owner. */
static const char *owners_folder(const char *path, struct arena *arena)
{
    size_t size = 0;
    for (int depth = 0; depth < 2 && path[size]; depth++) {
        size_t next = size + 1 + strcspn(path + size + 1, "/");
        if (depth && !path[next])
            break;
        size = next;
    }
    return arena_span(arena, (struct span){path, size});
}

static bool covers(const struct need *have, const struct need *want)
{
    if (have->server != want->server || !string_equal(have->url.scheme, want->url.scheme) ||
        !string_equal(have->url.to.host, want->url.to.host) ||
        have->url.to.port != want->url.to.port)
        return false;
    if (want->use == USE_DOWNLOADS)
        return have->use <= USE_NPM_REGISTRY &&
               (!*have->below || string_equal(have->below, want->below));
    return (have->use == want->use || (have->use == USE_REMOTE && want->use == USE_FETCH)) &&
           string_equal(have->url.path, want->url.path);
}

static void narrow(struct need *need, struct arena *arena)
{
    const char *path = need->url.path;
    size_t size = strlen(path);
    if (need->url.is_git && need->use != USE_REMOTE)
        need->use = USE_FETCH;
    if (need->use >= USE_FETCH && size > 4 && string_equal(path + size - 4, ".git") &&
        !strchr("./", path[size - 5]))
        need->url.path = arena_span(arena, (struct span){path, size - 4});
    if (need->finding.source == BUILT_IN)
        need->below = path;
    else if (is_shared(need->url.to.host))
        need->below = owners_folder(path, arena);
}

bool needs_add(struct needs *needs, const char *url, enum use use, struct finding finding)
{
    struct need need = {.use = use, .finding = finding, .below = "", .server = needs->server};
    if (starts_with(url, "file:") || strstr(url, "+file:"))
        return false;
    if (!url_parse(url, &need.url, needs->arena)) {
        needs_note(needs,
                   "Not permitted: a URL (%s) has a variable or a token in it, or cannot be read.",
                   finding.place);
        return false;
    }
    const char *origin = url_origin(&need.url, needs->arena);
    if (is_users_local_mirror(&need))
        route_locally(needs, &need);
    else if (is_routed(needs, &need))
        return true;
    else if (!check_public(needs, &need.url, finding.place))
        return false;
    if (!url_is_web(&need.url) && use != USE_REMOTE) {
        needs_note(needs,
                   "Not permitted: %s (%s) needs a tunnel, which could carry a push too. Use\n"
                   "  https, or add it to \"tunnels\" in weir.json, and a permit for it.",
                   origin, finding.place);
        return false;
    }
    if (need.url.had_credential)
        needs_note(
            needs,
            "The URL for %s (%s) has a user name or a credential, which was not copied.\n"
            "  The sandbox can read that file if it is the project's. Take any password out of it, "
            "and give it with \"secrets\" in weir.json.",
            origin, finding.place);
    narrow(&need, needs->arena);
    VEC_EACH (have, &needs->list) {
        if (covers(have, &need))
            return true;
    }
    if (needs->list.count == MAX_NEEDS) {
        needs_note(needs, "Not permitted: the destinations after the first %d.", MAX_NEEDS);
        return false;
    }
    vec_push(&needs->list, need);
    return true;
}
