"""Long-lived sessions: their names, their start and end, and their socket."""


def test_a_session_runs_until_it_is_stopped(project, session):
    assert session.call("session.info") == session.info
    assert session.name in project.weir("session", "list", check=True).stdout
    assert session.stop(check=True).stderr == ""
    assert project.weir("session", "list", "--json", "--all", check=True).stdout == ""
