"""Rules on files: what loads, the cookbook's four with real programs, and the other tools."""

import json
import re

import pytest
from conftest import ALLOW_COMMANDS, SOURCE, WEIR_FAILED
from network import CURL
from test_approval import answer, ended, listed, prompts, running
from test_reload import reload, start_under

pytestmark = pytest.mark.any_user


def recipe(*names):
    return "".join((SOURCE / f"examples/cookbook/{name}.dw").read_text() for name in names)


ALL_FOUR = recipe("offline-after-env", "tested-files", "deletion-budget", "ask-before-deploy")


def no_write(test, action='action == Action::"fs:write"'):
    return (f'@id("no") forbid (principal, {action}, resource) '
            f"when {{ context.input.path {test} }};\n")


def look_back(pattern):
    return ("forbid (principal, action, resource) when temporal {"
            f' formerly within 1h Action::"fs:read"::allowed{{ {pattern} }} }};')


def on_files(project):
    """Without repeats: a file's opening and its reading may be recorded apart."""
    return list(dict.fromkeys((row["summary"], row["verdict"]) for row in project.actions()
                              if row["action"].startswith("fs:")))


def why(project, summary):
    row = next(row for row in project.actions() if row["summary"] == summary)
    return project.weir("log", "why", str(row["id"]), check=True).stdout


def test_a_rule_that_cannot_be_enforced_does_not_load(project):
    (project.root / "infra").mkdir()
    (project.root / "deploy").symlink_to("infra")
    for text, remedy in {
        no_write('like "*/.env"', 'action == Action::"fs:read"'): "files.hide",
        '@ask forbid (principal, action, resource) when { action == Action::"fs:read" };':
            "files.hide",
        look_back('input.caller: "cat"'): "`caller` of an",
        look_back('input.operation: context.input.operation'): "`operation` of an",
        look_back('input.path: like "/proc/*/environ"'): "no reads in /proc",
        no_write('like "./src/**/*.c"'): "needs a folder between",
        no_write('like "./*.{yaml,yml}"'): "test each path",
        no_write('like "deploy/*"'): "starts with ./ in the workspace",
        no_write('== "./src/*"'): "only `like` takes *",
        no_write('== "./src/"'): "does not end with /",
        no_write('like "../x/*"'): "judged resolved",
        no_write(f'like "{project.root}/src/*"'): 'Write "./src/*"',
        no_write(f'== "{project.home}/.netrc"'): 'Write "~/.netrc"',
        no_write('like "./deploy/*.yaml"'): 'Write "./infra/*.yaml"',
        no_write('like "./src/*"', 'action == Action::"http:request"'): "name the action",
    }.items():
        path = project.write(project.base / "policy.dw", ALLOW_COMMANDS + text)
        result = project.weir("run", "--policy", path, "--", "true")
        assert result.returncode == WEIR_FAILED and remedy in result.stderr, (text, result.stderr)

    path.write_text(no_write('like "./deploy/*" || context.input.path like "./infra/*"')
                    + 'permit (principal, action == Action::"fs:delete", resource);')
    checked = project.weir("policy", "check", "--json", path, check=True)
    assert [json.loads(line)["kind"] for line in checked.stdout.splitlines()] == ["file-permit"]


def test_a_refusal_is_explained_and_the_other_tools_agree(project):
    rules = (ALLOW_COMMANDS + no_write('like "*/a%20b?*"') + recipe("offline-after-env")
             + 'forbid (principal, action, resource) unless { context.input has program };'
             + 'permit (principal, action == Action::"fs:delete", resource)'
               ' when { context.input.path like "./*" };')
    project.policy(rules)
    project.write(".env", "A=1")
    result = project.sh("echo >'a b'; rm 'a b'; cat .env; echo >\"$(printf 'a%%20b?\\033[2J')\"")
    assert "weir: refused `write ./a%20b?" in result.stderr and "rule no" in result.stderr
    assert "\033" not in result.stderr.split("weir log why")[0]
    assert on_files(project) == [("delete ./a b", "allow"), ("read ./.env", "allow"),
                                 ("write ./a%20b?\033[2J", "deny")]
    assert "no rule was asked" in why(project, "read ./.env")
    refusal = json.loads(project.weir("log", "why", "--json").stdout)
    assert (refusal["agrees"], refusal["rules"], refusal["input"]["caller"]) == (True, ["no"], "sh")
    assert "fs:" not in project.weir("policy", "learn", check=True).stdout

    def replay(text):
        path = project.write(project.base / "new.dw", text)
        lines = project.weir("policy", "replay", "--json", path).stdout.splitlines()
        return [row.get("gap") or row["summary"] for row in map(json.loads, lines[:-1])]

    assert replay(rules) == []
    assert replay(rules + no_write('like "./a *"', 'action == Action::"fs:delete"')
                  .replace('"no"', '"keep"')) == ["delete ./a b"]
    assert replay(rules.replace("*/.env*", "*env*")) == ["never-recorded"]


def test_observing_lets_a_write_through_and_marks_it(project):
    project.policy(ALLOW_COMMANDS + recipe("ask-before-deploy"))
    project.options += ["--observe"]
    project.write("deploy/a", "")
    project.out("echo new >deploy/a")
    assert (project.root / "deploy/a").read_text() == "new\n"
    assert project.action(path="./deploy/a")["would_deny"]


