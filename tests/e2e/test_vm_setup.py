"""`weir vm setup` turns a kernel's packages into a guest image, whole or not at all."""

import os
import shutil
import signal
import struct

import pytest
from conftest import WEIR, eventually, processes_mentioning
from mocks.kernels import (
    CODE, MODULES, OPTIONS, Mirror, bzimage, deb, kernel_files, module, vmlinux,
)

pytestmark = pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="dpkg is not installed")

KERNEL = bzimage(vmlinux())
IN_ORDER = ["virtio_ring", "virtio", "virtio_mmio", "virtio_console", "virtio_pci", "fuse",
            "virtiofs", "unix_diag", "virtio_balloon"]


def image(project):
    return project.base / "out" / "image"


def build(project, *packages):
    """Each package is its files, or its bytes."""
    options = []
    for number, package in enumerate(packages):
        path = project.root / f"{number}.deb"
        path.write_bytes(package if isinstance(package, bytes) else deb(package))
        options += ["--package", path.name]
    return project.weir("vm", "setup", "--output", image(project), *options)


def everything(project):
    """All that lies in and around the image."""
    paths = image(project).parent.rglob("*")
    return {path: path.is_dir() or path.read_bytes() for path in paths}


def unpack_cpio(data):
    files, at = {}, 0
    while at < len(data):
        assert data[at:at + 6] == b"070701"
        size, name_size = int(data[at + 54:at + 62], 16), int(data[at + 94:at + 102], 16)
        start = (at + 110 + name_size + 3) & ~3
        files[data[at + 110:at + 109 + name_size].decode()] = data[start:start + size]
        at = (start + size + 3) & ~3
    return files


def check_image(project, release="1.0", modules=IN_ORDER):
    folder = image(project)
    assert os.listdir(folder.parent) == ["image"]
    assert (folder / "release").read_text() == f"{release}\n"
    kernel = (folder / "kernel").read_bytes()
    offset, _, address, in_file, in_memory = struct.unpack_from("<5Q", kernel, 64 + 56 + 8)
    assert kernel[offset:] == CODE
    assert (address, in_file, in_memory) == (0x1000000, len(CODE), len(CODE) + 50000)
    files = unpack_cpio((folder / "modules.cpio").read_bytes())
    names = [f"modules/{number:02}-{name}.ko" for number, name in enumerate(modules, 1)]
    assert list(files) == ["modules", *names, "TRAILER!!!"]
    assert files[names[-1]] == module("")


@pytest.mark.parametrize("kernel, modules, lib", [
    ("lz4", "", "lib"), ("zst", "xz", "usr/lib"), ("xz", "zst", "lib"), ("gz", "gz", "lib"),
])
def test_each_compression_gives_the_same_image(project, kernel, modules, lib):
    project.use("lz4")
    project.use("zstd")
    result = build(project, kernel_files(kernel=bzimage(vmlinux(), kernel), kind=modules, lib=lib))
    assert result.returncode == 0, result.stderr
    assert "Unpacking 0.deb" in result.stdout and "is ready: Linux 1.0" in result.stdout
    check_image(project)


def test_modules_that_are_built_in_are_left_out(project):
    build(project, kernel_files(built_in=["virtio", "virtio-ring", "virtio_pci", "fuse"]))
    check_image(project, modules=["virtio_mmio", "virtio_console", "virtiofs", "unix_diag",
                                  "virtio_balloon"])


def test_the_default_place_is_the_state_and_path_is_not_searched(project):
    for name in ("dpkg-deb", "tar", "xz"):
        project.install(name, f"#!/bin/sh\ntouch {project.base}/ran\n")
    (project.home / "k.deb").write_bytes(deb(kernel_files()))
    result = project.weir("vm", "setup", "--package", "k.deb", cwd=project.home, check=True)
    assert "By default, sessions use namespaces (" in result.stdout
    assert (project.base / "state/weir/vm/image/kernel").exists()
    assert not (project.base / "ran").exists()


def test_the_image_is_rebuilt_only_if_the_package_or_the_image_has_changed(project):
    package = deb(kernel_files())
    build(project, package)
    before = image(project).stat().st_ino
    assert build(project, package).stdout.endswith("is up to date: Linux 1.0\n")
    assert image(project).stat().st_ino == before
    (image(project) / "kernel").write_text("damaged")
    assert "is ready" in build(project, package).stdout
    check_image(project)
    build(project, {**kernel_files("2.0"), "docs": None, "docs/read-only": b"text"})
    check_image(project, "2.0")


