"""The places in which peers.py runs a command: Weir, its peers, and no sandbox.

Each has a workspace of its own, since sandbox-runtime puts files in it and gVisor caches it.
"""

import json
import subprocess
import uuid
from pathlib import Path

from sandbox import BUBBLEWRAP

HERE = Path(__file__).resolve().parent
STEP_SECONDS = 60


class Place:
    """No sandbox."""

    name = "No sandbox"
    host = "127.0.0.1"  # the origin's name here
    proxy = "''"  # a shell word
    prepare_client = "true"  # a shell command, for whatever the way to the origin needs

    def __init__(self, folder: Path, env: dict[str, str], ca: Path) -> None:
        self.folder, self.root, self.env, self.ca = folder, folder / "work", env, ca

    def wrap(self, command: list[str], online: bool = False) -> list:
        return command

    def version(self) -> str:
        return ""

    def output(self, *command: str | Path) -> str:
        return subprocess.run(command, cwd=self.root, env=self.env, text=True, check=True,
                              stdin=subprocess.DEVNULL, capture_output=True,
                              timeout=STEP_SECONDS).stdout.strip()

    def try_out(self) -> None:
        self.output(*self.wrap(["true"]))

    def obstacle(self) -> str | None:
        """Why it cannot run here."""
        try:
            self.try_out()
        except FileNotFoundError as error:
            return f"{error.filename} is not installed"
        except subprocess.TimeoutExpired:
            return f"it did not start within {STEP_SECONDS} s"
        except subprocess.CalledProcessError as error:
            return f"status {error.returncode}: {' '.join(error.stderr.split())[:300]}"
        return None


class Weir(Place):
    name = "Weir"
    host = "bench.test"

    def __init__(self, *place, run: list) -> None:
        super().__init__(*place)
        self.run = run

    def wrap(self, command: list[str], online: bool = False) -> list:
        return [*self.run, *command] if online else [*self.run[:2], "--", *command]

    def try_out(self) -> None:
        self.output(self.run[0], "init")
        super().try_out()


class Bubblewrap(Place):
    name = "bubblewrap"

    def wrap(self, command: list[str], online: bool = False) -> list:
        return [*BUBBLEWRAP, *["--share-net"] * online, "--bind", self.root, self.root, *command]

    def version(self) -> str:
        return self.output(BUBBLEWRAP[0], "--version").split()[-1]


class SandboxRuntime(Place):
    """It judges a connection by its host, and then carries it unread."""

    name = "sandbox-runtime"
    proxy = '"$HTTPS_PROXY"'
    prepare_client = "unset NO_PROXY no_proxy"  # which name loopback
    network: dict = {}

    def settings(self) -> Path:
        path = self.folder / "settings.json"
        path.write_text(json.dumps({
            "network": {"allowedDomains": [self.host], "deniedDomains": [], **self.network},
            "filesystem": {"denyRead": [], "allowWrite": [".", "/tmp"], "denyWrite": []},
        }))
        return path

    def wrap(self, command: list[str], online: bool = False) -> list:
        return [HERE / "node_modules/.bin/srt", "--settings", self.settings(), "--", *command]

    def library(self) -> list:
        return ["node", HERE / "srt_library.js", self.settings()]

    def version(self) -> str:
        package = HERE / "node_modules/@anthropic-ai/sandbox-runtime/package.json"
        return json.loads(package.read_text())["version"]


class SandboxRuntimeTls(SandboxRuntime):
    """It reads each request, as Weir and mitmproxy do."""

    name = "with tlsTerminate"
    # Its own authority is the first of that bundle.
    prepare_client = SandboxRuntime.prepare_client + '; sed /END/q "$SSL_CERT_FILE" >>ca.pem'
    network = {"tlsTerminate": {}}

    def __init__(self, *place) -> None:
        super().__init__(*place)
        self.env = self.env | {"NODE_EXTRA_CA_CERTS": str(self.ca)}

    def version(self) -> str:
        return ""


class Gvisor(Place):
    """With bubblewrap's files. Its own network stack would need root, so it uses the host's."""

    name = "gVisor"
    platform = "ptrace"

    def bundle(self, command: list[str]) -> Path:
        def bind(path: str | Path, access: str) -> dict:
            return {"type": "bind", "source": str(path), "destination": str(path),
                    "options": ["rbind", access]}

        top = self.folder / "top"
        if not top.exists():
            top.mkdir()
            for name in "bin", "lib", "lib64":
                (top / name).symlink_to(f"usr/{name}")
        (self.folder / "config.json").write_text(json.dumps({
            "ociVersion": "1.0.0",
            "root": {"path": str(top), "readonly": True},
            "process": {"args": command, "cwd": str(self.root), "user": {"uid": 0, "gid": 0},
                        "env": [f"{name}={value}" for name, value in self.env.items()]},
            "mounts": [bind("/usr", "ro"), bind("/etc", "ro"),
                       {"type": "tmpfs", "source": "tmpfs", "destination": "/tmp"},
                       bind(self.root, "rw")],
            "linux": {"namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount")]},
        }))
        return self.folder

    def wrap(self, command: list[str], online: bool = False) -> list:
        return ["runsc", "--rootless", "--ignore-cgroups", f"--platform={self.platform}",
                f"--network={'host' if online else 'none'}", "--file-access-mounts=exclusive",
                f"--root={self.folder}/state", "run", f"--bundle={self.bundle(command)}",
                uuid.uuid4().hex]

    def try_out(self) -> None:
        if "systrap" in self.output("/bin/sh", "-c", "runsc flags 2>&1 || true"):
            self.platform = "systrap"
        super().try_out()

    def version(self) -> str:
        return f"{self.output('runsc', '--version').split()[2]} ({self.platform})"


class Mitmproxy(Place):
    name = "mitmproxy"

    def try_out(self) -> None:
        self.version()

    def version(self) -> str:
        return self.output("mitmdump", "--version").split()[1]
