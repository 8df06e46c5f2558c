/* Apart from client.c, so that a program without jansson can link it. */
#include "broker/api/client.h"
#include "broker/mcp/relay.h"

int api_connect_inside(struct error *err)
{
    return relay_dial(API_INSIDE_HOST ".", API_INSIDE_PORT, "the session's API", err);
}
