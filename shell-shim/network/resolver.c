#include "shell-shim/network/resolver.h"

#include <arpa/nameser.h>

#include "shell-shim/network/dns.h"
#include "shell-shim/network/loopback.h"

enum {
    QUERIES_PER_TURN = 64,
    QUEUE_BYTES = 4 << 20, /* or as much as the machine allows */
};

bool resolver_open(struct resolver *resolver, struct error *err)
{
    resolver->socket = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (resolver->socket >= 0 && !loopback_raise(resolver->socket, err))
        return false;
    union inet_address own = inet_address_of(AF_INET, INADDR_LOOPBACK, NS_DEFAULTPORT);
    return (resolver->socket >= 0 && bind(resolver->socket, &own.any, sizeof own) == 0) ||
           fail_errno(err, "cannot start the sandbox's name server");
}

static bool serve_query(struct resolver *resolver)
{
    char query[DNS_MESSAGE_BYTES];
    union inet_address client;
    socklen_t client_size = sizeof client;
    ssize_t size = recvfrom(resolver->socket, query, sizeof query, 0, &client.any, &client_size);
    if (size < 0)
        return false;
    cleanup_buffer struct buffer reply = {0};
    dns_answer(&resolver->book, resolver->own_name, (struct span){query, size}, &reply);
    if (reply.size)
        sendto(resolver->socket, reply.data, reply.size, 0, &client.any, client_size);
    return true;
}

void resolver_serve(struct resolver *resolver)
{
    if (!resolver->used) {
        resolver->used = true;
        gethostname(resolver->own_name, sizeof resolver->own_name);
        setsockopt(resolver->socket, SOL_SOCKET, SO_RCVBUF, &(int){QUEUE_BYTES}, sizeof(int));
    }
    for (int served = 0; served < QUERIES_PER_TURN && serve_query(resolver);)
        served++;
}
