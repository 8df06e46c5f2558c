"""Makes seeded, random calls that change files in the current folder, and prints what they give.
The output must be the same under file rules as on the bare kernel."""

import ctypes
import errno
import fcntl
import os
import random
import stat
import sys
from collections.abc import Callable

LIBC = ctypes.CDLL(None, use_errno=True)
NAMES = ["a", "b", "c", "d", "d", "e"]
ODD_NAMES = [".", "", "d/..", "n" * 256]
FLAGS = [os.O_CREAT] * 3 + [os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW, os.O_CLOEXEC]
SHOWN_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK
AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW = -100, 0x200, 0x400


def call(name: str, *arguments: object) -> int:
    result: int = getattr(LIBC, name)(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


class Calls:
    def __init__(self, seed: int, top: int) -> None:
        self.random, self.top = random.Random(seed), top
        self.said: list[object] = []

    def pick(self, *choices: object) -> object:
        self.said.append(self.random.choice(choices))
        return self.said[-1]

    def relative(self) -> str:
        parts = [self.random.choice(ODD_NAMES if self.random.random() < 0.04 else NAMES)
                 for _ in range(self.random.choice([1, 1, 1, 2, 2, 3]))]
        text = "/".join(parts).lstrip("/") + self.random.choice([""] * 12 + ["/"])
        self.said.append(text[:40])
        return "a" if text == "/" else text

    def path(self) -> bytes:
        text = self.relative()
        way = self.pick(0, 0, 0, 1, 2, 3)
        starts = {1: os.getcwd(), 2: "/proc/self/cwd", 3: f"/dev/fd/{self.top}"}
        return (f"{starts[way]}/{text}" if way and text else text).encode()

    def at(self) -> tuple[object, bytes]:
        return self.top if self.pick(0, 1) else AT_FDCWD, self.path()

    def open(self) -> object:
        flags = self.random.choice([os.O_WRONLY, os.O_WRONLY, os.O_RDWR, os.O_RDONLY])
        for flag in self.random.sample(FLAGS, 2):
            flags |= flag
        fd = call("openat", *self.at(), self.pick(flags), self.pick(0o666, 0o755, 0o400))
        try:
            if flags & os.O_ACCMODE:
                os.write(fd, b"x")
            return fcntl.fcntl(fd, fcntl.F_GETFL) & SHOWN_FLAGS, fcntl.fcntl(fd, fcntl.F_GETFD)
        finally:
            os.close(fd)

    def one(self) -> None:
        ways: dict[str, Callable[[], object]] = {
            "open": self.open,
            "mkdir": lambda: call("mkdir", self.path(), 0o777),
            "unlink": lambda: call("unlinkat", *self.at(), self.pick(0, 0, AT_REMOVEDIR)),
            "rename": lambda: call("renameat2", *self.at(), *self.at(), self.pick(0, 0, 0, 1, 2)),
            "link": lambda: call("linkat", *self.at(), *self.at(), self.pick(0, AT_SYMLINK_FOLLOW)),
            # No link leads upwards, so no call leaves the folder.
            "symlink": lambda: call("symlinkat", self.relative().replace("..", ".").encode(),
                                    *self.at()),
            "mknod": lambda: call("mknodat", *self.at(), stat.S_IFREG | 0o666, 0),
            "truncate": lambda: call("truncate", self.path(), ctypes.c_long(3)),
            "chmod": lambda: call("chmod", self.path(), self.pick(0o755, 0o700, 0o700, 0o500)),
            "umask": lambda: os.umask(self.random.choice([0o022, 0o077, 0o002])),
        }
        name = self.random.choice([*ways, "open", "open", "rename", "rename", "mkdir", "unlink"])
        self.said = [name]
        try:
            result = ways[name]()
        except OSError as error:
            result = errno.errorcode[error.errno or 0]
        print(*self.said, "->", result)


def show_tree() -> None:
    for folder, folders, files in os.walk("."):
        folders.sort()
        for name in sorted(folders + files):
            status = os.lstat(f"{folder}/{name}")
            more = () if stat.S_ISDIR(status.st_mode) else (status.st_nlink, status.st_size)
            print(folder, name, oct(status.st_mode), *more)


def main() -> None:
    os.umask(0o022)
    base = os.path.abspath(sys.argv[1])
    for seed in range(int(sys.argv[2])):
        os.makedirs(f"{base}/{seed}/d")
        os.chdir(f"{base}/{seed}")
        top = os.open(".", os.O_RDONLY)
        calls = Calls(seed, top)
        for _ in range(100):
            calls.one()
        show_tree()
        os.close(top)


if __name__ == "__main__":
    main()
