"""Drives tests/programs/saboteur.c."""

import os
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

from conftest import BUILD, PROGRAMS, WEIR

WAYS = ["once", "lasting", "kill"]
HEAD = struct.Struct("5Q4056s")
ENTRY = struct.Struct("2Q16s32s")
BOARD_BYTES = HEAD.size + (ENTRY.size << 16)


def text(field):
    return field.split(b"\0")[0].decode()


class Site(NamedTuple):
    process: str
    function: str
    id: int

    @property
    def allocates(self):
        return self.function in ("malloc", "calloc", "realloc")


class Fault(NamedTuple):
    scene: str
    site: Site
    nth: int
    way: str

    def __str__(self):
        process, function, id = self.site
        return f"{self.scene}:{process}:{function}:{id:x}:{self.nth}:{self.way}"

    @classmethod
    def parse(cls, name):
        scene, process, function, id, nth, way = name.split(":")
        return cls(scene, Site(process, function, int(id, 16)), int(nth), way)


class Board:
    """The file that the processes of one run share. Without a fault, they count their calls."""

    def __init__(self, path, fault=None):
        self.path, self.fault = path, fault
        self.is_lasting = fault and fault.way == "lasting"
        order = (WAYS.index(fault.way) + 1, fault.site.id, fault.nth) if fault else (0, 0, 0)
        path.unlink(missing_ok=True)
        path.write_bytes(HEAD.pack(*order, 0, 0, b""))
        os.truncate(path, BOARD_BYTES)
        self.env = {"LD_PRELOAD": str(PROGRAMS / "saboteur"), "SABOTEUR": str(path),
                    "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"}

    def run(self, project, *command):
        """`weir run` under it."""
        # Sanitizers realign frames, so a site's depth is steady only if the stack's start is.
        return project.host("setarch", "--addr-no-randomize", *project.run_line(*command),
                            env={**project.env, **self.env}, check=False)

    def result(self):
        """The signal with which a child crashed, and the stack of the fault if it came."""
        with self.path.open("rb") as file:
            *_, crash, stack = HEAD.unpack(file.read(HEAD.size))
        return crash, text(stack)

    def census(self):
        """How many calls each site made."""
        return {Site(text(process), text(function), id): calls for id, calls, process, function
                in ENTRY.iter_unpack(self.path.read_bytes()[HEAD.size:]) if id}


def callers(site, stack):
    """The names of the functions on a stack, innermost first. A library stands for its own."""
    program = {"gateway": BUILD / "net-gateway/program",
               "unpack": BUILD / "unpack/program"}.get(site.process, WEIR)
    base = 0 if program.read_bytes()[16] == 3 else 0x400000  # unless it is position-independent
    names = []
    for file, _, offset in (line.rpartition(" ") for line in stack.split("\n")[:-1]):
        if Path(file).name in ("weir", "weir-gateway", "weir-unpack"):
            found = subprocess.check_output(
                ["addr2line", "-sfie", program, hex(base + int(offset, 16))], text=True).split("\n")
            names += [f"{name} ({at.split()[0]})" for name, at in zip(found[::2], found[1::2])]
        elif Path(file).name not in ["saboteur", *names[-1:]]:
            names.append(Path(file).name)
    return names
