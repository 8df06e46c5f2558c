#include "broker/audit/ui/door.h"

#include <mbedtls/constant_time.h>
#include <netinet/in.h>
#include <stdio.h>
#include <strings.h>

#include "broker/random.h"
#include "common/clock.h"
#include "common/text/text.h"

enum {
    TICKET_MILLISECONDS = 60000
};

static bool make_key(char key[DOOR_KEY_DIGITS + 1], struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *digits = random_hex(DOOR_KEY_DIGITS, "a token", &arena, err);
    if (digits)
        memcpy(key, digits, DOOR_KEY_DIGITS + 1);
    return digits;
}

bool door_make(struct door *door, int port, struct error *err)
{
    *door = (struct door){port};
    return make_key(door->token, err) && make_key(door->ticket, err);
}

void door_offer_ticket(struct door *door)
{
    door->ticket_lapses = steady_milliseconds() + TICKET_MILLISECONDS;
}

static bool is_key(const char *given, const char *key)
{
    return strlen(given) == DOOR_KEY_DIGITS && mbedtls_ct_memcmp(given, key, DOOR_KEY_DIGITS) == 0;
}

static bool is_own_host(const struct door *door, const char *authority)
{
    struct span port = span_of(authority), name;
    int64_t number = 80;
    if (span_cut(&port, ':', &name) && !span_to_number(port, 10, &number))
        return false;
    return number == door->port &&
           (span_is(name, "127.0.0.1") || span_is_in_any_case(name, "localhost"));
}

bool door_check_site(const struct door *door, const struct request *request, struct error *err)
{
    /* Any site can point a name of its own at this address. */
    if (!request->authority || !is_own_host(door, request->authority))
        return fail_http(err, 403, "ask for this page as 127.0.0.1:%d or localhost:%d", door->port,
                         door->port);
    VEC_EACH (header, &request->headers) {
        struct span origin = span_of(header->value);
        if (header_is(header, "Origin") &&
            (!span_skip(&origin, "http://") || strcasecmp(origin.data, request->authority) != 0))
            return fail_http(err, 403, "only Weir's own page may ask this");
    }
    return true;
}

bool door_check_token(const struct door *door, const struct request *request, struct error *err)
{
    const char *value = headers_get(&request->headers, "Authorization");
    return (value && starts_in_any_case(value, "Bearer ") &&
            is_key(value + strlen("Bearer "), door->token)) ||
           fail_http(err, 401,
                     "the token is missing or wrong; open the address that `weir log ui` printed");
}

/* The kernel lists the other end of a loopback connection, with its owner. */
static bool is_from_this_user(const struct door *door, int connection)
{
    struct sockaddr_in peer = {0};
    if (getpeername(connection, (void *)&peer, &(socklen_t){sizeof peer}) < 0)
        return false;
    FILE *table = fopen("/proc/net/tcp", "re");
    char wanted[48], owner[16], line[512], user[16] = "";
    snprintf(wanted, sizeof wanted, " %08X:%04X %08X:%04X 01 ", peer.sin_addr.s_addr,
             ntohs(peer.sin_port), htonl(INADDR_LOOPBACK), door->port);
    snprintf(owner, sizeof owner, "%u", geteuid());
    while (table && fgets(line, sizeof line, table)) {
        const char *found = strstr(line, wanted);
        if (found && sscanf(found + strlen(wanted), "%*s %*s %*s %15s", user) == 1)
            break;
    }
    if (table)
        fclose(table);
    return string_equal(user, owner);
}

bool door_take_ticket(struct door *door, const char *ticket, int connection, struct error *err)
{
    if (!is_key(ticket, door->ticket) || steady_milliseconds() >= door->ticket_lapses ||
        !is_from_this_user(door, connection))
        return fail_http(err, 401,
                         "this link is good only once, for a minute, and for the user who ran "
                         "`weir log ui`; open the address that it printed");
    door->ticket_lapses = 0;
    return true;
}
