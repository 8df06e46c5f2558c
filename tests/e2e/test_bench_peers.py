"""A peer that cannot run is left out of the benchmarks' tables, with its reason."""

import contextlib
from types import SimpleNamespace

import pytest
from conftest import SOURCE

pytestmark = pytest.mark.any_user


@pytest.mark.parametrize("script, reason", [
    (None, "runsc is not installed"),
    ("echo 'ptrace: not permitted' >&2; exit 128", "status 128: ptrace: not permitted"),
    ("exit 0", None),
])
def test_a_peer_is_tried_before_it_is_timed(tmp_path, monkeypatch, script, reason):
    monkeypatch.syspath_prepend(SOURCE / "tests" / "bench")
    from places import Gvisor

    if script:
        (tmp_path / "runsc").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "runsc").chmod(0o755)
    place = Gvisor(tmp_path, {"PATH": str(tmp_path)}, None)
    place.root.mkdir()
    assert place.obstacle() == reason


def test_a_peer_that_fails_or_stalls_sits_out_the_rest(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(SOURCE / "tests" / "bench")
    import peers

    def measure(shell, command):
        stalls = shell is shells["stalling"]
        monkeypatch.setattr(peers, "STEP_SECONDS", 0.01 if stalls else 60)
        return shell.run(command)

    place = SimpleNamespace(root=tmp_path, env={"PATH": "/usr/bin:/bin"})
    scripts = {"sound": "sh", "failing": "read x; echo no room >&2", "stalling": "sleep 600"}
    bench = SimpleNamespace(report=peers.Report())
    with contextlib.ExitStack() as stack:
        shells = {name: stack.enter_context(peers.Shell(place, ["sh", "-c", script]))
                  for name, script in scripts.items()}
        peers.PeersBench.table(bench, shells, [("one", "true", 3), ("two", "true", 1)], measure)
    *_, one, two, failing, stalling = capsys.readouterr().out.splitlines()
    assert [row.split()[3:] for row in (one, two)] == [["-", "-"]] * 2
    assert failing == 'failing stopped at "one": it failed: no room'
    assert stalling == 'stalling stopped at "one": it took more than 0.01 s'
    assert not bench.report.missed
