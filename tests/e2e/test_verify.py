"""Seals, heads and `weir log verify`."""

import base64
import contextlib
import hmac
import json
import os
import pty
import random
import re
import shutil
import sqlite3

import chain
import manual
import pytest
from chain import FAILED, SEAL, SESSION_END, SESSION_START, Record, Signer, rechained
from conftest import WEIR, WEIR_FAILED, also_in_vm, eventually

any_user = pytest.mark.any_user


class Evidence:
    """A history to tamper with. `records` are as they were at first."""

    def __init__(self, project, path):
        self.project, self.path = project, path
        with self.connect() as database:
            self.records = chain.read(database)
            self.identity = chain.identity(database)
        self.seals = [record.seq for record in self.records if record.kind == SEAL]

    def connect(self):
        database = sqlite3.connect(self.path, isolation_level=None)
        database.execute("PRAGMA synchronous = OFF")
        return contextlib.closing(database)

    def change(self, script):
        with self.connect() as database:
            database.executescript(script)

    def replace(self, records):
        with self.connect() as database:
            chain.write(database, records)

    def log(self, *arguments, **how):
        return self.project.weir("log", *arguments, "--history", self.path, **how)

    def verify(self, *options, **how):
        result = self.log("verify", "--json", *options, **how)
        assert result.stderr == ""
        found = json.loads(result.stdout)
        assert result.returncode == (0 if found["ok"] else 1)
        return found

    def flaw(self, *options, **how):
        found = self.verify(*options, **how)
        return None if found["ok"] else (found["flaw"], found["first"], found["last"])

    def head(self):
        return self.log("head", check=True).stdout.strip()

    def edited(self, seq, /, **fields):
        """The records, with one changed."""
        fields = fields or {"time": self.records[seq - 1].time + 1}
        return [r._replace(**fields) if r.seq == seq else r for r in self.records]


@pytest.fixture
def rich(audited):
    return Evidence(audited.project, audited.path)


def key_file(project):
    return project.base / "state/weir/keys/seal.pem"


@any_user
def test_an_intact_history_verifies_and_says_what_is_not_proved(rich):
    found, last = rich.verify(), len(rich.records)
    assert (found["first"], found["last"], found["sealed_through"]) == (1, last, last)
    assert found["keys"] == [{"id": rich.records[-1].name, "file": None, "seals": len(rich.seals)}]
    assert (found["sessions"], found["unfinished_sessions"]) == (2, 0)
    assert found["head"] == rich.head()
    proved, not_proved = rich.log("verify", check=True).stdout.split("Not proved:")
    assert f"Records 1 to {last} are as they were" in proved and "--head" in not_proved
    rich.change("ANALYZE; VACUUM")
    assert rich.verify()["ok"]


@any_user
def test_openssl_verifies_each_seal_and_no_two_share_a_nonce(rich):
    signer = Signer(key_file(rich.project).read_bytes())
    assert signer.pem in rich.project.weir("log", "key", check=True).stdout
    latest, nonces = None, set()
    for seq in rich.seals:
        before, seal = rich.records[seq - 2:seq]
        parts = json.loads(seal.body)
        assert (seal.name, seal.link) == (signer.id, latest.seq if latest else 0)
        assert parts["previous"] == chain.in_base64(latest.hash if latest else b"")
        signature = base64.b64decode(parts["signature"])
        signed = chain.statement(rich.identity, seal, before.hash, parts["previous"])
        signer.key.public_key().verify(signature, signed)
        nonces.add(signature[:32])
        latest = seal
    assert len(nonces) == len(rich.seals) >= 4


