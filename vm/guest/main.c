/* The guest's init. It is linked statically, and `weir` carries it. */
#include <fcntl.h>
#include <sys/reboot.h>
#include <termios.h>

#include "common/file.h"
#include "vm/guest/boot.h"
#include "vm/guest/lock.h"
#include "vm/guest/session.h"

static void run(struct guest_relay *relay, struct error *err)
{
    struct lock_maps maps = {0};
    if (boot_prepare(err) && lock_load(&maps, err) && mux_init(&relay->mux, &relay->link, err) &&
        (relay->link.fd = boot_open_link(err)) >= 0 &&
        fd_write_all(relay->link.fd, (struct span){&(char){GUEST_IS_READY}, 1}, err) &&
        session_launch(relay, maps, err))
        guest_relay_serve(relay, err);
}

int main(void)
{
    if (getpid() != 1) {
        report("this program is the init of Weir's microVM, and runs only there");
        return EXIT_WEIR_FAILED;
    }
    static struct guest_relay relay = {{-1, .is_device = true}, {-1}, .terminal = -1, .input = -1};
    struct error err;
    run(&relay, &err);
    /* The host quotes the console's last line. */
    report("%s", err.message);
    tcdrain(STDERR_FILENO);
    return reboot(RB_AUTOBOOT);
}
