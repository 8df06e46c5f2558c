#include "broker/view/network.h"

#include "broker/view/hosts.h"
#include "broker/view/image.h"
#include "common/file.h"
#include "common/path.h"

#define HOSTS_PATH "/etc/hosts"
#define PLAIN_HOSTS "127.0.0.1 localhost\n::1 localhost\n"
/* Without a search line, resolvers make one from the host name. */
#define RESOLVER_SETTINGS "nameserver 127.0.0.1\nsearch .\noptions ndots:0\n"

enum {
    MAX_HOSTS_BYTES = 1 << 20
};

/* In the order in which Go and others try them. */
static const char *const root_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Arch, Alpine, NixOS */
    "/etc/pki/tls/certs/ca-bundle.crt",                  /* Fedora, RHEL */
    "/etc/ssl/ca-bundle.pem",                            /* openSUSE */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* newer Fedora */
    "/etc/ssl/cert.pem",
};

const char *host_root_bundle(void)
{
    for (size_t i = 0; i < COUNT_OF(root_bundles); i++) {
        if (access(root_bundles[i], R_OK) == 0)
            return root_bundles[i];
    }
    return NULL;
}

static void cover_hosts(struct view *view, const struct network_settings *network)
{
    cleanup_buffer struct buffer original = {0};
    cleanup_buffer struct buffer kept = {0};
    struct error err;
    if (file_read(AT_FDCWD, HOSTS_PATH, MAX_HOSTS_BYTES, &original, &err)) {
        if (hosts_filter(buffer_string(&original), network, &kept))
            view_cover(view, GUARD_COVER_TEXT, HOSTS_PATH, buffer_string(&kept));
    } else if (err.code == EFBIG) {
        view_cover(view, GUARD_COVER_TEXT, HOSTS_PATH, PLAIN_HOSTS);
    }
}

/* The image's own names are kept as the host's would be. Most images leave the file empty. */
static void replace_in_image(struct view *view, const struct network_settings *network)
{
    cleanup_buffer struct buffer hosts = {0};
    buffer_add_string(&hosts, PLAIN_HOSTS);
    hosts_filter(image_text(view, HOSTS_PATH), network, &hosts);
    image_replace(view, MOUNT_FILE, HOSTS_PATH, hosts.data);
    image_replace(view, MOUNT_FILE, RESOLVER_SETTINGS_PATH, RESOLVER_SETTINGS);
}

static void replace_image_bundles(struct view *view)
{
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(root_bundles); i++) {
        struct stat status;
        const char *bundle = root_image_resolve(view->image, root_bundles[i], &status, view->arena);
        if (bundle && S_ISREG(status.st_mode)) {
            image_replace(view, MOUNT_LINK, bundle, TRUST_BUNDLE_PATH);
            found = true;
        }
    }
    if (!found)
        image_replace(view, MOUNT_LINK, root_bundles[0], TRUST_BUNDLE_PATH);
}

/* A distribution has several links to its bundle, so it is the file itself that is covered. */
static void add_trust(struct view *view)
{
    const struct plan_mount *mount = plan_mount_of(&view->plan, TRUST_FOLDER);
    view->plan.has_trust_files = !mount_is_host(mount);
    if (!view->plan.has_trust_files) {
        report("programs in the sandbox will not trust the gateway, whose certificates belong in "
               "%s. Grant only what they need of %s",
               TRUST_FOLDER, mount->path);
        return;
    }
    if (view->image)
        replace_image_bundles(view);
    const char *bundle = host_root_bundle();
    struct path_walk walk = {0};
    struct error ignored;
    if (bundle && path_resolve(&walk, "/", bundle, &ignored))
        view_cover(view, GUARD_COVER_LINK, walk.resolved, TRUST_BUNDLE_PATH);
}

static bool guard_sources(struct view *view, const struct config *config, struct error *err)
{
    for (size_t i = 0; i < config->network.secrets.count; i++) {
        const struct secret_source *source = &config->secret_sources[i];
        if (source->origin == SECRET_FROM_FILE &&
            !view_guard(view, GUARD_HIDE, source->where, NULL, err))
            return fail_within(err, "secrets.%s", config->network.secrets.items[i].name);
    }
    return !config->password_file || view_guard(view, GUARD_HIDE, config->password_file, NULL, err);
}

/* The broker reads these at the first connection, when the sandbox has long been running. */
static bool guard_roots(struct view *view, struct error *err)
{
    const char *roots = getenv("SSL_CERT_FILE");
    if (!roots || !*roots)
        return true;
    if (roots[0] != '/')
        roots = arena_printf(view->arena, "%s/%s", view->workspace->cwd, roots);
    if (access(roots, F_OK) < 0 && view_can_alter(view, roots))
        return fail(err,
                    "SSL_CERT_FILE names %s, which does not exist, so the sandbox could create it "
                    "and choose whom Weir trusts. Put the file there, or unset the variable",
                    roots);
    return view_guard(view, GUARD_READ_ONLY, roots, NULL, err) || fail_within(err, "SSL_CERT_FILE");
}

bool view_add_network(struct view *view, const struct config *config, struct error *err)
{
    view_cover(view, GUARD_COVER_TEXT, RESOLVER_SETTINGS_PATH, RESOLVER_SETTINGS);
    cover_hosts(view, &config->network);
    VEC_EACH (route, &config->network.routes) {
        if (endpoint_is_local_port(route->from))
            vec_push(&view->plan.routed_ports, route->from.port);
    }
    if (view->image)
        replace_in_image(view, &config->network);
    add_trust(view);
    return guard_sources(view, config, err) && guard_roots(view, err);
}