@any_user
def test_any_one_change_removal_or_swap_is_named(rich):
    chance, last = random.Random(9), len(rich.records)

    def altered(value):
        if isinstance(value, int):
            return chance.choice([value + 1, value - 1, value + 2**32, f"{value}x", value + 0.5])
        at = chance.randrange(len(value) + 1)
        if isinstance(value, bytes):
            return chance.choice([value[1:] + value[:1], value + b"\0", value[:31]])
        return chance.choice([value[:at] + "~" + value[at + 1:], value + "\0", value.encode()])

    cases = []
    for column in Record._fields[1:] * 8:
        record = chance.choice(rich.records)
        old = getattr(record, column)
        if (new := altered(old)) != old:
            cases.append((rich.edited(record.seq, **{column: new}), "changed", record.seq))
    for seq in [1, last - 1, *chance.sample(range(2, last - 1), 10)]:
        cases.append((rich.records[:seq - 1] + rich.records[seq:], "removed", seq))
        cases.append((rich.edited(seq, seq=chance.choice([last + 1, 2**63 - 1])), "reordered", seq))
        other = chance.choice([seq + 1, chance.randint(seq + 1, last)])
        places = {seq: other, other: seq}
        swapped = [r._replace(seq=places.get(r.seq, r.seq)) for r in rich.records]
        cases.append((swapped, "reordered", seq))
    cases.append((rich.records[:-1], "unsealed", last))
    for records, flaw, seq in cases:
        rich.replace(records)
        assert rich.flaw() == (flaw, seq, seq), set(records) - set(rich.records)


@any_user
def test_a_run_of_removed_records_is_named_even_if_the_rest_were_numbered_again(rich):
    rich.replace(rich.records[:9] + rich.records[12:])
    assert rich.flaw() == ("removed", 10, 12)
    assert "records 10 to 12 were removed" in rich.log("verify").stdout
    rich.replace(rich.records[:9] + [r._replace(seq=r.seq - 3) for r in rich.records[12:]])
    assert rich.flaw() == ("removed", 10, 12)
    for rest in [rich.records, []]:
        rich.replace([rich.records[9]._replace(seq=-5), *rest])
        assert rich.flaw() == ("inserted", -5, -5)


@any_user
@pytest.mark.parametrize("mends_links", [False, True])
def test_a_chain_that_was_hashed_again_is_caught_by_the_next_seal(rich, mends_links):
    for before, seal in zip([0, *rich.seals], rich.seals):
        for seq in {before + 1, seal}:
            rich.replace(rechained(rich.edited(seq), mends_links))
            assert rich.flaw() == ("rewritten", before + 1, seal)


@any_user
def test_an_early_rewrite_is_named_before_a_later_break(rich):
    half = rich.seals[1]
    rich.replace(rechained(rich.edited(10)[:half], mends_links=True) + rich.records[half:])
    assert rich.flaw() == ("rewritten", 1, rich.seals[0])


@any_user
def test_later_sessions_do_not_cover_up_a_rewrite(rich):
    rich.replace(rechained(rich.edited(rich.seals[0] + 1), mends_links=True))
    for _ in range(2):
        rich.project.run("true", check=True)
    assert rich.flaw() == ("rewritten", rich.seals[0] + 1, rich.seals[1])


@any_user
def test_stripped_seals_are_missed(rich):
    end = next(r.seq for r in rich.records if r.kind == SESSION_END)
    stripped = rechained([r for r in rich.records if r.kind != SEAL or r.seq < end])
    rich.replace(stripped)
    assert rich.flaw() == ("unsealed", end + 1, end + 1)
    for name in ["", "\0", rich.records[-1].name + "\0", "\x1b[2J"]:
        rich.replace(rechained([r._replace(name=name) if r.kind == SEAL else r
                                for r in rich.records]))
        assert rich.flaw() == ("unknown-key", rich.seals[0], rich.seals[0])
    assert "\x1b" not in rich.log("verify").stdout


