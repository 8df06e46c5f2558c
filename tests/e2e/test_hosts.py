"""On a machine that lacks something, nothing starts and the cause is named."""

import json
import os
import re
import signal

import pytest
from conftest import WEIR, WEIR_FAILED, about_the_shims_kernel, needs_root


def refusal(project):
    result = project.run("touch", "made")
    assert result.returncode == WEIR_FAILED
    assert not (project.root / "made").exists()
    return result.stderr


def in_container(project, set_up):
    """Starts Weir in a user and mount namespace of the test's own, after `set_up` there."""
    project.wrapper += ["unshare", "--map-root-user", "--mount", "sh", "-c",
                        f'{set_up} && exec "$@"', "sh"]


def test_apparmors_restriction_gets_a_profile_for_weir_alone(project):
    project.write("../kernel/apparmor_restrict_unprivileged_userns", "1\n")
    project.write("../kernel/random/boot_id", "test\n")
    in_container(project, "mount --bind ../kernel /proc/sys/kernel")
    project.without("mounts")
    message = refusal(project)
    assert "AppArmor restricts user namespaces" in message
    assert re.search(rf'profile weir "{WEIR.resolve()}" flags=\(unconfined\) {{\s+userns,', message)
    assert "sysctl" not in message


@about_the_shims_kernel
def test_yamas_ban_on_tracing_is_named(project):
    project.write("../kernel/yama/ptrace_scope", "3\n")
    project.write("../kernel/random/boot_id", "test\n")
    in_container(project, "mount --bind ../kernel /proc/sys/kernel")
    assert "kernel.yama.ptrace_scope" in refusal(project)


def test_a_containers_filter_is_blamed_before_its_hosts_apparmor(project):
    project.write("../kernel/apparmor_restrict_unprivileged_userns", "1\n")
    project.write("../kernel/random/boot_id", "test\n")
    in_container(project, "mount --bind ../kernel /proc/sys/kernel")
    project.without("user-namespaces")
    for message in refusal(project), project.weir("doctor").stdout:
        assert "--security-opt seccomp=unconfined" in message and "`seccompProfile`" in message
        assert "apparmor_parser" not in message


@about_the_shims_kernel
def test_root_without_capabilities_is_told_which_it_needs(project):
    in_container(project, "true")
    project.wrapper += ["setpriv", "--bounding-set=-all"]
    assert "CAP_SETFCAP" in refusal(project)


@about_the_shims_kernel
def test_the_first_process_of_a_container_passes_on_its_stop_signal(project):
    project.wrapper += ["unshare", "--map-current-user", "--pid", "--mount-proc", "--kill-child"]
    with project.start("sh", "-c", "trap 'exit 7' TERM; echo ready; sleep 20 & wait") as runtime:
        assert runtime.stdout.readline() == "ready\n"
        first = project.host("pgrep", "--parent", str(runtime.pid)).stdout
        os.kill(int(first), signal.SIGTERM)
        assert runtime.wait(20) == 7


def test_a_masked_proc_names_the_container_option(project):
    in_container(project, "mount --bind /dev/null /proc/uptime")
    assert "systempaths=unconfined" in refusal(project)


@needs_root
@pytest.mark.parametrize("times", ["noatime", "strictatime", "relatime,nodiratime"])
def test_it_starts_however_proc_keeps_access_times(project, times):
    project.wrapper += ["unshare", "--mount", "sh", "-c",
                        f'mount -o remount,bind,{times} /proc && exec "$@"', "sh"]
    assert project.out("cat /proc/self/comm") == "cat"


@pytest.mark.parametrize("missing, remedy", [("dnotify", "fs.dir-notify-enable=1"),
                                             ("pivots", "switch_root")])
def test_a_machine_without_dnotify_or_a_real_root_gets_the_remedy(project, missing, remedy):
    project.write("secret", "")
    project.configure(files={"hide": ["work/secret"]})
    project.without(missing)
    assert remedy in refusal(project)


def test_it_works_as_root_of_a_container(project):
    in_container(project, "true")
    assert project.out("id -u") == "0"


def test_sockets_work_where_stat_gives_another_device(project):
    in_container(project, """mkdir ../low ../top && mount -t tmpfs none ../top &&
        mkdir ../top/u ../top/w && mount -t overlay none "$PWD" \
        -o lowerdir=../low,upperdir=../top/u,workdir=../top/w,userxattr,xino=off && cd "$PWD" """)
    project.run("python3", "-c", """import socket
server = socket.create_server("socket", family=socket.AF_UNIX)
socket.socket(socket.AF_UNIX).connect("socket")""", check=True)


@about_the_shims_kernel
@pytest.mark.parametrize("missing, explanation", [
    ("free-listener", "already holds this process tree's one seccomp listener"),
    ("notify", "Linux 5.19 or later"),
])
def test_a_taken_or_missing_listener_gets_its_own_explanation(project, missing, explanation):
    project.without(missing)
    assert explanation in refusal(project)
    doctor = project.weir("doctor")
    assert doctor.returncode == 1 and explanation in doctor.stdout


@pytest.mark.parametrize("missing", [["landlock", "pidfd-info"], ["free-listener"]])
def test_a_microvm_needs_less_of_the_hosts_kernel(vm, missing):
    vm.without(*missing)
    vm.write("secret", "secret")
    vm.configure(files={"hide": ["work/secret"]})
    assert vm.out("cat secret; echo ran >file; cat file") == "ran"


def test_weir_inside_weir_is_refused_with_the_reason(project):
    project.configure(files={"read": [str(WEIR)]})
    result = project.run(WEIR, "run", "--", "true")
    assert result.returncode == WEIR_FAILED
    assert "Weir cannot run inside Weir" in result.stderr


def test_doctor_passes_a_working_machine_and_leaves_no_history(any_kernel):
    result = any_kernel.weir("doctor", "--json", check=True)
    findings = {row["check"]: row for row in map(json.loads, result.stdout.splitlines())}
    assert findings["sandbox"]["status"] == findings["history"]["status"] == "ok"
    if any_kernel.wrapper:
        assert "tracing" in findings["outcomes"]["detail"]
    assert not (any_kernel.base / "state").exists()


def test_doctor_reports_settings_that_would_stop_a_run(project):
    project.write("weir.json", "{}")
    result = project.weir("doctor")
    assert result.returncode == 1 and "weir trust" in result.stdout


@pytest.mark.parametrize("arguments, status, hint", [
    (["rnu"], 2, "did you mean `weir run`"),
    (["verify"], 2, "did you mean `weir log verify`"),
    (["log", "7"], 2, "`weir log why 7`"),
    (["log", "export", "--output", "log.XLSX"], 2, "no format 'XLSX'"),
    (["run", "--polcy", "x", "true"], WEIR_FAILED, "did you mean --policy"),
    (["run", "--policy"], WEIR_FAILED, "needs a value"),
    (["run", "--workspace", "none", "true"], WEIR_FAILED, "No such file"),
    (["log", "--last", "x"], 2, "number of rows"),
    (["log"], 2, "nothing has run"),
])
def test_bad_usage_names_the_remedy(project, arguments, status, hint):
    result = project.weir(*arguments)
    assert (result.returncode, result.stdout) == (status, "")
    assert hint in result.stderr


def test_a_malformed_policy_starts_nothing_and_says_where(project):
    project.policy('permit (principal, action, resource)\nwhen { context.input.efect == "" };')
    message = refusal(project)
    assert re.search(r"0\.dw:2:\d+", message)
    assert 'when { context.input.efect == "" };' in message and "effect" in message
