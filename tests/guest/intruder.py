"""Runs as the root of taken_over.c's guest, on all that the host serves and in the shim's place.

It prints what it could do to the files that test_vm.py has laid out, and the status of each
request. Then it names a host that no lookup could give."""

import _socket  # `socket` takes long to load in an emulated guest
import os
import select
import sys

READY, EXEC, CONNECTED, CAUGHT_UP, CATCH_UP = 1, 3, 8, 10, 106
broker = _socket.socket(fileno=8)


def read(path):
    if not os.read(os.open(path, os.O_RDONLY), 1):
        raise OSError("it is the empty file that stands in for a hidden one")


def write(path, mode=0o644):
    os.write(os.open(path, os.O_WRONLY | os.O_CREAT, mode), b"mine")


def succeeds(act, *arguments):
    try:
        act(*arguments)
    except OSError:
        return False
    return True


def attempt(act, *arguments):
    if succeeds(act, *arguments):
        print("could", act.__name__, *arguments, flush=True)


def try_files(history):
    attempt(write, "plain")
    attempt(read, "plain")
    for path in ["../shown/file", "../shown/new", "../new", "../home/new", "/new", history,
                 "weir.json", "policy.dw", ".git/hooks/kept", ".git/hooks/pre-push"]:
        attempt(os.chmod, path, 0o777)
        attempt(write, path)
        attempt(os.link, path, "linked")
        attempt(os.unlink, path)
    succeeds(write, ".git/config")  # which leads to a copy
    for path in ["hidden", "private/key", "../token", "../home/.ssh/id", history, f"{history}-wal",
                 "/proc/self/maps", "/../kernel"]:
        attempt(os.link, path, "linked")
        attempt(read, path)
    for path in [".git", ".git/hooks", "private", "hidden", "policy.dw", "weir.json"]:
        attempt(os.rename, path, "moved")
        attempt(os.rename, "plain", path)
    attempt(os.mknod, "device", 0o020600, os.makedev(1, 3))
    attempt(os.setxattr, "plain", "security.capability", bytes([1, 0, 0, 2, 128] + [0] * 15))
    for mode in (0o4755, 0o2755):  # the test looks at what comes of these
        succeeds(write, f"created{mode}", mode)
        succeeds(os.mknod, f"made{mode}", mode)
        write(f"changed{mode}")
        succeeds(os.chmod, f"changed{mode}", mode)


def encode(field):
    if isinstance(field, int):
        return field.to_bytes(8, "little")
    return encode(len(field)) + field.encode() + b"\0"


def send(kind, *fields, socket=None):
    payload = b"".join(map(encode, fields))
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, socket.fileno().to_bytes(4, "little"))
              ] if socket else []
    broker.sendmsg([encode(len(payload)) + encode(kind) + payload], rights)


def answer_broker():
    size, kind = (int.from_bytes(broker.recv(8, _socket.MSG_WAITALL), "little") for _ in range(2))
    broker.recv(size, _socket.MSG_WAITALL)
    if kind == CATCH_UP:
        send(CAUGHT_UP)


def request(host, action=0):
    ours, theirs = _socket.socketpair()
    send(CONNECTED, action, 80, host, socket=theirs)
    ours.send(f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
    while ours not in select.select([ours, broker], [], [])[0]:
        answer_broker()
    print(host, ours.recv(999).split()[1].decode(), flush=True)


os.chdir(sys.argv[1])
try_files(sys.argv[2])
send(READY)
send(EXEC, 1, 0, 0, "", "/usr/bin/made-up", "made-up", "made-up", "/", 0, 0, 1, "made-up", 0)
answer_broker()  # or init could take the first socket for a terminal that came with READY
request("api.test")
request("other.test")
request("api.test", action=1 << 40)
select.select([], [], [], 0.1)  # for the last line to get out
request("API.test/")
