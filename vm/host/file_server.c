#include "vm/host/file_server.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "common/messages/channel.h"
#include "shell-shim/sandbox/modes.h"
#include "shell-shim/sandbox/rootfs.h"
#include "vm/host/programs.h"

#define WITHOUT_CAPABILITIES \
    "modcaps=-chown:-dac_override:-fowner:-fsetid:-setgid:-setuid:-mknod:-setfcap"

/* virtiofsd takes only a socket that listens. Nothing else in the jail can connect to it. */
static int connect_to(int listener)
{
    struct sockaddr_un address = {AF_UNIX};
    socklen_t size = sizeof address;
    cleanup_fd int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool connected = bind(listener, (void *)&address, sizeof address.sun_family) == 0 &&
                     listen(listener, 1) == 0 &&
                     getsockname(listener, (void *)&address, &size) == 0 &&
                     connect(client, (void *)&address, size) == 0;
    return connected ? take_fd(&client) : -1;
}

int file_server_start(struct file_server *server, const struct jail *jail, struct error *err)
{
    cleanup_fd int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cleanup_fd int client = connect_to(listener);
    int ends[2];
    if (client < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set_errno(err, "cannot make a socket for virtiofsd");
        return -1;
    }
    cleanup_fd int handover = ends[1];
    *server = (struct file_server){.handover = ends[0], .calls = -1};
    bool is_qemus_own;
    const char *program = find_virtiofsd(&is_qemus_own);
    /* With either, the guest notices a change on the host within a second. The older can also keep
     * a file's contents from one opening to the next, which halves the time of an exec. */
    const char *older[] = {program, "--fd=3", "--rlimit-nofile=0",
                           "-osource=" VIEW_FOLDER ",sandbox=chroot,announce_submounts,"
                           "cache=always,timeout=1,log_level=err," WITHOUT_CAPABILITIES,
                           NULL};
    const char *newer[] = {program,
                           "--fd=3",
                           "--rlimit-nofile=0",
                           ("--shared-dir=" VIEW_FOLDER),
                           "--sandbox=chroot",
                           "--announce-submounts",
                           "--inode-file-handles=never",
                           "--cache=auto",
                           "--log-level=error",
                           ("--" WITHOUT_CAPABILITIES),
                           NULL};
    server->pid = jail_spawn(jail, ROLE_FILE_SERVER, is_qemus_own ? older : newer,
                             GIVEN(listener, handover), err);
    return server->pid < 0 ? -1 : take_fd(&client);
}

void file_server_await_listener(struct file_server *server)
{
    cleanup_channel struct channel child = channel_over(take_fd(&server->handover));
    struct error ignored;
    if (channel_fill(&child, CHANNEL_WAIT, &ignored))
        server->calls = channel_take_fd(&child);
}

void file_server_answer(const struct file_server *server)
{
    struct call call;
    if (notify_receive(server->calls, &call))
        modes_serve_file_server(&call);
}
