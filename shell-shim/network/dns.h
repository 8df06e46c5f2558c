/* Answers DNS queries from the name alone. Nothing is looked up, so a query carries nothing out. */
#pragma once

#include "common/buffer.h"
#include "shell-shim/network/address_book.h"

/* A question always fits, and so does any reply. What follows the question is not read. */
enum {
    DNS_MESSAGE_BYTES = 512
};

/* Fills the empty `reply`, unless `query` deserves none. `own_name` is the sandbox's host name. */
void dns_answer(struct address_book *book, const char *own_name, struct span query,
                struct buffer *reply);
