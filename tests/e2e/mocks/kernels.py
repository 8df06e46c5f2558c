"""Tiny kernel packages, in the real formats, and an apt source on loopback that offers them."""

import functools
import gzip
import hashlib
import http.server
import io
import lzma
import struct
import subprocess
import tarfile
import threading

CODE = b"the kernel's code"
OPTIONS = ["PVH", "BPF_LSM", "DEBUG_INFO_BTF", "USER_NS", "SECCOMP_FILTER", "SECURITY_LANDLOCK",
           "MEMCG", "CGROUP_PIDS"]
MODULES = {
    "virtio": "",
    "virtio-ring": "",
    "virtio_mmio": "virtio-ring,virtio",
    "virtio_console": "virtio,virtio_ring",
    "virtio_pci": "virtio",
    "fuse": "",
    "virtiofs": "fuse,virtio",
    "unix_diag": "",
    "virtio_balloon": "",
    "ext4": "",
}


def compress(data, kind):
    if kind in ("lz4", "zst"):
        command = ["lz4", "-l", "-c"] if kind == "lz4" else ["zstd", "-c"]
        return subprocess.run(command, input=data, capture_output=True, check=True).stdout
    return {"": bytes, "xz": functools.partial(lzma.compress, preset=0), "gz": gzip.compress}[kind](
        data
    )


def elf_header(kind, segments=0, sections=0):
    return struct.pack(
        "<4s3B9xHHIQQQI6H", b"\x7fELF", 2, 1, 1, kind, 62, 1, 0, 64, 64, 0,
        64, 56, segments, 64, sections, 0,
    )


def vmlinux(note_type=18):
    note = struct.pack("<III4sI", 4, 4, note_type, b"Xen", 0x1000000)
    code = CODE + bytes(50000)
    table = struct.pack("<II6Q", 4, 0, 176, 0, 0, len(note), len(note), 4)
    table += struct.pack("<II6Q", 1, 5, 176 + len(note), 0, 0x1000000, len(code), len(code), 4096)
    return elf_header(2, segments=2) + table + note + code + b"symbols"


def bzimage(elf, kind="xz"):
    payload = compress(elf, kind) + (b"" if kind == "gz" else struct.pack("<I", len(elf)))
    setup = bytearray(1024)
    setup[0x1F1] = 1
    struct.pack_into("<4sH", setup, 0x202, b"HdrS", 0x20F)
    struct.pack_into("<II", setup, 0x248, 4, len(payload))
    return bytes(setup) + b"stub" + payload + b"signature"


def module(depends):
    names, info = b"\0.modinfo\0", f"license=GPL\0depends={depends}\0".encode()
    table = struct.pack("<IIQQQQ24x", 0, 3, 0, 0, 192, len(names))
    table += struct.pack("<IIQQQQ24x", 1, 1, 0, 0, 192 + len(names), len(info))
    return elf_header(1, sections=2) + table + names + info


def kernel_files(release="1.0", kernel=None, options=OPTIONS, modules=MODULES, built_in=(),
                 kind="", lib="lib"):
    folder = f"{lib}/modules/{release}"
    files = {
        f"boot/vmlinuz-{release}": bzimage(vmlinux()) if kernel is None else kernel,
        f"boot/config-{release}": "".join(f"CONFIG_{name}=y\n" for name in options).encode(),
        f"{folder}/modules.builtin": "".join(f"kernel/{name}.ko\n" for name in built_in).encode(),
    }
    for name, depends in modules.items():
        if name not in built_in:
            files[f"{folder}/kernel/{name}.ko.{kind}".rstrip(".")] = compress(module(depends), kind)
    return files


def tar(files):
    """A name whose contents are None is a read-only folder."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(f"./{name}")
            entry.size = len(data or b"")
            if data is None:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o555
            archive.addfile(entry, io.BytesIO(data))
    return gzip.compress(out.getvalue(), 1)


def deb(files):
    members = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": tar({"control": b"Package: kernel\n"}),
        "data.tar.gz": tar(files),
    }
    return b"!<arch>\n" + b"".join(
        f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n".encode()
        + data + b"\n" * (len(data) % 2)
        for name, data in members.items()
    )


class Mirror(http.server.ThreadingHTTPServer):
    """The only source of an apt whose files are all in `folder`. `config` is for APT_CONFIG."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), MirrorHandler)
        self.files = {}
        self.downloads = []
        self.flowing = threading.Event()  # downloads wait for it
        self.flowing.set()
        for name in ("etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial",
                     "var/cache/apt/archives/partial"):
            (folder / name).mkdir(parents=True)
        (folder / "status").touch()
        (folder / "etc/apt/sources.list").write_text(
            f"deb [trusted=yes] http://127.0.0.1:{self.server_port}/ ./\n"
        )
        self.config = folder / "apt.conf"
        self.config.write_text(
            f'Dir "{folder}"; Dir::State::status "{folder}/status"; Acquire::Retries "0";\n'
        )
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def offer(self, version, packages):
        """`packages` gives each name its dependencies and files."""
        self.files = {"Packages": b""}
        for name, (depends, files) in packages.items():
            data = self.files[f"{name}_{version}.deb"] = deb(files)
            self.files["Packages"] += (
                f"Package: {name}\nVersion: {version}\nArchitecture: all\nDepends: {depends}\n"
                f"Filename: {name}_{version}.deb\nSize: {len(data)}\n"
                f"SHA256: {hashlib.sha256(data).hexdigest()}\n\n"
            ).encode()

    def close(self):
        self.flowing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that was interrupted is no fault."""


class MirrorHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.split("/")[-1]
        if name.endswith(".deb"):
            self.server.downloads.append(name)
            self.server.flowing.wait()
        data = self.server.files.get(name, b"")
        self.send_response(200 if data else 404)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
