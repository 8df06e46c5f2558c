"""A history of each format that was ever released opens whole. formats.py makes them."""

import json
import tarfile

import pytest

from formats import FORMATS, read_views

pytestmark = pytest.mark.any_user


def assert_holds(views, kept):
    """Later formats may add views and columns, and later sessions rows."""
    for name, rows in kept.items():
        present = [{column: row[column] for column in rows[0]} for row in views[name] if rows]
        assert [row for row in rows if row not in present] == [], name


@pytest.mark.parametrize("archive", sorted(FORMATS.iterdir()), ids=lambda path: path.name)
def test_a_kept_history_verifies_shows_its_rows_and_takes_more(project, archive):
    kept = project.base / "kept"
    with tarfile.open(archive) as files:
        for member in files:
            project.write(kept / member.name, "").write_bytes(files.extractfile(member).read())
    history = ["--history", kept / "history.db"]
    verify = ["log", "verify", *history, "--key", kept / "key.pem", "--head", kept / "head"]
    views = json.loads((kept / "views.json").read_text())
    assert len(views["actions"]) > 20

    project.weir(*verify, check=True)
    assert_holds(read_views(kept / "history.db"), views)
    push = next(row for row in views["actions"] if "push-needs-tests" in row["rules"])
    assert "make test" in project.weir("log", "why", str(push["id"]), *history).stdout

    project.weir("run", "--isolation=namespaces", *history, "--", "echo", "later", check=True)
    project.weir(*verify, check=True)
    after = read_views(kept / "history.db")
    assert after["actions"][:-1] == views["actions"]
    assert after["actions"][-1]["summary"] == "echo later"


def test_the_present_format_has_a_kept_history(project):
    project.run("true")
    version = project.weir("log", "sql", "--json", "SELECT * FROM pragma_user_version").stdout
    assert (FORMATS / f"{json.loads(version)['user_version']}.tar.xz").exists()
