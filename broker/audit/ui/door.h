/* Who may ask the page's server for what. */
#pragma once

#include "net-gateway/http/message.h"

enum {
    DOOR_KEY_DIGITS = 48
};

struct door {
    int port;
    char token[DOOR_KEY_DIGITS + 1];
    /* A browser gets its address as an argument, which every user can read. So that has a ticket,
     * which gives the token once, soon, and only to this user. */
    char ticket[DOOR_KEY_DIGITS + 1];
    int64_t ticket_lapses; /* on the steady clock */
};

/* The ticket is of no use until door_offer_ticket. */
bool door_make(struct door *door, int port, struct error *err) MUST_CHECK;
void door_offer_ticket(struct door *door);

/* These fail with fail_http. The first is for every request: its Host and Origin. */
bool door_check_site(const struct door *door, const struct request *request,
                     struct error *err) MUST_CHECK;
bool door_check_token(const struct door *door, const struct request *request,
                      struct error *err) MUST_CHECK;
/* `connection` is the socket that it came on. */
bool door_take_ticket(struct door *door, const char *ticket, int connection,
                      struct error *err) MUST_CHECK;
