"""`weir policy fmt`, `weir policy schema` and the flags that name schemas."""

import json

import pytest

pytestmark = pytest.mark.any_user
MESSY = "// why\npermit(principal,action,resource)when{true};"
TIDY = "// why\npermit (principal, action, resource)\nwhen { true };\n"


def fmt(project, *words, **options):
    return project.weir("policy", "fmt", *words, **options)


def test_files_are_rewritten_through_links_with_their_mode(project):
    real = project.write("shared/real.dw", MESSY, 0o640)
    link = project.root / "link.dw"
    link.symlink_to(real)
    tidy = project.write("tidy.dw", TIDY)
    inode = tidy.stat().st_ino

    result = fmt(project, "--check", "link.dw", "tidy.dw")
    assert (result.returncode, result.stdout, real.read_text()) == (1, "link.dw\n", MESSY)
    assert fmt(project, "link.dw", "tidy.dw", check=True).stdout == "link.dw\n"
    assert link.is_symlink() and real.read_text() == TIDY and real.stat().st_mode & 0o777 == 0o640
    assert tidy.stat().st_ino == inode
    assert fmt(project, "--check", "link.dw", check=True).stdout == ""
    assert fmt(project, "-", input=MESSY, check=True).stdout == TIDY


def test_a_file_that_does_not_parse_is_left_alone(project):
    bad, good = project.write("bad.dw", MESSY[:-1]), project.write("good.dw", MESSY)
    result = fmt(project, "bad.dw", "missing.dw", "good.dw")
    assert result.returncode == 2
    assert "bad.dw:2:43: expected `;`" in result.stderr and "missing.dw" in result.stderr
    assert (bad.read_text(), good.read_text()) == (MESSY[:-1], TIDY)


def test_the_configured_files_are_the_default_but_not_untrusted_ones_outside(project):
    assert "no policy file is configured" in fmt(project).stderr
    policy = project.write("policy.dw", MESSY)
    project.write("weir.json", json.dumps({"policy": ["policy.dw"]}))
    assert "weir trust" in fmt(project, check=True).stderr
    assert policy.read_text() == TIDY

    outside = project.write(project.base / "outside.dw", MESSY)
    policy.unlink()
    policy.symlink_to(outside)
    assert "outside the workspace" in fmt(project).stderr
    assert outside.read_text() == MESSY


def test_the_printed_vocabulary_can_be_given_back(project):
    for name, flags in {"s": [], "s.json": ["--json"], "e": ["--events"],
                        "m": ["--bundled-macros"]}.items():
        project.write(name, project.weir("policy", "schema", *flags, check=True).stdout)
    project.write("p.dw", """permit (principal, action == Action::"mcp:call", resource)
        when { context.input.args.amount < 5 }
        when temporal { count_within(30d, Action::"mcp:call"::allowed{ input.args.id: 1 }) < 3 };
        """)
    project.write("t", "")
    replay = ("policy", "replay", "p.dw", "--trace", "t", "--event-schema", "e")
    for schema in ("s", "s.json"):
        project.weir(*replay, "--policy-schema", schema, "--macros", "m", check=True)
    assert "count_within" in project.weir(*replay, "--policy-schema", "s", "--macros", "t").stderr
    result = project.weir(*replay)
    assert result.returncode == 2 and "needs --policy-schema" in result.stderr
