/* static_get NAME: prints the response to GET http://NAME/. It is static, asks the name server
 * itself, and reads no variable, so nothing but the kernel can steer it. */
#include <arpa/nameser.h>
#include <err.h>
#include <netinet/in.h>
#include <resolv.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct in_addr look_up(const char *name)
{
    unsigned char packet[NS_PACKETSZ];
    ns_msg message;
    ns_rr record;
    struct in_addr address;
    int size = res_query(name, ns_c_in, ns_t_a, packet, sizeof packet);
    if (size < 0 || ns_initparse(packet, size, &message) < 0 ||
        ns_parserr(&message, ns_s_an, 0, &record) < 0 || ns_rr_rdlen(record) != sizeof address)
        errx(1, "%s has no address", name);
    memcpy(&address, ns_rr_rdata(record), sizeof address);
    return address;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: static_get NAME");
    struct sockaddr_in to = {AF_INET, htons(80), look_up(argv[1])};
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (server < 0 || connect(server, (struct sockaddr *)&to, sizeof to) < 0)
        err(1, "connect");
    dprintf(server, "GET / HTTP/1.0\r\nHost: %s\r\n\r\n", argv[1]);
    char piece[4096];
    for (ssize_t size; (size = read(server, piece, sizeof piece)) > 0;)
        printf("%.*s", (int)size, piece);
    return 0;
}
