"""The Python SDK, against real sessions."""

import asyncio
import concurrent.futures
import dataclasses
import enum
import inspect
import os
import pickle
import random
import signal
import sys
import threading
import typing
import uuid
from pathlib import Path

import isolations
import pytest
import weir
from conftest import SOURCE, WEIR, Project, eventually, processes_mentioning

pytestmark = pytest.mark.any_user

POLICY = SOURCE / "tests" / "sdk" / "policy.dw"
LARGE = random.Random(7).randbytes(2_200_000)  # three pieces


def options_of(project, isolation="namespaces", **more):
    return {"weir": WEIR, "workspace": project.root, "env": project.env, "policy": POLICY,
            "flags": isolations.FLAGS[isolation], **more}


class Awaited:
    """An AsyncSession whose calls each get an event loop, so that a test serves for both kinds."""

    def __init__(self, session):
        self.session = session

    def __getattr__(self, name):
        method = getattr(self.session, name)
        if not inspect.iscoroutinefunction(method):
            return method
        return lambda *args, **kwargs: asyncio.run(method(*args, **kwargs))


@pytest.fixture(scope="module")
def shared(tmp_path_factory, pytestconfig):
    project = Project(tmp_path_factory.mktemp("sdk"))
    with weir.Session(**options_of(project, pytestconfig.getoption("isolation"))) as session:
        session.project = project
        yield session


@pytest.fixture
def tasks(shared):
    session = asyncio.run(weir.AsyncSession.connect(shared.info["socket"]).open())
    yield session
    asyncio.run(session.close())


@pytest.fixture(params=["blocking", "asyncio"])
def either(request, shared):
    return shared if request.param == "blocking" else Awaited(request.getfixturevalue("tasks"))


@pytest.fixture
def ended(shared):
    """Returns the row of the next tool call to end."""
    with shared.events() as events:
        yield lambda: next(event["action"] for event in events if event["action"].get("output"))


def is_running(session, pid):
    return session.run(f"kill -0 {int(pid)}").ok


def test_a_command_gets_its_input_folder_and_environment(either):
    result = either.run("cat; pwd; echo $WORD >&2; exit 3", stdin="é\n", cwd=Path("/usr"),
                        env={"WORD": "a b"})
    assert (result.status, result.ok) == (3, False)
    assert (result.stdout, result.stderr) == ("é\n/usr\n", "a b\n")
    assert either.run(["echo", "$HOME", Path("a b")]).stdout == "$HOME a b\n"
    assert result.limits == []
    assert either.run(["no-such-program"]).status == 127
    assert either.run("exec sleep 60", timeout=0.01).timed_out


def test_large_input_and_output_flow_at_once(either):
    result = either.run(["cat"], stdin=LARGE)
    assert result.stdout_bytes == LARGE and not result.truncated and "\ufffd" in result.stdout
    assert either.run(["head", "-c1"], stdin=LARGE).stdout_bytes == LARGE[:1]
    cut = either.run(["seq", "1000"], max_output=4)
    assert (cut.stdout, cut.truncated, cut.ok) == ("1\n2\n", True, True)


def test_output_comes_while_the_command_runs_and_splits_no_character(either, shared):
    pieces, fifo = [], f"/tmp/{uuid.uuid4()}"

    def on_output(piece):
        pieces.append((piece.stream, piece.data, piece.text))
        if len(pieces) == 1:
            shared.run(f"echo > {fifo}")

    either.run(rf"mkfifo {fifo}; printf 'a\303'; read go < {fifo}; printf '\251'",
               on_output=on_output)
    assert pieces == [("stdout", b"a\xc3", "a"), ("stdout", b"\xa9", "é")]


def test_python_code_of_any_size_leaves_the_input_alone(either):
    for padding in 0, 1_200_000:
        code = f"#{'x' * padding}\nimport os; print(__name__, 'é', os.read(0, 9))"
        assert either.run_python(code, stdin="input").stdout == "__main__ é b'input'\n"


