#include "common/messages/mcp.h"

void mcp_call_put(struct buffer *out, const struct mcp_call *call)
{
    buffer_put_int(out, call->ticket);
    buffer_put_int(out, call->parent);
    buffer_put_int(out, call->continues);
    buffer_put_string(out, call->fault);
    buffer_put_string(out, call->server);
    buffer_put_string(out, call->method);
    buffer_put_string(out, call->tool);
    buffer_put_bytes(out, call->args);
    buffer_put_int(out, call->local);
}

bool mcp_call_read(struct reader *payload, struct mcp_call *call, struct arena *arena)
{
    struct reader copy = reader_copy(payload, arena);
    call->ticket = reader_int(&copy);
    call->parent = reader_int(&copy);
    call->continues = reader_int(&copy);
    call->fault = reader_string(&copy);
    call->server = reader_string(&copy);
    call->method = reader_string(&copy);
    call->tool = reader_string(&copy);
    call->args = reader_bytes(&copy);
    call->local = reader_below(&copy, 2);
    return reader_finished(&copy) && call->args.size <= MAX_RECORD_BYTES;
}

void mcp_tools_put(struct buffer *out, const struct mcp_tools *tools)
{
    buffer_put_int(out, tools->ticket);
    buffer_put_int(out, tools->parent);
    buffer_put_string(out, tools->server);
    buffer_put_int(out, tools->count);
    VEC_EACH (tool, tools) {
        buffer_put_string(out, tool->name);
        buffer_put_bytes(out, tool->definition);
    }
}

bool mcp_tools_read(struct reader *payload, struct mcp_tools *tools, struct arena *arena)
{
    struct reader copy = reader_copy(payload, arena);
    tools->ticket = reader_int(&copy);
    tools->parent = reader_int(&copy);
    tools->server = reader_string(&copy);
    reader_list(&copy, tools, arena);
    VEC_EACH (tool, tools) {
        tool->name = reader_string(&copy);
        tool->definition = reader_bytes(&copy);
    }
    return reader_finished(&copy);
}
