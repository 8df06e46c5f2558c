#include "broker/network/launch.h"

#include "broker/child.h"
#include "broker/embedded.h"
#include "common/embed.h"
#include "common/messages/protocol.h"

EMBED_FILE(gateway_program, "net-gateway/program")

_Static_assert(GATEWAY_CHANNEL_FD == +FIRST_GIVEN_FD && GATEWAY_OUTCOMES_FD == FIRST_GIVEN_FD + 1,
               "the gateway finds its channels where they are put");

bool launch_gateway(pid_t *pid, int *channel, int *outcomes, struct error *err)
{
    static const char *const argv[] = {"weir-gateway", NULL};
    cleanup_fd int first = -1;
    cleanup_fd int second = -1;
    if (!child_open_channel(channel, &first, "it", err) ||
        !child_open_channel(outcomes, &second, "it", err))
        return false;
    *pid = embedded_start(&(struct embedded){gateway_program(), argv, {first, second}, 2}, err);
    return *pid > 0;
}