def test_a_session_foresees_a_write_and_keeps_to_the_files_that_it_watches(project, sessions):
    rule = no_write('like "./a/*"')
    session, path = start_under(sessions, ALLOW_COMMANDS + rule)
    assert not session.call("policy.check", write="a/x")["allowed"]
    assert session.call("policy.check", delete="a/x")["allowed"]
    (project.root / "soft").symlink_to("a/x")
    assert not session.call("policy.check", write="soft")["allowed"]
    assert session.connect().error("policy.check", write="a", delete="a").code == -32602
    assert on_files(project) == []

    path.write_text(ALLOW_COMMANDS + no_write('like "./*"'))
    failed = reload(session)
    assert failed.returncode == 2 and 'to watch "./*"' in failed.stderr
    (project.root / "a").mkdir()
    for text, status in (("", 0), (rule, 1)):
        path.write_text(ALLOW_COMMANDS + text)
        assert reload(session).returncode == 0
        assert session.exec("touch", f"a/{status}").returncode == status


def test_no_network_after_a_read_of_env_but_for_the_model(net):
    for name in "api.test", "api.anthropic.com":
        net.origin(name).on("", lambda request: request.reply("reached"))
    net.rules += recipe("offline-after-env")
    net.write(".env.example", "")
    net.write("app/.env", "")
    fetch = f"{CURL} -o /dev/null -w '%{{http_code}} ' http://api.test/"
    codes = net.out(f"cat .env.example; {fetch}; grep -r x app; {fetch}; "
                    + fetch.replace("api.test", "api.anthropic.com"))
    assert codes.split() == ["200", "403", "200"]  # a client would sleep through a 429's day
    assert re.search(r"why: `\./app/\.env` was read at.*\n  retry in", net.curl("http://api.test/"))
    assert on_files(net) == [("read ./app/.env", "allow")]


def test_only_what_was_tested_is_pushed(repository):
    repository.write("Makefile", "test:\n\t@echo >a.o; rm a.o; echo log >log\n"
                     "\t@touch /tmp/on; while [ -e /tmp/hold ]; do sleep .01; done\n")
    repository.write(".gitignore", "*.git\nlog\n")
    repository.policy(ALLOW_COMMANDS + ALL_FOUR)
    result = repository.sh("""
        try() { git push -q /tmp/copy.git main; echo $?; }; git init -q --bare /tmp/copy.git
        echo 1 >a.c; git add .; make test; git commit -qm One; git status >/dev/null; try
        echo 2 >a.c; try
        make test; try
        rm a.c; try
        rm /tmp/on; touch /tmp/hold; make test & until [ -e /tmp/on ]; do sleep .01; done
        echo 3 >a.c; rm /tmp/hold; wait; try
        exec 3>>a.c; make test; echo 4 >&3; try
    """)
    assert result.stdout.split() == ["0", "126", "0", "126", "126", "126"], result.stderr
    assert re.findall(r"but `(.*)` was (\w+) (at|while)", result.stderr) == [
        ("./a.c", "written", "at"), ("./a.c", "deleted", "at"), ("./a.c", "written", "while"),
        ("./a.c", "written", "at")]
    assert not any(summary.startswith("write ./.git/") for summary, _ in on_files(repository))


def test_the_fifty_first_deletion_is_refused_but_builds_and_git_go_on(repository):
    repository.policy(ALLOW_COMMANDS + recipe("deletion-budget"))
    for number in range(60):
        repository.write(f"src/{number}", str(number))
    repository.write("a.c", "int a;\n")
    result = repository.sh("""git add . && git commit -qm More && git gc -q
        git switch -q --detach HEAD~ && git switch -q main
        find src -type f | xargs -P4 -n15 rm
        cc -c a.c && cc -c a.c && git commit -qam Fewer""")
    assert result.returncode == 0, result.stderr
    assert len(list((repository.root / "src").iterdir())) == 10
    assert re.search(r"why: 50 files .* were deleted in the last 1m.*\n  retry in", result.stderr)
    assert not any("/tmp/" in summary for summary, _ in on_files(repository))


def test_a_person_is_asked_once_for_a_utility_and_each_time_for_a_script(project):
    project.policy(ALLOW_COMMANDS + recipe("ask-before-deploy"))
    for name in "deploy/a", "new/b", "new/c":
        project.write(name, "1")
    commands = ["sed -i s/1/2/ deploy/a", "cp -r new deploy", "mv deploy/a deploy/z"]
    script = "; ".join(commands) + """; cp new/b new/c deploy; echo 3 >deploy/y; echo 4 >deploy/y
        perl -e 'rename "deploy/new", "deploy/old"; rename "deploy/old", "deploy/new"'"""
    with running(project, script) as run:
        for command in commands:
            (prompt,) = prompts(project)
            assert prompt["body"] == f"{command}\nin ."
            assert "every file that this changes" in project.weir("approve", "list").stdout
            answer(project, "allow", prompt)
        for verb, summary in [("deny", "b"), ("allow", "y"), ("deny", "y"), ("allow", "old"),
                              ("deny", "new")]:
            (prompt,) = prompts(project)
            assert prompt["summary"] == f"write ./deploy/{summary}"
            answer(project, verb, prompt)
        assert prompt["body"] == "rename or link ./deploy/old\nto ./deploy/new"
        assert ended(run)[1].count("weir: refused") == 4
    found = {str(path.relative_to(project.root / "deploy")): path.read_text()
             for path in (project.root / "deploy").rglob("*") if path.is_file()}
    assert found == {"z": "2", "old/b": "1", "old/c": "1", "y": "3\n"} and not listed(project)


def test_a_local_server_is_under_the_same_rules(project):
    server = ["sh", "-c", "echo >/tmp/kept; echo >/tmp/free"]
    project.configure(mcp={"files": {"command": server}})
    project.policy(no_write('== "/tmp/kept"'))
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
        "protocolVersion": "2025-06-18", "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"}}}
    project.weir("mcp", "proxy", *project.options, "files", input=json.dumps(hello) + "\n")
    assert on_files(project) == [("write /tmp/kept", "deny")]
    assert "mcp:files" in project.action(path="/tmp/kept")["input"]["ancestors"]
