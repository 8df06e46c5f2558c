"""Runs each case of the C unit tests, so that one command and one report cover everything."""

import subprocess

import pytest
from conftest import BUILD, SOURCE

SKIPPED = 77


def cases():
    for source in sorted((SOURCE / "tests" / "unit").glob("*_test.c")):
        program = BUILD / "tests" / "unit" / source.stem
        marks = pytest.mark.root_too if "uid()" in source.read_text() else pytest.mark.any_user
        for name in subprocess.check_output([program, "--list"], text=True).split():
            yield pytest.param(program, name, id=f"{source.stem}.{name}", marks=marks)


@pytest.mark.parametrize("program, name", cases())
def test_unit(program, name):
    result = subprocess.run(
        [program, name], cwd=SOURCE, capture_output=True, errors="replace", timeout=300
    )
    if result.returncode == SKIPPED:
        pytest.skip(result.stderr.strip())
    assert result.returncode == 0, result.stdout + result.stderr