def test_a_bad_package_is_explained_and_changes_nothing(project):
    build(project, kernel_files())
    before = everything(project)
    without_fuse = {name: needs for name, needs in MODULES.items() if name != "fuse"}
    chain = {"fuse": "m0", "m200": "", **{f"m{n}": f"m{n + 1}" for n in range(200)}}
    for package, explanation in [
        (b"", "cannot unpack 0.deb"),
        (b"<html>Not found</html>" * 9, "cannot unpack 0.deb"),
        (deb(kernel_files())[:-200], "cannot unpack 0.deb"),
        ({"usr/share/doc/copyright": b"text"}, "hold no vmlinuz"),
        ({**kernel_files(), **kernel_files("2.0")}, "two kernels"),
        ({"boot/vmlinuz-1.0": KERNEL}, "add linux-modules-1.0 with another --package"),
        ({"boot/vmlinuz-1.0": KERNEL, "lib/modules/1.0/x": b"x"}, "do not hold its config"),
        (kernel_files(options=OPTIONS[2:]), "PVH boot (CONFIG_PVH), BPF LSM (CONFIG_BPF_LSM)\n"),
        (kernel_files(kernel=b"MZ" * 999), "not a bzImage"),
        (kernel_files(kernel=KERNEL[:-30]), "cut short"),
        (kernel_files(kernel=KERNEL[:1060] + bytes(9) + KERNEL[1069:]), "xz: "),
        (kernel_files(kernel=bzimage(vmlinux(), "")), "not compressed with"),
        (kernel_files(kernel=bzimage(vmlinux()[:999])), "cut short"),
        (kernel_files(kernel=bzimage(vmlinux(note_type=1))), "no PVH entry"),
        (kernel_files(modules=without_fuse), "fuse is neither built in nor among its modules"),
        (kernel_files(modules={**MODULES, "fuse": "virtiofs"}), "virtiofs depends on itself"),
        (kernel_files(modules={**MODULES, **chain}), "limit of 99 modules"),
        ({**kernel_files(), "lib/modules/1.0/kernel/fuse.ko": b"\x7fELF"}, "fuse.ko: it is"),
    ]:
        result = build(project, package)
        assert result.returncode == 1 and explanation in result.stderr, result.stderr
        assert everything(project) == before


def test_a_folder_with_other_files_is_not_replaced(project):
    project.write(image(project) / "kernel" / "notes", "mine")
    before = everything(project)
    assert "name a new or empty folder" in build(project, kernel_files()).stderr
    assert everything(project) == before


@pytest.mark.parametrize("arguments, status, explanation", [
    ([], 2, "Usage: weir vm COMMAND"),
    (["start"], 2, "unknown command 'start'"),
    (["setup", "--package", "absent.deb"], 1, "absent.deb: No such file"),
])
def test_bad_arguments_are_named(project, arguments, status, explanation):
    result = project.weir("vm", *arguments)
    assert result.returncode == status and explanation in result.stderr


@pytest.fixture
def mirror(project):
    project.use("apt-get")
    server = Mirror(project.base / "apt")
    project.env["APT_CONFIG"] = str(server.config)
    yield server
    server.close()


def offer_debian(project, mirror, release):
    mirror.offer(release, {
        "linux-image-cloud-amd64": (f"linux-image-{release} (= {release})", {}),
        f"linux-image-{release}": ("kmod, linux-base (>= 4.3~)", kernel_files(release)),
    })
    project.host("apt-get", "update")


def start_stalled(project, mirror):
    mirror.flowing.clear()
    mirror.downloads.clear()
    process = project.spawn(WEIR, "vm", "setup", "--output", image(project))
    eventually(lambda: mirror.downloads)
    return process


def test_apt_supplies_a_kernel_whose_modules_are_a_package_of_their_own(project, mirror):
    files = kernel_files()
    kernel = {"boot/vmlinuz-1.0": files.pop("boot/vmlinuz-1.0")}
    mirror.offer("7", {
        "linux-image-virtual": ("linux-image-1.0", {}),
        "linux-image-1.0": ("kmod, linux-base (>= 4), linux-modules-1.0 | other", kernel),
        "linux-modules-1.0": ("linux-image-1.0 | linux-image-unsigned-1.0", files),
    })
    project.host("apt-get", "update")
    assert "Downloading linux-image-virtual 7" in build(project).stdout
    check_image(project)
    assert "up to date" in build(project).stdout
    assert sorted(mirror.downloads) == ["linux-image-1.0_7.deb", "linux-modules-1.0_7.deb"]


def test_a_package_may_keep_the_kernel_with_its_modules(project, mirror):
    files = kernel_files(lib="usr/lib")
    for name in "vmlinuz", "config":
        files[f"usr/lib/modules/1.0/{name}"] = files.pop(f"boot/{name}-1.0")
    mirror.offer("7", {"linux-image-cloud-amd64": ("linux-binary-1.0", {}),
                       "linux-binary-1.0": ("kmod", files)})
    project.host("apt-get", "update")
    build(project)
    check_image(project)


def test_empty_or_stale_lists_get_the_remedy(project, mirror):
    result = build(project)
    assert result.returncode == 1
    assert "may be empty. Run `sudo apt-get update`" in result.stderr
    offer_debian(project, mirror, "1.0")
    mirror.files.clear()
    result = build(project)
    assert result.returncode == 1 and "404" in result.stderr
    assert "out of date. Run `sudo apt-get update`" in result.stderr
    assert everything(project) == {}


def test_an_interrupted_setup_leaves_the_old_image_and_nothing_else(project, mirror):
    build(project, kernel_files())
    before = everything(project)
    release = f"2.{os.getpid()}"
    offer_debian(project, mirror, release)
    for number in (signal.SIGINT, signal.SIGTERM):
        with start_stalled(project, mirror) as process:
            process.send_signal(number)
            assert process.wait(20) == -number
        assert everything(project) == before
        assert not processes_mentioning(f"linux-image-{release}")


@pytest.mark.parametrize("killed", [False, True])
def test_a_second_setup_waits_for_the_first(project, mirror, killed):
    offer_debian(project, mirror, "1.0")
    with start_stalled(project, mirror) as first:
        if killed:
            first.kill()
        with project.spawn(*first.args) as second:
            said = second.stdout.readline()
            mirror.flowing.set()
            assert "Waiting for another setup" in said
            assert ("is ready" if killed else "is up to date") in second.stdout.read()
    assert second.returncode == 0
    check_image(project)
