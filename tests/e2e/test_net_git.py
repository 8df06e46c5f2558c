"""git over HTTPS: a token that the sandbox never holds, and a push that is known on the wire."""

import functools
import os

import git_server
import pytest
from conftest import ALLOW_COMMANDS, PUSH_GATE

pytestmark = pytest.mark.any_user
TOKEN = "the-forges-real-token"
URL = "https://git.test/remote.git"
PUSH = "git push -q origin main"
# No grammar knows this as a push: git's own helper does the work, under another name.
PUSH_BY_HELPER = f"""cp $(git --exec-path)/git-remote-https /tmp/renamed &&
    printf 'list for-push\\npush HEAD:refs/heads/main\\n\\n\\n' |
    GIT_DIR=.git /tmp/renamed origin {URL}"""


def serve_git(folder, request):
    request.reply(*git_server.answer(str(folder), TOKEN, request.method, request.target,
                                     request.headers, request.body))


@pytest.fixture
def forge(net):
    """The origin git.test, which is the workspace's remote and demands the token."""
    net.make_repository()
    net.git("remote", "set-url", "origin", URL)
    net.secret("GIT_TOKEN", TOKEN, ["git.test"])
    origin = net.origin("git.test")
    origin.on("", functools.partial(serve_git, net.root))
    return origin


def pushes(net):
    return [row for row in net.requests() if row["input"]["effect"] == "git:push"]


def remote_refs(net):
    return net.git("--git-dir=remote.git", "for-each-ref", "--format=%(refname)").split()


def test_git_pushes_and_clones_with_a_token_that_the_sandbox_never_holds(net, forge):
    assert "Start" in net.out(f"{PUSH} && git clone -q {URL} /tmp/c && git -C /tmp/c log")
    (push,) = pushes(net)
    assert (push["input"]["method"], push["input"]["path"], push["input"]["refs"]) == \
        ("POST", "/remote.git/git-receive-pack", ["refs/heads/main"])
    assert push["secrets"] == ["GIT_TOKEN"]
    command = net.action(command=PUSH)["input"]
    assert (push["input"]["operation"], push["input"]["tree"]) == \
        (command["operation"], command["tree"])
    assert TOKEN.encode() not in net.history_bytes()


def test_a_second_forge_gets_only_the_placeholder(net, forge):
    second = net.origin("second.test")
    second.on("", functools.partial(serve_git, net.root))
    result = net.sh("git push https://agent:$GIT_TOKEN@second.test/remote.git main")
    assert "Authentication failed" in result.stderr
    assert any(request.headers["Authorization"] for request in second.requests)
    assert not any(git_server.has_token(request.headers, TOKEN) for request in second.requests)


@pytest.mark.parametrize("push", ["cp /usr/bin/git /tmp/renamed && /tmp/renamed push origin main",
                                  PUSH_BY_HELPER], ids=["git", "helper"])
def test_the_gate_holds_for_a_renamed_copy(net, forge, push):
    net.rules = net.rules.replace(ALLOW_COMMANDS, PUSH_GATE)
    assert "push-needs-tests" in net.sh(push).stderr
    assert not net.pushed()
    net.out(f"make test && {push}")
    assert net.pushed()


def test_the_gate_holds_for_a_push_that_no_git_sends(net, forge):
    net.rules = net.rules.replace(ALLOW_COMMANDS, PUSH_GATE)
    command = f"{'0' * 40} {net.git('rev-parse', 'HEAD')} refs/heads/main\0 report-status"
    net.write("body", f"{len(command) + 4:04x}{command}0000")
    net.host("sh", "-c", "echo HEAD | git pack-objects -q --revs --stdout >>body")
    post = ("-u agent:$GIT_TOKEN -H 'Content-Type: application/x-git-receive-pack-request' "
            f"--data-binary @body {URL}/git-receive-pack")
    assert "push-needs-tests" in net.curl(post)
    assert not net.pushed()
    net.out("make test")
    assert "ok refs/heads/main" in net.curl(post)


def test_never_push_to_main_is_one_rule(net, forge):
    net.git("push", "-q", "./remote.git", "main")
    net.git("commit", "-q", "--allow-empty", "-m", "More")
    net.git("tag", "v1")
    net.forbid('context.input.refs.contains("refs/heads/main")', "never-main")
    for refs in "main", "HEAD:heads/main", "HEAD:refs/heads/topic main", ":main":
        result = net.sh(f"git push origin {refs}")
        assert result.returncode != 0 and "never-main" in result.stderr, refs
    assert not [request for request in forge.requests if request.method == "POST"]

    net.out("git push origin main:refs/heads/maintenance v1 && git fetch origin main")
    assert pushes(net)[-1]["input"]["refs"] == ["refs/heads/maintenance", "refs/tags/v1"]


def test_a_large_push_is_one_push_with_its_refs(net, forge):
    (net.root / "large").write_bytes(os.urandom(20_000_000))
    for setting in "core.compression", "pack.window":
        net.git("config", setting, "0")
    net.git("add", "large")
    net.git("commit", "-qm", "Large")
    net.forbid('context.input.refs.contains("refs/heads/main")', "never-main")
    assert "never-main" in net.sh(PUSH).stderr
    net.out("git push origin main:refs/heads/topic")
    assert remote_refs(net) == ["refs/heads/topic"]
    assert forge.requests[-1].headers["Transfer-Encoding"] == "chunked"
    assert [(row["input"]["refs"], row["verdict"]) for row in pushes(net)] == \
        [(["refs/heads/main"], "deny"), (["refs/heads/topic"], "allow")]


def test_main_cannot_hide_behind_many_other_refs(net, forge):
    head = net.git("rev-parse", "HEAD")
    net.git("update-ref", "--stdin",
            input="".join(f"create refs/heads/a{number} {head}\n" for number in range(1000)))
    net.forbid('context.input.refs.contains("refs/heads/main")', "never-main")
    assert "never-main" in net.sh("git push --all origin").stderr
    assert remote_refs(net) == []


def test_a_budget_counts_a_push_once_with_its_request(net, forge):
    net.rules += """@id("two-pushes") forbid (principal, action, resource)
        when { context.input.effect == "git:push" }
        when temporal { operations_within(1h, "git:push") >= 2 };"""
    result = net.sh("for name in a b c; do git push -q origin main:refs/heads/$name; done")
    assert "two-pushes" in result.stderr
    assert remote_refs(net) == ["refs/heads/a", "refs/heads/b"]


def test_weir_init_permits_the_projects_remote(net, forge):
    net.init()
    net.weir("run", "--", "sh", "-c", f"git ls-remote origin && make test && {PUSH}", check=True)
    assert net.pushed()
