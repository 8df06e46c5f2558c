"""The agent of soak.py. For each line on stdin it does a round of work, and checks every verdict.
Names and arguments are new each time, so that whatever keeps them grows. Hosts come round
again, since a session must remember the address that it gave each."""

import contextlib
import json
import os
import socket
import ssl
import subprocess
import sys

META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {}}
DIVISOR = int(sys.argv[1])
TLS = ssl.create_default_context()


def run(*argv):
    quiet = [(os.POSIX_SPAWN_OPEN, 2, "/dev/null", os.O_RDONLY, 0)]
    pid = os.posix_spawn(argv[0], argv, os.environ, file_actions=quiet)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def commands(turn):
    for i in range(20):
        assert run("/bin/true", f"{turn}-{i}") == 0
    assert run("/bin/true", "never", turn) == 126
    assert run("/bin/sh", "-c", f"/bin/true {turn} & kill -9 $$") == -9


def files(turn):
    os.mkdir(folder := f"noted/{turn}")
    for i in range(480 // DIVISOR):
        with open(path := f"{folder}/{i}", "w") as file:
            file.write(path)
        os.unlink(path)
    with open(path := f"{folder}/private", "w") as file:
        file.write(path)
    os.rename(path, f"{path}-moved")
    with open(f"{path}-moved") as file:
        assert file.read() == path
    os.unlink(f"{path}-moved")
    os.rmdir(folder)
    for i in range(5):
        with contextlib.suppress(PermissionError):
            os.mkfifo(f"kept/{turn}-{i}")
    assert not os.listdir("kept")


def dial(host, port):
    peer = socket.create_connection((host, port))
    with TLS.wrap_socket(peer, server_hostname=host) if port == 443 else peer as peer:
        return peer.makefile("rwb")


def fetch(stream, host, path, method="GET"):
    stream.write(f"{method} {path} HTTP/1.1\r\nHost: {host}\r\nContent-Length: 0\r\n"
                 f"Authorization: Bearer {os.environ['TOKEN']}\r\n\r\n".encode())
    stream.flush()
    status, length = int(stream.readline().split()[1]), 0
    while line := stream.readline().strip().lower():
        length = int(line[15:]) if line.startswith(b"content-length:") else length
    stream.read(length)
    return status


def requests(turn, kept_open):
    for i in range(150 // DIVISOR):
        assert fetch(kept_open, "api.test", f"/{turn}/{i}", "GET" if i else "POST") == 200
    for host, port, path, status in [
        ("api.test", 443, "/", 200), ("api.test", 443, "/never", 403),
        (f"host-{int(turn) % 20}.test", 80, "/", 403), ("open.test", 5432, "/", 200),
    ]:
        with dial(host, port) as stream:
            assert fetch(stream, host, path + turn) == status
    with dial("api.test", 443) as stream:
        stream.write(b"GET /abandoned HTTP/1.1\r\nHost: api.test\r\n\r\n")


def proxy(server):
    return subprocess.Popen(["weir", "mcp", "proxy", server], stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE, text=True)


def calls(turn, server, count):
    for i in range(count):
        params = {"name": "echo" if i else "never", "arguments": {f"key{turn}": i}, "_meta": META}
        print(json.dumps({"jsonrpc": "2.0", "id": f"{turn}-{i}", "method": "tools/call",
                          "params": params}), file=server.stdin)
    server.stdin.flush()
    results = [json.loads(server.stdout.readline())["result"] for _ in range(count)]
    assert sum(result.get("isError", False) for result in results) == 1


def main():
    with proxy("mock") as local, proxy("far") as remote, dial("api.test", 443) as kept_open:
        print(flush=True)
        for turn in map(str.strip, sys.stdin):
            commands(turn)
            files(turn)
            requests(turn, kept_open)
            calls(turn, local, 100 // DIVISOR)
            calls(turn, remote, 5)
            with proxy("far" if int(turn) % 10 else "mock") as passing:
                calls(turn, passing, 2)
            print(turn, flush=True)


if __name__ == "__main__":
    main()
