"""`--image`: unpacking, the cache, and the sandbox's view of an image."""

import gzip
import json
import os
import pty
import pwd
import re
import shutil
import stat
import tarfile
from pathlib import Path

import pytest
from conftest import REFUSED, WEIR, WEIR_FAILED, also_in_vm, eventually, forbid, needs_root
from conftest import processes_mentioning
from images import (ARCHITECTURE, MTIME, Layout, archive_of, busybox, digest, docker_save, entry,
                    file, folder, hard_link, link, oci, root_directory, save, tar)
from sabotage import Board, Fault


def use(project, image, tag=""):
    path = image if isinstance(image, Path) else save(project.base / "image", image)
    project.options += ["--image", f"{path}{tag}"]
    return path


def use_root(project, *entries):
    return use(project, root_directory(project.base / "rootfs", busybox(), tar(*entries)))


def says(word):
    return tar(file("says", word))


def cached(project):
    return sorted((project.base / "state/weir/images").glob("*-*"))


def failure(project):
    result = project.run("true")
    assert result.returncode == WEIR_FAILED, result.stderr
    return result.stderr


def unpacked(project, *layers):
    """The folder that the layers make. It has no program to run."""
    use(project, oci(*layers))
    result = project.run("nothing")
    assert "command not found" in result.stderr
    return cached(project)[0] / "root"


