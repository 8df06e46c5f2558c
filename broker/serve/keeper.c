#include "broker/serve/keeper.h"

#include <signal.h>

#include "broker/child.h"
#include "broker/serve/scratch.h"
#include "broker/session/resident.h"
#include "common/file.h"
#include "common/process.h"

static bool send_line(struct starter *starter, json_t *message, struct error *err)
{
    cleanup_buffer struct buffer line = {0};
    wire_add_message(&line, message);
    return fd_write_all(starter->output, buffer_span(&line), err);
}

static bool tell_ready(struct starter *starter, json_t *info, struct error *err)
{
    return send_line(starter, json_pack("{s:O}", "workspace", json_object_get(info, "workspace")),
                     err);
}

/* A client may kill the server's whole process group. */
static bool leave_server(int channel, struct error *err)
{
    child_reset_signals(SIGPIPE);
    if (setsid() < 0 || !give_descriptors(&channel, 1, 0) ||
        fcntl(FIRST_GIVEN_FD, F_SETFD, FD_CLOEXEC) < 0)
        return fail_errno(err, "cannot start the sandbox's process");
    return release_standard_streams(0, err);
}

void keeper_run(const struct server *server, const char *name, int channel)
{
    struct arena arena = {0};
    struct error err, ignored;
    if (!leave_server(channel, &err))
        _exit(EXIT_WEIR_FAILED);
    struct starter starter = {FIRST_GIVEN_FD, FIRST_GIVEN_FD, tell_ready};
    struct session_options options = *server->options;
    struct scratch scratch = {.lock = -1};
    options.starter = &starter;
    if (!server->shares_workspace)
        options.workspace = &scratch.workspace;
    int status;
    bool ran = (server->shares_workspace ||
                scratch_make(&scratch, server->options->workspace, name, &arena, &err)) &&
               session_run_named(&options, name, &status, &err);
    if (!ran) {
        report("the sandbox %s failed: %s", name, err.message);
        send_line(&starter, json_pack("{s:o}", "error", wire_from_text(err.message)), &ignored);
    }
    scratch_remove(&scratch);
    _exit(ran ? 0 : EXIT_WEIR_FAILED);
}
