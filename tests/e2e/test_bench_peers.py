"""A peer that cannot run is left out of the benchmarks' tables, with its reason."""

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
