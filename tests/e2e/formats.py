"""formats.py: keeps a rich history of the present format in tests/formats, for later releases to
open. Run it under `unshare --uts`, since it renames the host."""

import contextlib
import io
import json
import shutil
import socket
import sqlite3
import tarfile
from pathlib import Path

from audited import run_sessions
from mcp_project import McpProject

FORMATS = Path(__file__).resolve().parents[1] / "formats"
BASE = Path("/tmp/example")  # the history holds it


def read_views(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        names = database.execute("SELECT name FROM sqlite_schema WHERE type = 'view'").fetchall()
        return {name: [dict(row) for row in database.execute(f"SELECT * FROM {name}")]
                for name, in names if not name.startswith("_")}


def keep(project):
    path = project.history()
    with contextlib.closing(sqlite3.connect(path)) as database:
        version, = database.execute("PRAGMA user_version").fetchone()
    files = {
        "key.pem": project.weir("log", "key", check=True).stdout.encode(),
        "head": project.weir("log", "head", check=True).stdout.encode(),
        "views.json": json.dumps(read_views(path)).encode(),
        "history.db": path.read_bytes(),
    }
    FORMATS.mkdir(exist_ok=True)
    with tarfile.open(FORMATS / f"{version}.tar.xz", "w:xz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o600
            archive.addfile(member, io.BytesIO(data))


def main():
    socket.sethostname("example")
    BASE.mkdir()
    project = McpProject(BASE, "remote")
    try:
        run_sessions(project)
        keep(project)
    finally:
        for server in project.servers:
            server.close()
        shutil.rmtree(BASE)


if __name__ == "__main__":
    main()
