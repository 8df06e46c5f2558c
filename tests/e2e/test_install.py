"""`make install`, the package, and the man pages and completions that they carry."""

import os
import re
import select
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import READER, SOURCE, Project

pytestmark = pytest.mark.any_user
BUILD = Path(READER).parent  # a sanitized program is not what gets installed
PREFIX = "/opt/a weir"


def make(*words):
    command = ["make", "-s", "-C", SOURCE, "--assume-old=all", f"BUILD={BUILD}", *words]
    return subprocess.run(command, env={"PATH": os.environ["PATH"]}, capture_output=True,
                          text=True, timeout=120, umask=0o077)


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def installed():
    with tempfile.TemporaryDirectory(prefix="weir-test-") as root:
        os.chmod(root, 0o755)
        result = make("install", f"DESTDIR={root}", f"PREFIX={PREFIX}")
        assert result.returncode == 0, result.stderr
        yield Path(root + PREFIX)


def demo_output(prefix, name, base):
    """Runs an installed demo, as an unprivileged user."""
    base.chmod(0o777)
    as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    demo = prefix / "share/doc/weir/examples" / name
    command = [*(as_nobody if os.getuid() == 0 else []), demo, prefix / "bin/weir"]
    result = subprocess.run(command, cwd=base, env={"PATH": "/usr/bin:/bin", "HOME": str(base)},
                            capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout
    return result.stdout


def test_the_installed_demo_runs_for_another_user(installed, base):
    assert "push-needs-tests" in demo_output(installed, "push-gate.sh", base)


def test_uninstall_removes_its_own_files_alone(installed, base):
    shutil.copytree(installed, base / "usr", copy_function=os.link)
    others = ["bin/weir-tool", "share/doc/weir/notes", "share/man/man1/weir-tool.1"]
    for name in others:
        (base / "usr" / name).touch()
    assert make("uninstall", f"PREFIX={base}/usr").returncode == 0
    assert files_in(base / "usr") == others and not (base / "usr/share/weir").exists()
    assert "not installed" in make("uninstall", f"PREFIX={base}/usr").stderr


def test_a_relative_prefix_is_refused(base):
    assert "absolute path" in make("install", "PREFIX=~/.local", f"DESTDIR={base}/").stderr
    assert files_in(base) == []


def test_the_installed_profile_is_the_one_that_doctor_prints(installed, project):
    project.write("../kernel/apparmor_restrict_unprivileged_userns", "1\n")
    project.write("../kernel/random/boot_id", "test\n")
    project.without("mounts")
    said = project.host("unshare", "--map-root-user", "--mount", "sh", "-c",
                        'mount --bind ../kernel /proc/sys/kernel && exec "$@"', "sh",
                        *project.wrapper, installed / "bin/weir", "doctor", check=False).stdout
    profile = (installed / "share/weir/apparmor-profile").read_text()
    assert profile.replace(PREFIX, str(installed)) in said and f'"{PREFIX}/bin/weir"' in profile


def test_apparmor_accepts_the_profile(installed):
    parser = shutil.which("apparmor_parser", path="/usr/sbin:/sbin")
    if not parser or not Path("/etc/apparmor.d/abi/4.0").exists():
        pytest.skip("AppArmor 4 is not installed")
    subprocess.run([parser, "-QTK", installed / "share/weir/apparmor-profile"], check=True)


@pytest.mark.skipif("WEIR_DEB" not in os.environ, reason="`make deb-test` builds it and runs this")
def test_the_package(project):
    package = Path(os.environ["WEIR_DEB"]).resolve()
    depends = project.host("dpkg-deb", "--field", package, "Depends").stdout
    of_the_embedded_programs = ["libcurl", "libseccomp", "libarchive", "libnghttp2"]
    assert all(name in depends for name in ["libsqlite3", *of_the_embedded_programs])
    project.host("lintian", "--fail-on", "error,warning", package, timeout=600)

    project.host("dpkg", "-x", package, "root")
    version = project.host("dpkg-deb", "--field", package, "Version").stdout
    assert project.host("root/usr/bin/weir", "--version").stdout == f"weir {version}"
    prefix = project.root / "root/usr"
    assert "push-needs-tests" in demo_output(prefix, "push-gate.sh", project.base)
    assert "cloud-quota" in demo_output(prefix, "mcp-budget.sh", project.base)


def test_each_command_has_a_clean_man_page_with_its_help(installed, project):
    project.use("mandoc")
    pages = sorted((installed / "share/man/man1").iterdir())
    assert {"weir", "weir-mcp-serve", "weir-approve-allow", "weir-vm-setup"} < {
        page.stem for page in pages}
    project.host("mandoc", "-Tlint", "-Wwarning", *pages)
    for page in pages:
        shown = project.host("mandoc", "-Tascii", "-Owidth=900", page).stdout
        shown = " ".join(re.sub(".\b", "", shown).split()).lower()
        text = project.host(READER, *page.stem.split("-")[1:], "--help").stdout
        for line in re.findall("^  (.*)", text, re.M):
            assert " ".join(line.lower().replace("`", "").split()) in shown.replace("(1)", "")


BASH = r"""
. /usr/share/bash-completion/bash_completion
. "$1/bash-completion/completions/weir"
compopt() { :; }
shift
for COMP_LINE; do
    COMP_POINT=${#COMP_LINE} COMPREPLY=()
    mapfile -d ' ' -t COMP_WORDS < <(printf '%s ' "${COMP_LINE//=/ = }")
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _weir
    echo "${COMPREPLY[*]}"
done
"""
FISH = r"""
set fish_complete_path $argv[1]/fish/vendor_completions.d
for line in $argv[2..]
    echo (complete -C $line | string replace -r '\t.*' '')
end
"""
# zsh completes only on a terminal. Ctrl-T does so here, and prints the matches.
ZSH = r"""
fpath=($SHARE/zsh/site-functions $fpath)
autoload compinit && compinit -uD
compadd() {
    local -a matches
    (( ${@[(I)-[OAD]]} )) || builtin compadd -O matches "$@"
    found+=($matches)
    builtin compadd "$@"
}
show() { found=(); zle complete-word; print -r "<<$found>>"; BUFFER= }
zle -N show && bindkey '^T' show
unsetopt autolist automenu
"""


def complete_in_zsh(project, share, lines):
    project.write(project.home / ".zshrc", ZSH)
    terminal, its_end = os.openpty()
    with project.spawn("zsh", "-di", stdin=its_end, stdout=its_end, stderr=its_end,
                       env={**project.env, "SHARE": str(share)}, start_new_session=True) as zsh:
        shown = ""
        try:
            os.write(terminal, "".join(f"{line}\x14" for line in lines).encode())
            while shown.count(">>") < len(lines):
                assert select.select([terminal], [], [], 30)[0], shown
                shown += os.read(terminal, 65536).decode()
        finally:
            zsh.kill()
            os.close(terminal)
            os.close(its_end)
    return re.findall("<<(.*?)>>", shown)


COMPLETIONS = {
    "weir se": "session",
    "weir session snap": "snapshot snapshots",
    "weir help se": "session",
    "weir help session s": "",
    "weir log --fo": "--follow",
    "weir log export --for": "--forget --format",
    "weir log export --format ": "csv html jsonl otlp",
    "weir run --cold --isolation=n": "namespaces",
    "weir run --workspace p": "project",
    "weir run --agent policy --policy p": "policy.dw project",
    "weir policy check --strict policy.dw po": "policy.dw",
    "weir init --agent c": "claude codex",
    "weir hook c": "claude codex",
    "weir session stop ": "mine",
    "weir session stop mine m": "",
    "weir log why p": "",
    "weir run --isolation=vm -- only-t": "only-this",
    "weir session exec mine --cwd project -- only-t": "only-this",
    "weir run -- weir doc": "doctor",
}


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions(installed, base, shell):
    project, share = Project(base), installed / "share"
    project.use(shell)
    project.env["PATH"] = f"{installed}/bin:{project.env['PATH']}"
    project.install("only-this", "")
    project.write("policy.dw", "")
    project.write("project/file", "")
    project.host("weir", "session", "start", "--name", "mine", "--isolation", "namespaces")
    try:
        if shell == "zsh":
            answers = complete_in_zsh(project, share, COMPLETIONS)
        else:
            how = ["-c", BASH, "bash"] if shell == "bash" else ["-c", FISH]
            answers = project.host(shell, *how, share, *COMPLETIONS).stdout.splitlines()
    finally:
        project.host("weir", "session", "stop", "mine")
    found = [" ".join(sorted({word.split("=")[-1].rstrip("/") for word in answer.split()}))
             for answer in answers]
    assert dict(zip(COMPLETIONS, found)) == COMPLETIONS