@any_user
def test_seals_by_another_key_count_only_once_it_is_trusted(rich):
    head, forger = rich.head(), Signer()
    rich.replace(rechained(rich.edited(10), signer=forger, name=rich.identity))
    assert rich.flaw() == ("unknown-key", rich.seals[0], rich.seals[0])
    trusted = ["--key", rich.project.write("forger.pem", forger.pem)]
    assert rich.flaw(*trusted) is None
    assert rich.flaw(*trusted, "--head", head) == ("rewritten", 1, len(rich.records))


@any_user
def test_seals_do_not_carry_over_to_another_identity(rich):
    rich.change("UPDATE identity SET hex = lower(hex(randomblob(16)))")
    assert rich.flaw() == ("rewritten", 1, rich.seals[0])


@any_user
def test_a_head_shows_a_cut_tail_and_a_replaced_history(rich):
    head, kept, last = rich.head(), rich.seals[0], len(rich.records)
    assert rich.verify("--head", head)["heads_through"] == last
    rich.replace(rich.records[:kept])
    heads = rich.project.write("heads", f"{rich.head()}\n{head}\n")
    assert rich.flaw() is None
    assert rich.flaw("--head", heads) == ("cut", kept + 1, last)
    rich.replace([])
    assert rich.flaw("--head", heads) == ("cut", 1, last)
    rich.replace(rich.records[:kept])
    rich.project.sh(f"for i in $(seq {last}); do /bin/true; done", check=True)
    assert rich.flaw("--head", heads) == ("rewritten", kept + 1, last)
    shutil.rmtree(rich.path.parent)
    rich.project.run("true", check=True)
    assert rich.flaw("--head", heads) == ("replaced", None, None)


@any_user
def test_an_auditor_needs_only_a_read_only_copy_and_text_as_it_was_saved(rich):
    project = rich.project
    key, head = project.weir("log", "key").stdout, rich.head()
    other = "weir-head:" + "0" * 32 + ":7:" + "0" * 64
    folder = project.base / "archive"
    folder.mkdir()
    rich.path = shutil.copy(rich.path, folder)
    os.chmod(rich.path, 0o400)
    folder.chmod(0o500)
    project.env["XDG_STATE_HOME"] = str(project.base / "auditor")
    assert rich.flaw() == ("unknown-key", rich.seals[0], rich.seals[0])
    keys = project.write("keys.pem", f"\ufeff{Signer().pem}\n{key}".replace("\n", "\r\n"))
    for text in [f"\ufeff{head}\r\n", f"{other}\nJan 4 cron: {head}.",
                 rich.log("head", "--json").stdout]:
        found = rich.verify("--key", keys, "--head", "/dev/stdin", input=text)
        assert found["heads_through"] == found["sealed_through"] == len(rich.records)
    assert not (project.base / "auditor").exists()


@any_user
def test_bad_keys_and_heads_are_bad_input(rich):
    key, head = Signer().pem, rich.head()
    for option, text, cause in [
        ("--head", "", "has no head in it"), ("--head", head[:-1], "cut short or garbled"),
        ("--head", "\0".join(head), "save it as UTF-8"), ("--key", head, "has no PUBLIC KEY"),
        ("--key", key + key.replace("MCow", "MCox"), "key number 2 is garbled"),
    ]:
        result = rich.log("verify", option, rich.project.write("given", text))
        assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr
    assert "No such file" in rich.log("verify", "--key", "absent").stderr
    assert rich.project.weir("log", "verify", "--history", "absent.db").returncode == 2


@any_user
@pytest.mark.parametrize("script, told", [
    ("DROP VIEW refusals; CREATE VIEW refusals AS SELECT * FROM actions WHERE 0",
     "the view refusals was altered"),
    ("DROP INDEX record_outcome", "the index record_outcome was removed"),
    ("CREATE TRIGGER t BEFORE INSERT ON record WHEN new.kind = 6 BEGIN SELECT raise(IGNORE); END",
     "the trigger t was added"),
    ("DROP TABLE record; CREATE VIEW record AS WITH RECURSIVE r (seq) AS"
     " (SELECT 1 UNION ALL SELECT seq + 1 FROM r) SELECT * FROM r", "the table record was removed"),
])
def test_altered_definitions_are_named(rich, script, told):
    rich.change(script)
    found = rich.verify()
    assert found["flaw"] == "schema" and told in found["message"]


