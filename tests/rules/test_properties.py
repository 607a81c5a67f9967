"""No snapshot at all makes the rules harm live work."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from omcd.model.facts import ProcessStatus, Progress, StateFile
from omcd.model.verdicts import Close, Deactivate, Quarantine
from tests.support.facts import agent, at, decision, mode, project, session

NAMES = ["s", "t", "u"]
minutes = st.sampled_from([None, -3, 0, 0.5, 1, 3, 7, 30, 61, 2000, 20_000])


def sessions(name):
    kinds = st.sampled_from(["alive", "dead", "ended", "unseen", "foreign", "hidden", "unprobed"])
    status = st.sampled_from(["busy", "idle", "waiting", None])
    built = st.builds(session, kinds, minutes, st.just(name), minutes, minutes, status=status)
    return built.map(lambda each: each._replace(old_files=(StateFile(name, at(20_000)),)))


agents = st.builds(
    agent,
    minutes,
    st.lists(st.sampled_from(NAMES), unique=True).map(tuple),
    finished=st.booleans(),
    hidden=st.booleans(),
    pending_tool=st.sampled_from([None, "Bash"]),
)
modes = st.builds(
    mode,
    minutes,
    st.sampled_from(["ralph", "autopilot", "pipeline"]),
    st.sampled_from([*NAMES, None]),
    counter=st.sampled_from([None, 50]),
    progress=st.sampled_from([None, Progress(None, 40)]),
)
projects = st.builds(
    project,
    *map(sessions, NAMES),
    agents=st.lists(agents, max_size=4).map(tuple),
    modes=st.lists(modes, max_size=4).map(tuple),
    hidden=st.sampled_from([False, False, False, True]),
)


def may_be_hidden(facts, each):
    is_running = any(process.probe == "running" for process in each.processes)
    is_unprobed = any(process.probe == "failed" for process in each.processes)
    return not is_running and (facts.hidden or each.hidden or is_unprobed)


def may_be_in_its_call(each, closed):
    return any(
        process.probe == "running"
        and process.status is not ProcessStatus.IDLE
        and (process.started_at is None or process.started_at <= closed.last_activity)
        for process in each.processes
    )


@settings(max_examples=500)
@given(projects)
@example(project(session("alive"), agents=(agent(30, pending_tool="Bash"),)))
def test_no_change_touches_a_live_owner_or_fresh_activity(facts):
    protected = {
        each.id
        for each in facts.sessions.values()
        if may_be_hidden(facts, each) or any(p.probe == "running" for p in each.processes)
    }
    for verdict in decision(facts).verdicts:
        match verdict.change:
            case Close(closed):
                possible_sessions = [facts.sessions[name] for name in closed.possible_sessions]
                assert closed.last_activity < at(1)
                assert not closed.hidden
                assert not any(may_be_hidden(facts, each) for each in possible_sessions)
                if closed.pending_tool and not closed.finished:
                    assert not any(may_be_in_its_call(each, closed) for each in possible_sessions)
            case Deactivate(expired):
                assert protected.isdisjoint(each.owner for each in expired)
            case Quarantine(files):
                assert protected.isdisjoint(file.path for file in files)
