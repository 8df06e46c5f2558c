#include "broker/hook/standby.h"

#include <sys/file.h>

#include "broker/api/client.h"
#include "broker/config/settings.h"
#include "broker/config/trust.h"
#include "broker/hook/guard.h"
#include "broker/hook/stamp.h"
#include "broker/session/resident.h"
#include "common/file.h"
#include "common/path.h"
#include "common/text/digest.h"

enum {
    MOST_STAMP_BYTES = 4 << 20,
    MOST_LOADS = 5,
};

static const char *flag_path(const struct standby *standby, const char *typed)
{
    return typed ? workspace_typed_path(standby->workspace, typed, standby->arena) : "";
}

static const char *name_of(const struct standby *standby)
{
    const struct config_flags *flags = &standby->start->flags;
    cleanup_buffer struct buffer facts = {0};
    buffer_put_string(&facts, standby->workspace->root);
    buffer_put_string(&facts, standby->workspace->home);
    buffer_put_string(&facts, standby->start->agent ?: "default");
    buffer_put_int(&facts, standby->idle_seconds);
    buffer_put_string(&facts, flag_path(standby, flags->config));
    buffer_put_string(&facts, flag_path(standby, flags->history));
    for (size_t i = 0; i < flags->policies.count; i++)
        buffer_put_string(&facts, flag_path(standby, flags->policies.items[i]));
    return arena_printf(standby->arena, "hook-%s",
                        digest_hex(standby->arena, buffer_span(&facts), 20));
}

/* The registry removes it with the session's folder, before the name is used again. */
static const char *stamp_path(const struct standby *standby, const char *name)
{
    return arena_printf(standby->arena, "%s/" REGISTRY_FOLDER "/%s/stamp",
                        standby->workspace->state_root, name);
}

/* In this order, the session is never older than the stamp. */
static int connect_if_current(const struct standby *standby, const char *name)
{
    cleanup_buffer struct buffer stamp = {0};
    struct error ignored;
    if (!file_read(AT_FDCWD, stamp_path(standby, name), MOST_STAMP_BYTES, &stamp, &ignored) ||
        !stamp_holds(buffer_span(&stamp)))
        return -1;
    return registry_connect(standby->workspace->state_root, name, &ignored);
}

/* A pipe could not be read again, nor show a change. */
static bool check_is_file(const struct standby *standby, const char *typed, struct error *err)
{
    const char *path = flag_path(standby, typed);
    struct stat status;
    return (!path_below(path, "/dev/fd") && !path_below(path, "/proc") &&
            (stat(path, &status) < 0 || S_ISREG(status.st_mode))) ||
           fail(err, "a hook reads its files again when they change, so %s must be a regular file",
                typed);
}

static bool check_flags(const struct standby *standby, struct error *err)
{
    const struct config_flags *flags = &standby->start->flags;
    for (size_t i = 0; i < flags->policies.count; i++) {
        if (!check_is_file(standby, flags->policies.items[i], err))
            return false;
    }
    return !flags->config || check_is_file(standby, flags->config, err);
}

static void stamp_sources(struct buffer *stamp, const struct standby *standby,
                          const struct config *config)
{
    const struct workspace *workspace = standby->workspace;
    stamp_add(stamp, "/proc/self/exe", STAMP_CONTENTS);
    if (!standby->start->flags.config) {
        stamp_add(stamp, path_absolute(standby->arena, workspace->root, SETTINGS_FILE),
                  STAMP_CONTENTS);
        stamp_add(stamp, trust_record_path(workspace, standby->arena), STAMP_CONTENTS);
    }
    for (size_t i = 0; i < config->sources.count; i++)
        stamp_add(stamp, config->sources.items[i], STAMP_CONTENTS);
}

/* Only a load tells which files there are, and the stamp must be from before they were read. */
static bool load_stamped(const struct standby *standby, struct config *config, struct buffer *stamp,
                         struct error *err)
{
    standby->start->flags.never_ask = true;
    for (int loads = 0; loads < MOST_LOADS; loads++) {
        config_free(config);
        if (!start_load(standby->start, standby->workspace, config, standby->arena, err))
            return false;
        cleanup_buffer struct buffer earlier = *stamp;
        *stamp = (struct buffer){0};
        stamp_sources(stamp, standby, config);
        if (span_equal(buffer_span(&earlier), buffer_span(stamp)))
            return true;
        stamp_settle();
    }
    return fail(err, "the configuration keeps changing while it is read; try again");
}

static void stop_stale(const char *state_root, const char *name)
{
    struct error ignored;
    guard_expect_soon("the session that has the earlier configuration does not stop; `weir session "
                      "list --json` gives its pid");
    cleanup_client struct api_client client = {registry_connect(state_root, name, &ignored)};
    if (client.socket >= 0 && client_send(&client, "session.stop", NULL, &ignored) >= 0) {
        while (client_fill(&client, &ignored))
            continue;
    }
    registry_await_end(state_root, name);
}

static bool replace(const struct standby *standby, const char *name, struct error *err)
{
    CLEANUP(config_free) struct config config = {0};
    cleanup_buffer struct buffer stamp = {0};
    if (!check_flags(standby, err) || !load_stamped(standby, &config, &stamp, err))
        return false;
    stop_stale(standby->workspace->state_root, name);
    guard_expect("the hook's time ran out while its session was starting");
    struct session_options options = {standby->workspace, &config, standby->start->agent,
                                      .without_sandbox = true,
                                      .idle_seconds = standby->idle_seconds};
    cleanup_json json_t *info = session_detach(&options, name, err);
    if (!info)
        return false;
    stamp_add(&stamp, config.history, STAMP_IDENTITY);
    return file_replace(stamp_path(standby, name), 0600, buffer_span(&stamp), err);
}

static int take_turn(const struct standby *standby, struct error *err)
{
    if (!workspace_create_state(standby->workspace, err))
        return -1;
    const char *path = arena_printf(standby->arena, "%s/hook.lock", standby->workspace->state);
    guard_expect("the hook's time ran out while another was starting the session");
    cleanup_fd int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock >= 0 && flock(lock, LOCK_EX) == 0)
        return take_fd(&lock);
    error_set_errno(err, "cannot lock %s", path);
    return -1;
}

int standby_connect(const struct standby *standby, struct error *err)
{
    const char *name = name_of(standby);
    int session = connect_if_current(standby, name);
    if (session >= 0)
        return session;
    cleanup_fd int turn = take_turn(standby, err);
    if (turn < 0)
        return -1;
    if ((session = connect_if_current(standby, name)) >= 0)
        return session;
    return replace(standby, name, err) ? registry_connect(standby->workspace->state_root, name, err)
                                       : -1;
}

int standby_connect_if_running(const struct standby *standby, struct error *err)
{
    int session = registry_connect(standby->workspace->state_root, name_of(standby), err);
    if (session < 0 && err->code == ENOENT)
        err->code = ESRCH;
    return session;
}