@any_user
def test_the_list_of_open_sessions_must_fit_the_records(rich):
    start = next(r.seq for r in rich.records if r.kind == SESSION_START)
    rich.change(f"INSERT INTO open_session VALUES ({start})")
    assert rich.flaw() == ("schema", None, None)
    rich.replace(rich.records[:start])
    assert rich.flaw() is None
    rich.change("DELETE FROM open_session")
    assert rich.verify()["message"].startswith("the list of open sessions lacks")


@any_user
def test_an_added_outcome_changes_no_sealed_action(rich):
    with rich.connect() as database:
        before = database.execute("SELECT * FROM actions ORDER BY id").fetchall()
        outcome = rich.records[-1]._replace(kind=FAILED, name="", body="", note='{"reason":"no"}')
        added = [outcome._replace(link=row[0]) for row in before]
        chain.write(database, rechained(rich.records + added))
        assert database.execute("SELECT * FROM actions ORDER BY id").fetchall() == before


@any_user
def test_an_index_that_lacks_a_row_or_has_one_more_is_caught(rich):
    def behind_the_back_of(name, sql, statement):
        for step, definition in [("", sql + " AND 0"), (statement, sql)]:
            with rich.connect() as database:
                database.executescript(f"{step}; PRAGMA writable_schema = ON")
                database.execute("UPDATE sqlite_master SET sql = ? WHERE name = ?",
                                 [definition, name])

    with rich.connect() as database:
        indexes = database.execute("SELECT name, sql FROM sqlite_master"
                                   " WHERE type = 'index' AND tbl_name = 'record'").fetchall()
        members = [database.execute(f"SELECT max(seq) FROM record {sql.partition(')')[2]}")
                   .fetchone()[0] for _, sql in indexes]
    assert indexes
    for (name, sql), seq in zip(indexes, members):
        behind_the_back_of(name, sql, f"REINDEX {name}")
        assert rich.flaw()[0] == "damaged" and name in rich.verify()["message"]
        rich.change(f"REINDEX {name}")
        assert rich.flaw() is None
        rich.replace([*rich.records, rich.records[seq - 1]._replace(seq=9999)])
        behind_the_back_of(name, sql, "DELETE FROM record WHERE seq = 9999")
        assert rich.flaw() == ("damaged", None, None) and name in rich.verify()["message"]
        rich.change(f"REINDEX {name}")


@any_user
@pytest.mark.parametrize("row_bytes", [0, 3000])
def test_a_row_that_only_a_scan_comes_to_is_caught(rich, row_bytes):
    """Each key in the table's root page is the last seq of a leaf, and is made one less or more."""
    if row_bytes:  # one to a leaf
        rich.records = rechained([Record(0, FAILED, 0, 0, 0, 0, "", "x" * row_bytes, "", b"")] * 8)
        rich.replace(rich.records)
        assert rich.flaw() is None
    with rich.connect() as database:
        database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        (root,) = database.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = 'record'").fetchone()
    whole = rich.path.read_bytes()
    page = (root - 1) * int.from_bytes(whole[16:18], "big")
    assert whole[page] == 5 and whole[page + 4] >= 3  # an interior page, and its number of keys
    caught = []
    cells = [page + int.from_bytes(whole[page + 12 + 2 * cell:][:2], "big") + 4
             for cell in range(whole[page + 4])]
    keys = [0, *(whole[at] for at in cells)]
    for at in cells[:3]:
        for step in [-1, 1]:
            rich.path.write_bytes(whole[:at] + bytes([whole[at] + step]) + whole[at + 1:])
            with rich.connect() as database:
                assert chain.read(database) == rich.records
                hidden = [r.seq for r in rich.records if not database.execute(
                    "SELECT 1 FROM record WHERE seq = ?", [r.seq]).fetchall()]
            # With one row to a leaf, the key equals its neighbour, and a search may go by either.
            assert hidden or whole[at] + step in keys
            if hidden:
                assert rich.flaw()[1] == hidden[0]
                caught.append(step)
    assert set(caught) == {-1, 1}


