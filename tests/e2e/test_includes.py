"""scripts/check-includes holds the code to the table of folders in docs/architecture.md."""

import shutil
import subprocess

import pytest
from conftest import SOURCE

pytestmark = pytest.mark.any_user


@pytest.mark.parametrize("file, included, complaint", [
    ("broker/a.c", '"vm/vm.h"', None),
    ("vm/guest/a.c", '"shell-shim/plan.h"', None),
    ("net-gateway/a.h", '"mcp-proxy/record.h"', None),
    ("common/a.c", "<sys/stat.h>", None),
    ("common/a.c", '"broker/workspace.h"', "common/ may not include broker/"),
    ("shell-shim/files/a.h", "<policy-lang/policy.h>", "shell-shim/ may not include policy-lang/"),
    ("vm/a.c", '"tests/unit/check.h"', "vm/ may not include tests/"),
    ("vm/a.c", '"vm/../broker/workspace.h"', 'has no ".."'),
    ("extra/a.c", "<stdio.h>", "extra/ is not in the table"),
])
def test_an_include_must_be_in_the_table(tmp_path, file, included, complaint):
    (tmp_path / "docs").mkdir()
    shutil.copy(SOURCE / "docs/architecture.md", tmp_path / "docs")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"#include {included}\n")
    result = subprocess.run([SOURCE / "scripts/check-includes", tmp_path], text=True,
                            capture_output=True)
    if complaint:
        assert result.returncode == 1
        assert result.stdout.startswith(f"{file}:1: ") and complaint in result.stdout
    else:
        assert (result.returncode, result.stdout) == (0, "")