def test_files_of_any_size_go_both_ways(either, monkeypatch):
    either.write_file(f"{uuid.uuid4()}", LARGE, mode=0o444)
    monkeypatch.setattr(weir._operations, "WRITE_BYTES", 1 << 20)
    name = f"{uuid.uuid4()}/file"
    either.write_file(name, LARGE, parents=True, mode=0o600)
    assert either.read_bytes(name) == LARGE
    assert either.run(["stat", "-c%a", name]).stdout == "600\n"
    with pytest.raises(weir.WeirError, match="Raise max_bytes"):
        either.read_bytes(name, max_bytes=10)
    with pytest.raises(ValueError, match="chmod"):
        either.write_file("read-only", LARGE, mode=0o444)
    either.write_file(name, "")
    either.write_file(name, "é\0\r\n", append=True)
    assert either.read_text(name) == "é\0\r\n"
    with pytest.raises(FileNotFoundError):
        either.read_text("missing")


def test_a_refusal_is_raised_only_if_it_ended_the_command(either):
    with pytest.raises(weir.Refused, match="Use `hostname`") as raised:
        either.run("echo before; uname")
    refusal = pickle.loads(pickle.dumps(raised.value))
    assert (refusal.rule, refusal.retry_after) == ("no-uname", None)
    assert refusal.result.stdout == "before\n" and refusal.reason and refusal.action
    assert [refusal.rule for refusal in either.run("uname || true").refusals] == ["no-uname"]
    assert either.run("exit 126").status == 126
    with pytest.raises(weir.Refused, match="no-intern"):
        either.run(["true"], agent="intern")


def test_a_retry_gets_the_first_answer(either):
    call_id = str(uuid.uuid4())
    first, again = (either.run("cat /proc/sys/kernel/random/uuid", call_id=call_id) for _ in "12")
    assert first.stdout == again.stdout != "" and (first.repeated, again.repeated) == (False, True)
    with pytest.raises(weir.WeirError) as raised:
        either.run("true", call_id=call_id)
    assert raised.value.code == weir.Code.CONFLICT

    call = either.begin_tool("rare", {"key": call_id}, call_id=f"{call_id}-tool")
    assert either.begin_tool("rare", {"key": call_id}, call_id=f"{call_id}-tool") == \
        weir.ToolCall(call.action, repeated=True)
    either.end_tool(call)
    with pytest.raises(weir.Refused) as raised:
        either.begin_tool("rare", {"key": call_id})
    assert 3500 < raised.value.retry_after <= 3601


def test_check_answers_for_commands_tools_and_urls(either):
    assert either.check(["true"]) and not either.check(["true"], agent="intern")
    assert either.check("uname  -a").refusal.rule == "no-uname"
    for line in "true; uname", "A=1 uname", "true\nuname", "":
        with pytest.raises(ValueError, match="as a list"):
            either.check(line)
    assert either.check(tool="read", args={"path": "secret"}).refusal.rule == "no-secret"
    assert either.check(tool="risky").needs_approval
    assert either.check(url="https://api.test/", method="POST").refusal.rule is None


def test_a_bad_call_fails_alone(either):
    for bad, error in [(dict(command=[]), weir.WeirError), (dict(command=["\ud800"]), UnicodeError),
                       (dict(command="true", timeout=float("nan")), ValueError),
                       (dict(command="true", env={"A\0": ""}), weir.WeirError)]:
        with pytest.raises(error):
            either.run(**bad)
        assert either.run(["true"]).ok


def test_an_interrupt_kills_the_command_and_spares_the_session(shared):
    pids = []

    def interrupt_soon(output):
        pids.append(output.text)
        threading.Timer(0.01, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            shared.run("echo $$; exec sleep 60", on_output=interrupt_soon)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert not is_running(shared, pids[0])


def test_cancelling_a_task_kills_its_command(shared, tasks):
    async def cancelled():
        outputs = asyncio.Queue()
        task = asyncio.create_task(tasks.run("echo $$; exec sleep 60", on_output=outputs.put))
        output = await outputs.get()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return output.text

    assert not is_running(shared, asyncio.run(cancelled()))


def test_threads_and_more_tasks_than_connections_get_their_own_answers(shared, tasks):
    words = [str(number) for number in range(32)]
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda word: shared.run(["printf", word]).stdout, words)) == words

    async def check_all():
        return await asyncio.gather(*(tasks.check(tool="read", args={"path": path})
                                      for path in ["secret", "open"] * 300))

    assert list(map(bool, asyncio.run(check_all()))) == [False, True] * 300


