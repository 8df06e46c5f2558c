"""reference WEIR PREFIX FOLDER: writes the man pages and completions, laid out as in share/."""

import os
import subprocess
import sys
import time
from pathlib import Path

import bash
import commands
import fish
import man
import zsh


def main(program: str, prefix: str, folder: str) -> None:
    top = commands.read(program)
    version = subprocess.check_output([program, "--version"], encoding="utf-8").strip()
    built = int(os.environ.get("SOURCE_DATE_EPOCH") or os.stat(program).st_mtime)
    date = time.strftime("%Y-%m-%d", time.gmtime(built))
    completed = commands.with_help(top)
    files = {"bash-completion/completions/weir": bash.script(completed),
             "zsh/site-functions/_weir": zsh.script(completed),
             "fish/vendor_completions.d/weir.fish": fish.script(completed)}
    for command in top.walk():
        files[f"man/man1/{man.page_name(command.words)}.1"] = man.page(command, version, date,
                                                                       prefix)
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


main(*sys.argv[1:])
