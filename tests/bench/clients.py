"""clients.py MODE URL CA_FILE PROXY: the benchmarks' clients that are not timed_client.

hold   opens 1,000 connections, starts a response on each, prints a line and waits for one
first  adds the session's authority to CA_FILE, and prints the seconds until one response starts
"""

import re
import resource
import socket
import ssl
import sys
import time
import urllib.parse

ROOTS = "/etc/ssl/certs/ca-certificates.crt"


def allow_many_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)


def certificates(path):
    with open(path) as file:
        return set(re.findall(r"-----BEGIN [^-]*-----[^-]*-----END [^-]*-----\n", file.read()))


def start_response(url, context, proxy):
    first_hop = urllib.parse.urlsplit(proxy) if proxy else url
    peer = socket.create_connection((first_hop.hostname.encode(), first_hop.port), timeout=60)
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if proxy:
        peer.sendall(f"CONNECT {url.netloc} HTTP/1.1\r\nHost: {url.netloc}\r\n\r\n".encode())
        peer.recv(4096)
    peer = context.wrap_socket(peer, server_hostname=url.hostname.encode())
    peer.sendall(f"GET {url.path} HTTP/1.1\r\nHost: {url.netloc}\r\n\r\n".encode())
    if not (head := peer.recv(4096)).startswith(b"HTTP/1.1 200"):
        sys.exit(f"unexpected response: {head}")
    return peer


def hold(url, ca_file, proxy):
    allow_many_files()
    context = ssl.create_default_context(cafile=ca_file)
    held = [start_response(url, context, proxy) for _ in range(1000)]
    print(len(held), flush=True)
    sys.stdin.readline()


def first(url, ca_file, proxy):
    """A session makes its authority when its roots are first opened, so that is timed too."""
    begun = time.perf_counter()
    open(ROOTS).close()
    reading = time.perf_counter() - begun
    with open(ca_file, "a") as file:
        file.writelines(certificates(ROOTS) - certificates("host-roots.pem"))
    context = ssl.create_default_context(cafile=ca_file)
    begun = time.perf_counter()
    start_response(url, context, proxy)
    print(reading + time.perf_counter() - begun)


def main(mode, url, ca_file, proxy):
    {"hold": hold, "first": first}[mode](urllib.parse.urlsplit(url), ca_file, proxy)


if __name__ == "__main__":
    main(*sys.argv[1:])