def test_a_guard_keeps_the_function_and_names_its_arguments(shared, ended):
    def read(path: str, /, mode: str = "r", *more: int, context: object, **flags: bool) -> str:
        """Reads."""
        return path

    guarded = shared.tool(ignore=["context"], file="path")(read)
    assert (guarded.__name__, guarded.__doc__) == ("read", "Reads.")
    assert inspect.signature(guarded) == inspect.signature(read)
    assert typing.get_type_hints(guarded) == typing.get_type_hints(read)
    assert guarded("notes", context="private", force=True) == "notes"
    row = ended()
    assert row["input"]["args"] == {"path": "notes", "mode": "r", "more": [], "force": True}
    assert (row["input"]["tool"], row["input"]["file"]) == ("read", "./notes")
    assert row["output"]["ok"] and "notes" in str(row["output"])
    with pytest.raises(TypeError, match="two arguments named 'path'"):
        guarded("secret", context=None, path="notes")


class Name(enum.Enum):
    SECRET = "secret"


class Disguised:
    def __eq__(self, other):
        return other == "secret"


def a_cycle():
    cycle = []
    cycle += [cycle, cycle]
    return cycle


@pytest.mark.parametrize("path", [
    "secret", Path("secret"), Name.SECRET, b"secret", Disguised(), iter(["secret"]), float("nan"),
    2**64, "\ud800", {1: "secret"}, {"\0": 1}], ids=lambda path: type(path).__name__)
def test_an_argument_cannot_slip_past_a_rule_by_its_type(shared, path):
    calls = []
    read = shared.tool(lambda path=None, other=None: calls.append(1), name="read")
    with pytest.raises(weir.Refused, match="no-secret"):
        read(path)
    assert not calls
    read(other=[path, a_cycle()])
    assert calls


def test_methods_and_records_are_guarded(shared, ended):
    @dataclasses.dataclass
    class Box:
        size: int

        @shared.tool
        def method(self, other):
            return self.size

        @shared.tool
        @classmethod
        def of_class(cls, path):
            return cls

        @shared.tool(name="static", agent="intern")
        @staticmethod
        def static():
            raise AssertionError

    assert Box(1).method(Box(2)) == 1 and ended()["input"]["args"] == {"other": {"size": 2}}
    assert Box.of_class("a") is Box and ended()["input"]["args"] == {"path": "a"}
    with pytest.raises(weir.Refused, match="no-intern"):
        Box.static()


def plain(path):
    return 1 / len(path)


async def coroutine(path):
    await asyncio.sleep(0)
    return plain(path)


def generator(path):
    yield plain(path)


async def async_generator(path):
    yield await coroutine(path)


def returns_coroutine(path):
    return coroutine(path)


async def value_of(returned):
    if inspect.isasyncgen(returned):
        return [item async for item in returned][0]
    if inspect.isgenerator(returned):
        return list(returned)[0]
    return await returned if inspect.iscoroutine(returned) else returned


@pytest.mark.parametrize("function",
                         [plain, coroutine, generator, async_generator, returns_coroutine])
def test_each_kind_of_function_is_decided_and_reported(either, ended, function):
    guarded = either.tool(function)
    for is_kind in (inspect.iscoroutinefunction, inspect.isgeneratorfunction,
                    inspect.isasyncgenfunction):
        assert is_kind(guarded) == is_kind(function)
    assert asyncio.run(value_of(guarded("ab"))) == 0.5 and ended()["output"]["ok"]
    with pytest.raises(ZeroDivisionError):
        asyncio.run(value_of(guarded("")))
    output = ended()["output"]
    assert not output["ok"] and "ZeroDivisionError" in str(output)
    with pytest.raises(weir.Refused):
        asyncio.run(value_of(guarded("secret")))


def test_a_generator_takes_what_is_sent_and_fails_if_it_is_closed(shared, ended):
    @shared.tool
    async def echo():
        try:
            yield (yield "first")
        except KeyError:
            yield "caught"

    async def drive():
        items = echo()
        got = [await items.asend(None), await items.asend("sent"), await items.athrow(KeyError())]
        await items.aclose()
        return got

    assert asyncio.run(drive()) == ["first", "sent", "caught"] and not ended()["output"]["ok"]


