#include "shell-shim/network/loopback.h"

#include <linux/ipv6.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "shell-shim/network/address_book.h"

enum {
    LOOPBACK_INDEX = 1
};

static const struct in6_addr link_local_address = {.s6_addr = {0xfe, 0x80, [15] = 1}};

union inet_address inet_address_of(int family, uint32_t address, int port)
{
    if (family == AF_INET)
        return (union inet_address){.v4 = {AF_INET, htons(port), {htonl(address)}}};
    struct in6_addr mapped = {.s6_addr32 = {0, 0, htonl(0xffff), htonl(address)}};
    return (union inet_address){.v6 = {AF_INET6, htons(port), .sin6_addr = mapped}};
}

static struct in6_addr as_ipv6(struct address address)
{
    struct in6_addr ipv6;
    memcpy(&ipv6, address.bytes, sizeof ipv6);
    return ipv6;
}

bool address_as_ipv4(struct address address, uint32_t *ipv4)
{
    struct in6_addr ipv6 = as_ipv6(address);
    *ipv4 = ntohl(ipv6.s6_addr32[3]);
    return IN6_IS_ADDR_V4MAPPED(&ipv6);
}

static bool set_alias(int control, unsigned long what, uint32_t value)
{
    struct ifreq request = {.ifr_name = "lo:weir",
                            .ifr_addr = inet_address_of(AF_INET, value, 0).any};
    return ioctl(control, what, &request) == 0;
}

/* This fails on a machine without IPv6, where there is no need for it. */
static void add_ipv6_alias(void)
{
    cleanup_fd int control = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    ioctl(control, SIOCSIFADDR, &(struct in6_ifreq){link_local_address, 128, LOOPBACK_INDEX});
}

/* With AI_ADDRCONFIG, glibc uses a family only if it sees an address besides 127.0.0.1 or ::1.
 * Names need the IPv4 alias, and with that alone `localhost` would no longer mean ::1 too. */
bool loopback_raise(int control, struct error *err)
{
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    if (!set_alias(control, SIOCSIFADDR, SANDBOX_ADDRESS) ||
        !set_alias(control, SIOCSIFNETMASK, UINT32_MAX) || ioctl(control, SIOCSIFFLAGS, &up) < 0)
        return fail_errno(err, "cannot bring up the sandbox's loopback");
    add_ipv6_alias();
    return true;
}

bool loopback_has(struct address address)
{
    uint32_t ipv4;
    if (address_as_ipv4(address, &ipv4))
        return ipv4 >> 24 == IN_LOOPBACKNET || ipv4 == INADDR_ANY || ipv4 == SANDBOX_ADDRESS;
    struct in6_addr ipv6 = as_ipv6(address);
    return IN6_IS_ADDR_LOOPBACK(&ipv6) || IN6_IS_ADDR_UNSPECIFIED(&ipv6) ||
           IN6_ARE_ADDR_EQUAL(&ipv6, &link_local_address);
}
