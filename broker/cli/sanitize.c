/* `weir sanitize`: the filter for results, on any text. */
#include "mcp-proxy/sanitize/sanitize.h"

#include "broker/cli/start.h"
#include "broker/network/secrets/known_secrets.h"
#include "common/file.h"

enum {
    MAX_TEXT_MEGABYTES = 256
};

/* A folder that cannot be a workspace, such as home, has no configuration of its own. A sandbox
 * hides the record of what is trusted. */
static bool find_configuration(struct config *config, const char *file, struct arena *arena,
                               struct error *err)
{
    if (!file && start_is_inside_session())
        return true;
    struct workspace workspace;
    if (!start_find_workspace(&workspace, NULL, file, arena, err))
        return !file;
    return config_network(config, &workspace, &(struct config_flags){.config = file}, arena, err);
}

static bool gather_hosts(struct endpoints *hosts, struct string_list typed,
                         struct endpoints configured, struct arena *arena, struct error *err)
{
    *hosts = (struct endpoints){arena_new(arena, struct endpoint, typed.count + configured.count)};
    VEC_EACH (host, &configured)
        hosts->items[hosts->count++] = *host;
    VEC_EACH (host, &typed)
        if (!endpoint_parse_pattern(span_of(*host), &hosts->items[hosts->count++], arena))
            return fail(err,
                        "--allow %s is not a host; write one like example.com, example.com:8443 or "
                        "'*.example.com'",
                        *host);
    return true;
}

static bool read_text(const char *path, struct buffer *text, struct error *err)
{
    bool named = !string_equal(path, "-");
    cleanup_fd int fd = named ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) : -1;
    if (named && fd < 0)
        return fail_errno(err, "cannot read %s", path);
    if (fd_read_all(named ? fd : STDIN_FILENO, (size_t)MAX_TEXT_MEGABYTES << 20, text, err))
        return true;
    if (err->code == EFBIG)
        return fail(err, "the text is larger than the limit of %d MB; split it",
                    MAX_TEXT_MEGABYTES);
    return fail_within(err, "%s", named ? path : "standard input");
}

static bool filter(char **argv, struct arena *arena, struct error *err)
{
    struct string_list allowed = {0}, operands;
    const char *file = NULL;
    const struct cli_option options[] = {
        {"allow", "HOST", "leave what loads from this host or *.domain (repeatable)",
         .list = &allowed},
        {"config", "FILE", "use this in place of the workspace's weir.json", &file},
        {0},
    };
    const struct cli_syntax syntax = {
        .usage = "weir sanitize [options] [FILE]",
        .summary = "Copies FILE or standard input, up to 256 MB, to standard output. Disarms the\n"
                   "Markdown images and HTML that a viewer would load without a click, but from\n"
                   "`sanitize.hosts`, and overwrites the values of env: and file: secrets.\n"
                   "Inside a session, it reads a weir.json only if --config names it.",
        .options = options,
        .max_operands = 1,
    };
    struct config config = {0};
    struct endpoints hosts;
    cleanup_buffer struct buffer text = {0}, disarmed = {0};
    if (!cli_parse(&syntax, argv, &operands, arena, err) ||
        !find_configuration(&config, file, arena, err) ||
        !gather_hosts(&hosts, allowed, config.network.link_hosts, arena, err) ||
        !read_text(operands.count ? operands.items[0] : "-", &text, err))
        return false;
    scrub_readable_secrets(&config, &text);
    bool changed = sanitize(buffer_span(&text), hosts, &disarmed);
    return fd_write_all(STDOUT_FILENO, buffer_span(changed ? &disarmed : &text), err);
}

int cli_sanitize(char **argv, struct arena *arena, struct error *err)
{
    return filter(argv, arena, err) ? 0 : -1;
}
