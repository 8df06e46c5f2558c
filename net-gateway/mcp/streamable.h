/* Names in MCP's Streamable HTTP. */
#pragma once

#include <strings.h>

#include "net-gateway/http/message.h"

#define EVENT_STREAM "text/event-stream"
#define SESSION_HEADER "Mcp-Session-Id"
#define VERSION_HEADER "MCP-Protocol-Version"

#define ANSWER_TOO_LARGE "the server's answer is larger than 64 MiB"
#define ENDED_UNANSWERED "the server ended its response without an answer"

static inline bool is_event_stream(const struct headers *headers)
{
    const char *type = headers_get(headers, "Content-Type");
    return type && starts_in_any_case(type, EVENT_STREAM);
}
