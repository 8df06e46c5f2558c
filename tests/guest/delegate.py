"""delegate.py WEIR GREEDY: runs as the root of taken_over.c's guest, and uses that guest as a host
whose cgroups may be changed. After each session it lists what the cgroup holds."""

import ctypes
import os
import sys

CGROUPS, USER = "/sys/fs/cgroup", 1000
MS_BIND, MS_REC = 1 << 12, 1 << 14
SCOPE = f"{CGROUPS}/scope"


def write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def become_host() -> None:
    """The guest's own root has /proc, /sys and /dev, and lacks only programs."""
    links = {name: os.readlink(name) for name in ("/bin", "/lib", "/lib64") if os.path.islink(name)}
    programs = {}
    for name, path in zip(("/weir", "/work/greedy"), sys.argv[1:]):
        with open(path, "rb") as file:
            programs[name] = file.read()
    os.chroot(".")
    os.umask(0)
    for folder in ("/usr", "/etc", "/work", "/home", "/tmp"):
        os.mkdir(folder)
    for folder in (b"/usr", b"/etc"):
        assert ctypes.CDLL(None).mount(b"/view" + folder, folder, None, MS_BIND | MS_REC, None) == 0
    for name, target in links.items():
        os.symlink(target, name)
    for name, program in programs.items():
        os.write(file_fd := os.open(name, os.O_WRONLY | os.O_CREAT, 0o755), program)
        os.close(file_fd)
    write("/home/weir.json", '{"limits": {"memory": "32M", "processes": 20}}')


def weir(*arguments: str, user: int) -> None:
    """Alone in the scope, as under `systemd-run --scope`."""
    if (pid := os.fork()) == 0:
        write(f"{SCOPE}/cgroup.procs", "0")
        os.setgid(user)
        os.setuid(user)
        os.chdir("/work")
        os.dup2(1, 2)
        os.execve("/weir", ["weir", *arguments], {
            "PATH": "/usr/bin", "HOME": "/home", "XDG_STATE_HOME": f"/tmp/{user}"})
    os.waitpid(pid, 0)
    print("children:", *sorted(entry.name for entry in os.scandir(SCOPE) if entry.is_dir()),
          flush=True)


def run(script: str, user: int) -> None:
    weir("run", "--isolation=namespaces", "--config=/home/weir.json", "--", "sh", "-c", script,
         user=user)


become_host()
os.mkdir(SCOPE)
run("", user=0)
for name in (".", "cgroup.procs", "cgroup.subtree_control"):
    os.chown(f"{SCOPE}/{name}", USER, USER)
os.mkdir(f"{SCOPE}/sandbox-killed")
run("./greedy heap 200; echo $?; ./greedy processes 60", user=USER)
print("done", flush=True)