def test_arguments_past_the_limit_run_nothing_and_a_result_past_it_is_returned(shared, ended):
    huge, calls = "x" * (17 << 20), []
    echo = shared.tool(lambda text="": calls.append(1) or huge, name="echo")
    with pytest.raises(weir.WeirError, match="16 MiB"):
        echo(huge)
    assert not calls and echo() is huge and ended()["output"]["ok"]


def test_a_result_that_cannot_be_reported_is_still_returned(shared):
    unset = dataclasses.field(init=False)
    unfinished = dataclasses.make_dataclass("Unfinished", [("x", int, unset)])
    assert isinstance(shared.tool(lambda: unfinished(), name="make")(), unfinished)


def test_a_burst_of_calls_leaves_few_connections_open(tasks):
    async def burst():
        await asyncio.gather(*(tasks.begin_tool("burst", {}) for _ in range(64)))

    before = len(os.listdir("/proc/self/fd"))
    asyncio.run(burst())
    assert len(os.listdir("/proc/self/fd")) <= before + 16


def test_a_tool_waits_for_approval_while_the_loop_goes_on(shared, tasks):
    @shared.tool
    async def risky(items):
        return "done"

    async def answered(items, allow, meanwhile=lambda: None, **how):
        call = asyncio.create_task(risky(items))
        while not (prompts := await tasks.prompts()):
            assert not call.done()
        assert prompts[0].keys() >= weir.Prompt.__annotations__.keys()
        meanwhile()
        await tasks.answer(prompts[0]["id"], allow, **how)
        return await call

    with pytest.raises(weir.Refused, match="not today"):
        asyncio.run(answered(["refused"], False, reason="not today"))
    with pytest.raises(weir.WeirError, match="changed while"):
        asyncio.run(answered(items := ["changed"], True, items.clear))
    assert asyncio.run(answered([], True, seconds=60, scope="rules", by="ann")) == "done"
    assert asyncio.run(risky(["granted"])) == "done"
    (grant,) = shared.grants()
    assert "ann" in grant["by"] and grant.keys() >= weir.Grant.__annotations__.keys()
    shared.revoke(grant["id"])
    assert shared.grants() == []


def test_events_go_on_from_a_given_one_and_end_when_closed(shared, tasks):
    with shared.events() as events:
        first, second = shared.run(["true"]).action, shared.run(["false"]).action
        seq = next(event["seq"] for event in events if event["action"]["id"] == first)
        threading.Timer(0.01, events.close).start()
        list(events)

    async def follow():
        with await tasks.events(after=seq) as events:
            async for event in events:
                if event["action"]["id"] == second:
                    return event["action"]["input"]["program"]

    assert asyncio.run(follow()) == "false"


def test_a_forked_child_uses_the_session_and_cannot_close_it(shared):
    if (child := os.fork()) == 0:
        try:
            with shared:
                status = shared.run("exit 7").status
            os._exit(status)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7 and shared.run(["true"]).ok


def test_a_named_session_is_joined_reloaded_and_stopped(project, isolation, monkeypatch):
    project.env["XDG_STATE_HOME"] += "/" + "long" * 30
    policy = project.write(project.base / "policy.dw", POLICY.read_text())
    monkeypatch.setenv("XDG_STATE_HOME", project.env["XDG_STATE_HOME"])
    with weir.Session(**options_of(project, isolation, name="dev", policy=[policy])) as owner:
        assert owner.info.keys() >= weir.Info.__annotations__.keys()
        with weir.Session.connect("dev") as guest:
            policy.write_text("permit (")
            with pytest.raises(weir.WeirError, match="policy.dw"):
                guest.reload()
            assert guest.run(["true"]).ok
            policy.write_text("")
            assert guest.reload()["changed"]
        with pytest.raises(weir.SessionEnded, match="closed"):
            guest.run(["true"])
        assert not owner.check(["true"])

        with monkeypatch.context() as patch, pytest.raises(weir.WeirError, match="version 1 of"):
            patch.setattr("weir._link.API_VERSION", 2)
            weir.Session.connect("dev").open()
        weir.Session.connect("dev").open().stop()
        with pytest.raises(weir.SessionEnded, match="no session is running"):
            weir.Session.connect("dev").open()


