"""`events.follow`."""

import signal

import pytest
from conftest import forbid
from sessions import ApiError, Client

pytestmark = pytest.mark.any_user

RULES = forbid('context.input.name == "id"') + "permit (principal, action, resource);"


def follow(session, **params):
    client = session.connect()
    client.send("events.follow", **params)
    return client, client.notification("events.following")["seq"]


def take(client, count):
    return [client.notification("event") for _ in range(count)]


def brief(events):
    return [(event["action"]["summary"], event["action"]["state"]) for event in events]


def test_each_change_is_an_event_and_a_follower_can_resume(project, sessions):
    project.policy(RULES)
    session = sessions.start()
    session.exec("sync", "--version")
    client, start = follow(session)
    session.exec("true")
    project.run("false")
    session.exec("id")
    events = take(client, 3)
    assert brief(events) == [("true", "running"), ("true", "done"), ("id", "refused")]
    assert events[1]["action"] == project.action(program="true")

    assert take(follow(session, after=start)[0], 3) == events
    assert take(follow(session, after=events[0]["seq"])[0], 2) == events[1:]
    assert brief(take(follow(session, after=0)[0], 1)) == [("sync --version", "running")]
    assert "past the end" in client.error("events.follow", after=10**9).message
    assert client.call("cancel", request=1)["found"]
    with pytest.raises(ApiError, match="cancelled"):
        client.result(1)


def test_all_has_other_processes_and_the_end_is_told(project, session):
    client, _ = follow(session, all=True)
    project.run("false")
    assert brief(take(client, 2)) == [("false", "running"), ("false", "done")]
    client.send("command.run", argv=["sleep", "999"])
    assert brief(take(client, 1)) == [("sleep 999", "running")]
    session.stop(check=True)
    assert brief(take(client, 1)) == [("sleep 999", "done")]
    with pytest.raises(ApiError, match="has ended"):
        client.result(1)


def test_the_last_events_come_however_much_other_sessions_have_recorded(project):
    project.options += ["--name", "quiet"]
    with project.start("sh", "-c", "echo up; read line") as run:
        run.stdout.readline()
        with Client(project.base / "state/weir/sessions/quiet/api.sock") as client:
            client.send("events.follow")
            client.notification("events.following")
            project.options[-1] = "busy"
            project.out("for i in $(seq 150); do /bin/true; done")
            run.send_signal(signal.SIGSTOP)  # so that it learns of the outcome with the end
            try:
                run.stdin.close()
                project.out("true")
            finally:
                run.send_signal(signal.SIGCONT)
            assert brief(take(client, 1)) == [("sh -c 'echo up; read line'", "done")]


def test_a_slow_follower_misses_nothing_and_holds_nobody_up(project, sessions):
    project.policy(RULES)
    session = sessions.start()
    slow, _ = follow(session)
    busy = session.connect()
    calls = [busy.send("tool.call", tool="t", args={"text": "word " * 2000}) for _ in range(300)]
    actions = sorted(busy.result(call)["action"] for call in calls)
    assert [event["action"]["id"] for event in take(slow, 300)] == actions


def test_a_held_request_is_an_event_and_so_is_its_verdict(project, sessions):
    project.policy(RULES.replace('@id("no")', '@id("no") @ask'))
    session = sessions.start()
    client, _ = follow(session)
    client.send("command.run", argv=["id"])
    (held,) = take(client, 1)
    assert (held["action"]["state"], held["action"]["verdict"]) == ("held", None)
    client.call("approval.answer", id=held["action"]["approval"], allow=True)
    events = take(client, 2)
    assert brief(events) == [("id", "running"), ("id", "done")]
    assert events[0]["action"]["held_as"] == held["action"]["id"]
