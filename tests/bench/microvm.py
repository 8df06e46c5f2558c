"""Weir's microVM beside bare QEMU, both under emulation.

Bare QEMU has the same kernel, processor, memory, kernel options and file cache. It lacks what only
Weir needs, such as PCI and the link, and its init just mounts the files and runs the command.
"""

import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from report import EMULATED, medians

MEMORY = "1024M"
KERNEL_OPTIONS = (
    "console=ttyS0 loglevel=3 panic=-1 reboot=t lsm=landlock,bpf audit=0 cryptomgr.notests "
    "no_timer_check preempt=voluntary initcall_blacklist=tracer_init_tracefs pci=off "
    "tsc=reliable mitigations=off rodata=off norandmaps init_on_alloc=1 rcupdate.rcu_expedited=1"
)
SYSTEM = [
    word for folder in ["/usr", "/etc", "/bin", "/lib", "/lib64"] for top in ["", "/view"]
    for word in ["--ro-bind", folder, top + folder]
]


def file_server(fd):
    jail = ["bwrap", "--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL",
            "--die-with-parent", *SYSTEM, "--ro-bind", "/proc", "/proc", "--dev", "/dev"]
    if Path("/usr/libexec/virtiofsd").exists():
        return [*jail, "/usr/libexec/virtiofsd", f"--fd={fd}", "--shared-dir=/view",
                "--sandbox=chroot", "--inode-file-handles=never", "--cache=auto"]
    return [*jail, "/usr/lib/qemu/virtiofsd", f"--fd={fd}", "--rlimit-nofile=0",
            "-osource=/view,sandbox=chroot,cache=always,timeout=1"]


def descendants(pid):
    children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
                for child in (task / "children").read_text().split()]
    return [pid, *(each for child in children for each in descendants(child))]


def session_megabytes(pid):
    """The processes' proportional shares; then with all of the guest's memory, mapped or not."""
    resident, apart_from_guest, guests = 0, 0, {}
    for process in descendants(pid):
        for mapping in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{process}/smaps").read_text()):
            size = int(re.search(r"^Pss:\s*(\d+)", mapping, re.M)[1]) * 1024
            resident += size
            apart_from_guest += 0 if "memfd:weir-guest" in mapping else size
        for fd in Path(f"/proc/{process}/fd").iterdir():
            if "memfd:weir-guest" in os.readlink(fd):
                guests[fd.stat().st_ino] = fd.stat().st_blocks * 512
    assert len(guests) == 1
    return resident / 1e6, (apart_from_guest + sum(guests.values())) / 1e6


class VmBench:
    NAMES = ["vm-start", "vm-execs", "vm-memory"]

    def __init__(self, weir, base, report):
        self.base, self.report = base, report
        self.image = weir.parent / "vm-image"
        self.init = weir.parent / "tests/programs/bare_init"
        self.weir = [str(weir), "run", *EMULATED]
        self.how = dict(cwd=base / "work",
                        env={"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(base / "home")})
        (base / "home").mkdir()
        (base / "work").mkdir()
        self.output(["git", "init", "-q"])
        self.output([weir, "init"])
        self.ours(["true"])
        self.kilohertz = re.search(r"cpu MHz\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text())[1]

    def output(self, command, **how):
        start = time.perf_counter()
        done = subprocess.run(command, **self.how, **how, check=True, stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, text=True, timeout=300)
        return time.perf_counter() - start, done.stdout

    def ours(self, command, *options):
        return self.output([*self.weir, *options, "--", *command])

    def initrd(self, command):
        shutil.copy(self.init, self.base / "init")
        (self.base / "command").write_text("".join(word + "\0" for word in command))
        own = subprocess.run(["cpio", "--quiet", "-o", "-H", "newc"], cwd=self.base, check=True,
                             input=b"init\ncommand\n", stdout=subprocess.PIPE).stdout
        archive = own + (self.image / "modules.cpio").read_bytes()
        (self.base / "initrd").write_bytes(archive + bytes(-len(archive) % 4096))
        return self.base / "initrd"

    def bare(self, command):
        initrd = self.initrd(command)
        with ExitStack() as stack:
            listener, client = (stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in "12")
            listener.bind("")
            listener.listen()
            client.connect(listener.getsockname())
            server = stack.enter_context(subprocess.Popen(
                file_server(listener.fileno()), pass_fds=[listener.fileno()],
                stderr=subprocess.DEVNULL))
            stack.callback(server.kill)
            listener.close()
            seconds, text = self.output([
                "qemu-system-x86_64", "-accel", "tcg,tb-size=128", "-m", MEMORY,
                "-cpu", "qemu64,-svm,+ssse3,+sse4.1,+sse4.2,+popcnt",
                "-machine", "microvm,memory-backend=memory,rtc=on",
                "-object", f"memory-backend-memfd,id=memory,share=on,size={MEMORY}",
                "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
                "-serial", "stdio", "-global", "virtio-mmio.force-legacy=false",
                "-chardev", f"socket,id=files,fd={client.fileno()}",
                "-device", "vhost-user-fs-device,chardev=files,tag=view",
                "-kernel", self.image / "kernel", "-initrd", initrd, "-append",
                f"{KERNEL_OPTIONS} tsc_early_khz={float(self.kilohertz) * 1000:.0f}",
            ], pass_fds=[client.fileno()])
        assert "status 0" in text, text
        return seconds, text

    def first(self, command):
        shutil.rmtree(self.base / "home/.local/state/weir/vm/templates")
        return self.ours(command)

    def vm_start(self):
        sides = [self.bare, lambda command: self.ours(command, "--cold"), self.first, self.ours]
        bare, cold, first, warm = medians(lambda side: side(["true"])[0], sides, 12)
        line = self.report.line
        line("vm-start", f"cold {cold:.2f} s, bare QEMU {bare:.2f} s", cold / bare, at_most=1.25)
        line("vm-start", f"cold, saving the template {first:.2f} s", first / bare)
        line("vm-start", f"from the template {warm:.2f} s; faster than cold by", cold / warm,
             at_least=2.5)

    def vm_execs(self):
        count = 300
        loop = "i=0; while [ $((i += 1)) -le $1 ]; do /bin/true; done"
        script = f"run() {{ {loop}; }}; run 10; date +@%s.%N; run {count}; date +@%s.%N"

        def measure(side):
            start, end = map(float, re.findall(r"@([\d.]+)", side(["sh", "-c", script])[1]))
            return (end - start) / count

        ours, theirs = medians(measure, [self.ours, self.bare], 6)
        detail = f"/bin/true in a loop {ours * 1e3:.1f} ms, bare guest {theirs * 1e3:.1f} ms"
        self.report.line("vm-execs", detail, ours / theirs, at_most=1.5)

    def vm_memory(self):
        with subprocess.Popen([*self.weir, "--", "sh", "-c", "echo; read x; true"], **self.how,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as session:
            session.stdout.readline()
            time.sleep(5)
            resident, whole = session_megabytes(session.pid)
        self.report.line("vm-memory", "resident in all the processes of an idle, restored session",
                         resident, " MB", at_most=120)
        self.report.line("vm-memory", "with the guest's pages that none of them has touched",
                         whole, " MB")