def test_a_failed_start_says_why(project):
    for options, message in [(dict(policy=project.write("bad.dw", "permit (")), "bad.dw:1"),
                             (dict(weir="/no/weir"), r"name it in \$WEIR"),
                             (dict(workspace="/no/folder"), "/no/folder")]:
        with pytest.raises(weir.WeirError, match=message):
            weir.Session(**options_of(project, **options)).open()
    with pytest.raises(weir.SessionEnded, match="not open"):
        weir.Session().run(["true"])


@pytest.mark.parametrize("end", ["killed", "stopped", "closed"])
def test_the_end_of_a_session_fails_every_call_and_runs_no_tool(project, isolation, end):
    async def main():
        async with weir.AsyncSession(**options_of(project, isolation)) as session:
            started = asyncio.Queue()
            tool = session.tool(lambda: pytest.fail("it ran"), name="tool")
            events = await session.events()
            calls = [asyncio.create_task(session.run("echo; exec sleep 60", on_output=started.put))
                     for _ in range(3)]
            for _ in calls:
                await started.get()
            if end != "closed":
                os.kill(session.info["pid"], signal.SIGKILL if end == "killed" else signal.SIGTERM)
                with pytest.raises(weir.SessionEnded):
                    [event async for event in events]
            else:
                await session.close()
                [event async for event in events]
            for outcome in await asyncio.gather(*calls, return_exceptions=True):
                assert isinstance(outcome, weir.SessionEnded) or \
                    (end, outcome.status) == ("stopped", 128 + signal.SIGTERM)
            with pytest.raises(weir.SessionEnded):
                tool()

    asyncio.run(main())


def test_the_programs_death_ends_its_session(project):
    word = f"60.{os.getpid()}1"
    project.env.update(WEIR=str(WEIR), PYTHONPATH=str(SOURCE / "sdk" / "python"))
    code = ("import os, weir; session = weir.Session().open()\n"
            "session.run('sleep $TIME &', env={'TIME': input()}); print(flush=True)\n"
            "os.fork(); input()")
    with project.spawn(sys.executable, "-c", code) as program:
        print(word, file=program.stdin, flush=True)
        program.stdout.readline()
        eventually(lambda: processes_mentioning(word))
        program.kill()
        eventually(lambda: not processes_mentioning(word))


@pytest.mark.parametrize("kind", ["blocking", "asyncio"])
def test_a_review_is_tried_rolled_back_forked_and_applied(project, isolation, kind):
    wrap = Awaited if kind == "asyncio" else lambda session: session
    make = weir.AsyncSession if kind == "asyncio" else weir.Session
    session = wrap(make(**options_of(project, isolation, review=True)))
    session.open()
    try:
        session.write_file("-kept", b"\xff\n")
        assert session.snapshot("good")["files"] == 1
        session.write_file("mistake", "")
        fork = wrap(session.fork("other"))
        assert session.restore()["label"] == session.snapshots()[0]["label"] == "good"
        assert [file["path"] for file in fork.diff()["files"]] == ["-kept", "mistake"]
        fork.close()
        with pytest.raises(weir.SessionEnded):
            weir.Session.connect(fork.info["socket"]).open()
        fork.discard()
        with pytest.raises(weir.WeirError, match="no review named other"):
            fork.diff()
        session.write_file(".envrc", "")
    finally:
        session.close()

    diff = session.diff(Path("-kept"))
    assert b"+\xff\n" in diff["patch"] and not any(project.root.iterdir())
    with pytest.raises(ValueError, match="names no file"):
        session.apply([])
    with pytest.raises(weir.NotApplied, match="nothing was applied"):
        session.apply(expect=diff["digest"])
    with pytest.raises(weir.NotApplied, match=r"not all was applied: \.envrc") as caught:
        session.apply()
    assert pickle.loads(pickle.dumps(caught.value)).outcome["applied"] == ["-kept"]
    assert session.apply(allow=".envrc", skip_conflicts=True)["applied"] == [".envrc"]


def test_a_search_that_finds_no_policy_does_not_fall_back_on_the_default(base):
    with pytest.raises(ValueError, match="names no file"):
        weir.Session(policy=base.glob("*.dw"))