def listing(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*"))


def unfinished(archive):
    """Without the blocks that end it, for a tar whose last entry is empty."""
    return archive[:-(-len(archive.rstrip(b"\0")) // 512) * 512]


FORMS = {
    "layout with gzip": lambda *layers: oci(*layers, compression="gzip"),
    "archived layout with zstd": lambda *layers: archive_of(oci(*layers, compression="zstd")),
    "old docker save": lambda *layers: docker_save({"app:1": [*layers, layers[-1]]}),
    "compressed docker save": lambda *layers: gzip.compress(docker_save({"app:1": layers}), 1),
    "docker export": lambda first, second: unfinished(first) + second,
}


@also_in_vm("layout with gzip")
@pytest.mark.parametrize("form", FORMS)
def test_each_form_replaces_the_hosts_system(project, form):
    use(project, FORMS[form](busybox(), says("hello")))
    assert project.out("cat /says; ls /usr; ! touch /usr/x /says; echo >made") == "hellobin"
    assert (project.root / "made").exists()
    assert sorted(path.name for path in cached(project)[0].iterdir()) == ["env", "root"]


def test_the_history_names_the_image(project):
    project.out("true")
    image = use(project, FORMS[next(iter(FORMS))](busybox()))
    project.out("true")
    query = "SELECT ifnull(image, 'none') FROM sessions ORDER BY image"
    assert project.weir("log", "sql", query, check=True).stdout.split() == ["none", str(image)]


def test_a_new_docker_save_with_an_empty_index_is_read_by_its_manifest(project):
    layout = Layout()
    manifest = json.loads(layout.files["blobs/sha256/" + layout.image(busybox())["digest"][7:]])
    config, layer = (f"blobs/sha256/{each['digest'][7:]}"
                     for each in (manifest["config"], *manifest["layers"]))
    use(project, archive_of({
        **layout.files, "index.json": '{"manifests": null}',
        "manifest.json": json.dumps([{"Config": config, "RepoTags": None, "Layers": [layer]}])}))
    assert project.out("ls /usr") == "bin"


def test_an_attestation_beside_the_image_is_no_second_image(project):
    layout = Layout()
    image = layout.image(says("x"))
    use(project, layout.finish(image, layout.image(
        architecture="unknown", annotations={"io.containerd.manifest.subject": image["digest"]})))
    assert "command not found" in project.run("nothing").stderr


def test_this_machines_platform_is_chosen_from_nested_indexes(project):
    layout = Layout()

    def built_for(word, architecture, **platform):
        return layout.image(busybox(), says(word), architecture=architecture,
                            platform={"os": "linux", "architecture": architecture, **platform})

    use(project, layout.finish(layout.index(layout.index(
        built_for("attestation", "unknown"), built_for("other", "s390x"),
        built_for("newer", ARCHITECTURE, variant="v9"), built_for("ours", ARCHITECTURE)))))
    assert project.out("cat /says") == "ours"


@pytest.mark.parametrize("form", ["oci", "docker"])
def test_one_of_several_images_is_chosen_by_its_tag(project, form):
    images = {"docker.io/library/app:latest": [busybox(), says("app")],
              "db:2": [busybox(), says("db")], "team/db:2": [says("team")]}
    layout = Layout()
    path = use(project, docker_save(images) if form == "docker" else layout.finish(*(
        layout.image(*layers, annotations={"org.opencontainers.image.ref.name": tag})
        for tag, layers in images.items())))
    assert "PATH:TAG. Its tags are docker.io/library/app:latest, db:2" in failure(project)
    for tag, word in (":app", "app"), (":db:2", "db"):
        project.options = ["--image", f"{path}{tag}"]
        assert project.out("cat /says") == word
    project.options = ["--image", f"{path}:b:2"]
    assert "with the tag b:2. Its tags are" in failure(project)


def test_whiteouts_remove_only_what_lower_layers_left(project):
    lower = tar(*map(file, ["gone", "tree/a/b", "late/old", "late/sub/old", "both", "was-dir/x"]),
                file("was-file"), link("pointer", "kept"), file("kept/x"))
    upper = tar(file(".wh.gone"), file(".wh.tree"), file(".wh.never"), file(".wh.pointer"),
                file("late/sub/new"), file("late/.wh..wh..opq"), file("both"), file(".wh.both"),
                file("was-dir"), folder("was-file"), file(".wh..wh.plnk/1"))
    root = unpacked(project, lower, b"", tar(), upper)
    assert listing(root) == ["both", "kept", "kept/x", "late", "late/sub", "late/sub/new",
                             "was-dir", "was-file"]
    assert (root / "was-dir").is_file() and (root / "was-file").is_dir()


def test_names_and_links_stay_inside_the_image(project):
    outside = project.write(project.base / "outside/precious", "mine").parent
    root = unpacked(
        project,
        tar(link("absolute", outside), link("up", "../" * 20), link("own", outside / "precious")),
        tar(file("absolute/a"), file("up/b"), file("../../c"), file("/d"), file("own", "theirs"),
            file("absolute/.wh.precious"), hard_link("e", "../up/own")))
    assert listing(outside) == ["precious"] and (outside / "precious").read_text() == "mine"
    assert all((root / name).is_file() for name in (f"./{outside}/a", "b", "c", "d"))
    assert (root / "e").samefile(root / "own") and (root / "e").read_text() == "theirs"


def test_modes_are_made_safe_and_times_and_names_are_kept(project):
    names = ["caf\u00e9", "cafe\u0301", "x" * 200, os.fsdecode(b"latin\xe9")]
    root = unpacked(
        project,
        tar(file("setid", mode=0o6777), file("closed", mode=0), folder("locked", 0),
            file("locked/old"), folder("fixed", 0o555), file("fixed/old"), file("linked", "1"),
            hard_link("twin", "linked"), entry("null", tarfile.CHRTYPE, devmajor=1, devminor=3),
            entry("pipe", tarfile.FIFOTYPE), hard_link("zero", "null"), *map(file, names)),
        tar(file("locked/new"), file(".wh.fixed"), file("linked", "2")))
    assert listing(root) == sorted(["setid", "closed", "locked", "locked/old", "locked/new",
                                    "linked", "twin", *names])
    assert [stat.S_IMODE((root / name).stat().st_mode) for name in ("setid", "closed", "locked")] \
        == [0o755, 0o400, 0o700]
    assert (root / "twin").read_text() == "1" and (root / "twin").stat().st_mtime == MTIME


def changed(files, old, new):
    assert any(old in data for data in files.values())
    return {name: data.replace(old, new) for name, data in files.items()}


def without(files, data):
    return {name: each for name, each in files.items() if each != data}


def endless_indexes():
    layout = Layout()
    descriptor = layout.image()
    for _ in range(20):
        descriptor = layout.index(descriptor)
    return layout.finish(descriptor)


BAD = {
    "do not match the digest": changed(oci(says("good")), b"good", b"evil"),
    "its contents do not match": changed(oci(env=["A=good"]), b"good", b"evil"),
    "layer 1: its contents": docker_save({"a:1": [says("good")]}).replace(b"good", b"evil"),
    "it lacks blobs/sha256/": without(oci(says("x")), says("x")),
    "it lacks blobs/sha256/../": {"index.json": re.sub(
        rb"sha256:\w+", b"sha256:../../../etc/passwd", oci()["index.json"])},
    "is for linux/s390x": oci(architecture="s390x"),
    "nested deeper than the limit": endless_indexes(),
    "index.json: line 1": {"index.json": b"{"},
    "neither index.json nor manifest.json": says("x"),
    "to oci: and not to dir:": {"manifest.json": b'{"schemaVersion": 2}'},
    "finds in it neither": {"notes": b""},
    "not a tar file": b"FROM debian\n" * 100,
    "truncated": gzip.compress(docker_save({"a:1": [says(digest(b"") * 99)]}))[:-99],
    "larger than the limit of 64 GiB": oci(entry("bomb", size=1 << 40)[0].tobuf()),
    "longer than the limit": oci(tar(file("a/" * 1100))),
    "cannot link it to /etc/passwd": oci(tar(hard_link("a", "/etc/passwd"))),
    "names no entry": oci(tar(file("a/.wh..."))),
    "Too many levels of symbolic links": oci(tar(link("a", "a"), file("a/b"))),
    "layer 1: ?[2J/x": oci(tar(file("\x1b[2J"), file("\x1b[2J/x"))),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_image_is_explained_and_leaves_nothing(project, message):
    use(project, BAD[message])
    assert message in failure(project) and not cached(project)


def test_a_name_that_is_no_path_is_not_pulled(project):
    project.options += ["--image", "debian:12"]
    assert "Weir pulls no images" in failure(project)


def test_the_cache_serves_until_the_archive_changes_and_spares_a_running_session(project):
    path = use(project, docker_save({"a:1": [busybox(), says("one")]}))

    def rewrite(word):
        before = path.stat()
        save(path, docker_save({"a:1": [busybox(), says(word)]}))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    with project.start("sh", "-c", "echo; read _; cat /says; ls /usr") as first:
        first.stdout.readline()
        (cached(project)[0] / "root/added").write_text("cached")
        assert project.out("cat /added") == "cached"
        rewrite("two")
        assert project.out("cat /says") == "two"
        assert first.communicate("\n")[0] == "onebin\n"
    rewrite("six")
    assert project.out("cat /says") == "six" and len(cached(project)) == 1


def test_a_cache_that_is_a_link_works_and_stays_out_of_reach(project):
    (project.root / "big").mkdir()
    (project.base / "state/weir").mkdir(parents=True, exist_ok=True)
    (project.base / "state/weir/images").symlink_to(project.root / "big")
    use(project, oci(busybox(), says("x")))
    assert project.out("cat /says") == "x"
    project.options = []
    project.sh(f"echo y >big/{cached(project)[0].name}/root/says; mv big moved")
    assert (cached(project)[0] / "root/says").read_text() == "x"


def test_sessions_that_start_together_share_one_copy(project):
    use(project, oci(busybox(), says("x")))
    sessions = [project.start("cat", "/says") for _ in range(3)]
    assert [each.communicate() for each in sessions] == [("x", "")] * 3
    assert len(cached(project)) == 1


def test_the_unpacker_is_confined_and_an_interrupted_one_leaves_no_image(project):
    slow = unfinished(tar(file("a/" * 500 + "x")))
    path = use(project, gzip.compress(slow * 2000, 1))
    with project.start("true") as weir:
        eventually(lambda: any((each / "members/a").exists() for each in cached(project)))
        (unpacker,) = processes_mentioning(f"weir-unpack\0{path}")
        status = Path(f"/proc/{unpacker}/status").read_text()
        assert "Seccomp:\t2" in status and "CapEff:\t0000000000000002" in status
        assert os.listdir(f"/proc/{unpacker}/root") == ["members"]
        weir.kill()
    eventually(lambda: not processes_mentioning(str(path)))
    assert cached(project)[0].name.startswith("partial-")
    save(path, busybox())
    assert project.out("ls /usr") == "bin" and len(cached(project)) == 1


def test_progress_shows_on_a_terminal(project):
    use(project, oci(busybox()))
    master, terminal = pty.openpty()
    with open(master, "rb", 0) as screen, open(terminal, "wb") as stderr:
        project.run("ls", stderr=stderr, check=True)
        shown = b""
        while b"\033[K" not in shown:
            shown += screen.read(9999)
    assert re.search(rb"unpacking the image: 0%.*unpacking the image: [1-9]\d%", shown)


def test_the_images_variables_apply_below_the_settings_and_weirs_own(project):
    save(project.base / "dev", oci(
        busybox(), tar(file(project.home.as_posix() + "/.tool/bin/hi", "#!/bin/sh\nenv", 0o755),
                       file(project.home.as_posix() + "/.profile")),
        env=[f"PATH={project.home}/.tool/bin:/bin", "A=image", "B=image", "HOME=/app", "odd",
             "SSL_CERT_FILE=/theirs"]))
    project.configure(image="dev", env={"set": {"B": "settings"}})
    project.env.update(JAVA_HOME="/usr/lib/jvm", LANG="de_DE.UTF-8", SHELL="/bin/zsh")
    env = dict(line.split("=", 1) for line in project.out("hi; test ! -e ~/.profile").splitlines())
    assert "JAVA_HOME" not in env and env["SSL_CERT_FILE"].startswith("/run/weir/")
    assert [env[name] for name in ("A", "B", "HOME", "LANG", "SHELL")] == [
        "image", "settings", str(project.home), "C.UTF-8", "/bin/sh"]


def test_mounts_fit_into_the_images_folders_and_a_root_directory_is_not_written(project):
    project.env["HOME"] = "/usr/src/someone"
    project.configure(files={"read": ["/bin/true", "/usr/lib/os-release"]})
    root = use_root(project, file("usr/src/app", "1"), file("var/lib/db", "2"), folder("var/run"),
                    file("lib/real", "3"), link("usr/lib", "../lib"), file("tmp/junk"),
                    file("proc/junk"), file("dev/junk"))
    before = listing(root)
    assert project.out(
        "touch ~/.cache/x /tmp/x /var/tmp/x /var/run/x; cat /usr/src/app /var/lib/db /usr/lib/real;"
        "test -s /usr/lib/os-release -a -x /bin/true -a -d /proc/1 && ! touch /usr/src/new &&"
        "! ls /tmp/junk && ! ls /dev/junk") == "123"
    assert listing(root) == before


@pytest.mark.parametrize("granted", [[], ["/usr/bin/true"]], ids=["whole", "in parts"])
def test_rules_know_the_images_programs_by_name(project, granted):
    use_root(project)
    project.configure(files={"read": granted})
    project.policy(forbid('context.input.program == "rm"'))
    project.write("kept", "")
    assert project.run("rm", "kept").returncode == REFUSED
    assert project.run("ls", check=True).stdout == "kept\n"


def test_an_image_that_needs_too_many_mounts_is_refused(project):
    root = use_root(project)
    for number in range(4096):
        os.link(root / "usr/bin/busybox", root / str(number))
    assert "limit of 4096 mounts" in failure(project)


def test_git_is_guarded_as_without_an_image(repository):
    use_root(repository)
    assert repository.sh("echo >.git/hooks/pre-push").returncode != 0


ETC = {
    "none": [],
    "all": [file("etc/passwd", f"theirs:x:{os.getuid()}:0::/:/bin/sh\nwww:x:33:33::/:/bin/sh\n"),
            file("etc/group"), file("etc/hosts", "10.0.0.1 api.test\n"),
            link("etc/resolv.conf", "../run/systemd/resolve/stub-resolv.conf"),
            file("etc/ssl/certs/ca-certificates.crt")],
}


@pytest.mark.parametrize("etc", ETC)
@pytest.mark.root_too
def test_names_certificates_and_the_user_are_the_sessions(net, etc):
    curl = net.use("curl")
    libraries = re.findall(r"(/\S+) \(", net.host("ldd", curl).stdout)
    use_root(net, *ETC[etc], file("usr/bin/curl", curl.read_bytes(), 0o755),
             *(file(path[1:], Path(path).read_bytes(), 0o755) for path in libraries))
    net.origin()
    assert net.out("id -un; /bin/env -i /bin/curl -sS https://api.test/").split() == [
        pwd.getpwuid(os.getuid()).pw_name, "hello"]
    assert etc == "none" or net.out("id -u www") == "33"


@pytest.mark.parametrize("program", ["weir", WEIR], ids=["on PATH", "by its path"])
def test_mcp_works_with_no_c_library_and_the_server_has_the_hosts_system(mcp, program):
    use_root(mcp, file("etc/nsswitch.conf", "hosts: files\n"))
    mcp.proxy_line = lambda name, way: mcp.run_line(program, "mcp", "proxy", name)
    mcp.connect().call("echo")
    mcp.disconnect()
    assert mcp.decided() == [("echo", "allow")]


def test_the_proxy_on_its_own_refuses_an_image(mcp):
    use_root(mcp)
    assert "remove --image" in mcp.host(*mcp.proxy_line(), check=False).stderr


def test_an_image_that_a_sandbox_can_write_is_refused(project):
    good = root_directory(project.base / "rootfs", busybox())
    (project.root / "pointer").symlink_to(good)
    for image in save(project.root / "image.tar", busybox()), project.root / "pointer":
        project.options = ["--image", image]
        assert "a sandbox can write it" in failure(project)
    project.options = ["--image", good]
    project.configure(files={"write": [str(good / "usr/bin")]})
    assert f"it contains {good}/usr/bin" in failure(project)


def test_secrets_and_the_history_stay_hidden_in_a_root_directory(net):
    root = use_root(net, file("srv/token", "a secret of the host's"), file("srv/open", "open"))
    net.settings["secrets"]["TOKEN"] = {"from": f"file:{root}/srv/token", "hosts": ["api.test"]}
    net.settings["history"] = f"{root}/srv/history.db"
    assert net.sh("cat /srv/*").stdout == "open"


@needs_root
@pytest.mark.parametrize("lacking", [[], ["mapped-mounts"]])
def test_root_reads_only_what_anyone_may_of_a_root_directory(project, lacking):
    project.without(*lacking)
    use_root(project, file("etc/shadow", "private", 0o600), file("etc/issue", "open"))
    assert project.sh("cat /etc/shadow /etc/issue").stdout == "open"


@pytest.mark.any_user
def test_a_look_that_fails_while_unpacking_leaves_no_wrong_image(project):
    use(project, oci(tar(file("kept/old"), file("opaque/old"), file("gone/old")),
                     tar(folder("kept"), file("opaque/.wh..wh..opq"), file(".wh.gone"))))
    board = Board(project.base / "board")
    board.run(project, "true")
    shutil.rmtree(*cached(project))
    looks = [site for site in board.census() if site[:2] == ("unpack", "lstat")]
    assert len(looks) >= 3
    for site in looks:
        result = Board(project.base / "board", Fault("", site, 1, "once")).run(project, "true")
        assert "Cannot allocate memory" in result.stderr and not cached(project)