@any_user
def test_a_damaged_file_fails_and_is_left_as_it_is(rich):
    rich.change("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    whole = rich.path.read_bytes()
    size = int.from_bytes(whole[16:18], "big")
    page = whole.index(rich.records[20].hash) // size * size
    for damaged in [whole[:len(whole) // 2], whole[:page] + bytes(size) + whole[page + size:]]:
        rich.path.write_bytes(damaged)
        assert rich.flaw()[0] == "damaged"
        assert rich.path.read_bytes() == damaged


@any_user
def test_threads_agree_at_the_seams_of_a_long_history(project):
    project.run("true", check=True)
    long, signer, seam = Evidence(project, project.history()), Signer(), 65536
    event = Record(0, 7, 0, 0, 0, 0, "", "{}", "", b"")
    seal = event._replace(kind=SEAL, body=chain.seal_body(tag=""))
    records = [seal if seq % 10000 == 0 else event for seq in range(1, 70001)]
    records = rechained(records, signer=signer, name=long.identity)
    long.replace(records)
    key = ["--key", project.write("key.pem", signer.pem)]
    assert long.verify(*key)["sealed_through"] == 70000

    ours, theirs = pty.openpty()
    long.log("verify", *key, stderr=theirs, check=True)
    shown = os.read(ours, 4096).decode()
    assert re.search(r"Verifying: \d+% of 70000 records", shown) and shown.endswith("\r\x1b[K")
    os.close(ours), os.close(theirs)

    for seq in [seam + 1, seam, 3]:
        long.change(f"UPDATE record SET link = 1 WHERE seq = {seq}")
        assert long.flaw(*key) == ("changed", seq, seq)
    long.change(f"UPDATE record SET link = 0 WHERE kind = 7;"
                f" DELETE FROM record WHERE seq BETWEEN {seam - 1} AND {seam + 2}")
    assert long.flaw(*key) == ("removed", seam - 1, seam + 2)
    long.replace(rechained([event] * 10001))
    assert long.flaw() == ("unsealed", 10001, 10001)


@any_user
def test_a_running_session_verifies_and_is_sealed_without_ending(project):
    with project.start("sh", "-c", "echo up; while read x; do /bin/true; done") as session:
        assert session.stdout.readline() == "up\n"
        live = Evidence(project, project.history())
        heads = []
        for _ in range(5):
            session.stdin.write("\n" * 20)
            session.stdin.flush()
            heads += ["--head", live.head()]
            assert live.flaw(*heads) is None
        with live.connect() as database:
            latest = "SELECT kind FROM record ORDER BY seq DESC"
            eventually(lambda: database.execute(f"{latest} LIMIT 1").fetchall() == [(SEAL,)])
        assert live.verify(*heads)["sealed_through"] > len(live.records)


@any_user
def test_a_killed_session_verifies_with_its_end_unproved(project):
    with project.start("sh", "-c", "echo up; read x") as session:
        assert session.stdout.readline() == "up\n"
        session.kill()
    killed = Evidence(project, project.history())
    assert "No seal covers them" in killed.log("verify", check=True).stdout
    eventually(lambda: project.running("sh") == 0)
    project.run("true", check=True)
    not_proved = killed.log("verify", check=True).stdout.split("Not proved:")[1]
    assert "1 killed or unfinished session" in not_proved and "No seal" not in not_proved


@pytest.mark.parametrize("how", [pytest.param("workspace", marks=also_in_vm), "read", "write"])
def test_the_key_is_out_of_reach_wherever_the_state_lies(project, how):
    folder = project.root if how == "workspace" else project.base / "granted"
    folder.mkdir(exist_ok=True)
    project.env["XDG_STATE_HOME"] = str(folder / "state")
    project.configure(files={} if how == "workspace" else {how: [str(folder)]})
    key = folder / "state/weir/keys/seal.pem"
    seen = project.out(f"""exec 2>/dev/null; ls {folder}; cat {key}; echo >{key}
                           echo >{key.parent}/trusted.pem; mv {folder}/state {folder}/moved; :""")
    assert seen == "state"
    assert list(key.parent.iterdir()) == [key] and key.stat().st_mode & 0o777 == 0o600
    assert project.weir("log", "verify").returncode == 0


@any_user
def test_the_key_cannot_be_granted_or_linked_elsewhere(project):
    project.weir("log", "key", check=True)
    key = key_file(project)
    for path in [key, key.parent]:
        moved = path.rename(project.root / "moved")
        path.symlink_to(moved)
        result = project.run("true")
        assert result.returncode == WEIR_FAILED and "reached by a link" in result.stderr
        path.unlink()
        moved.rename(path)
    for path in [key, key.parent]:
        project.options = []
        project.configure(files={"read": [str(path)]})
        result = project.run("true")
        assert result.returncode == WEIR_FAILED and "forge the history's seals" in result.stderr


def test_nothing_starts_without_a_key(project):
    key = project.write(key_file(project), "damaged")
    result = project.run("touch", "ran")
    assert result.returncode == WEIR_FAILED and "Restore it from a backup" in result.stderr
    assert key.read_text() == "damaged"
    shutil.rmtree(key.parent)
    key.parent.write_text("")
    result = project.run("touch", "ran")
    assert result.returncode == WEIR_FAILED and "XDG_STATE_HOME must be" in result.stderr
    assert not (project.root / "ran").exists()


@any_user
def test_sessions_that_start_together_make_one_key(project):
    for session in [project.start("true") for _ in range(4)]:
        assert session.communicate(timeout=60) == ("", "")
    (key,) = Evidence(project, project.history()).verify()["keys"]
    assert key["seals"] >= 4


@any_user
def test_tokens_need_the_users_key_as_well_as_the_history(project):
    def token_in(path):
        project.weir("run", "--history", path, "--", "true", "--password", "hunter2", check=True)
        with Evidence(project, path).connect() as database:
            last = database.execute("SELECT command FROM commands ORDER BY id DESC").fetchone()
        return re.search("<secret:(.*?)>", last[0])[1]

    history, copy, other = (project.root.parent / name for name in ("h.db", "copy.db", "other.db"))
    token = token_in(history)
    assert token_in(history) == token != token_in(other)

    secret = Signer(key_file(project).read_bytes()).seed
    purpose = f"weir tokens {Evidence(project, history).identity}".encode()
    key = hmac.digest(secret, purpose, "sha256")
    assert hmac.digest(key, b"hunter2", "sha256")[:8].hex() == token
    stored = history.read_bytes()
    assert key not in stored and key.hex().encode() not in stored.lower()

    shutil.copy(history, copy)
    assert token_in(copy) == token
    key_file(project).unlink()
    assert token_in(copy) != token


@any_user
def test_the_manuals_examples_run_and_a_changed_key_keeps_the_old_seals_good(project):
    project.env["PATH"] += f":{WEIR.parent}"
    project.run("true", check=True)
    for example in manual.examples("sh", "reference/integrity")[:-1]:  # the last one prunes
        project.host("sh", "-ec", example)
    project.run("true", check=True)
    keys = Evidence(project, project.history()).verify("--head", "heads.txt")["keys"]
    assert {key["file"] for key in keys} == {None, str(key_file(project).with_name("trusted.pem"))}
