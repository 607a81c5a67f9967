"""Transcripts of any steps in any order, for properties."""

from datetime import timedelta

from hypothesis import strategies as st

from tests.support import records as make
from tests.support.facts import NOW

IDS = st.sampled_from(["1", "2", "3"])
NOTICE = "<task-notification><task-id>{}</task-id><status>completed</status>"
SOON, PAST = ((NOW + timedelta(hours=hours)).timestamp() * 1000 for hours in (1, -1))
EFFECTS = [
    {"scheduledFor": SOON},
    {"scheduledFor": PAST},
    {"scheduledFor": 0},
    {"id": "c1", "nextFireAt": SOON, "recurring": True},
    {"backgroundTaskId": "1"},
    {"agentId": "2", "status": "async_launched"},
    {"gitOperation": {"commit": {"sha": "158fdc0"}}},
]
STEPS = st.one_of(
    st.builds(
        make.prompt, st.sampled_from(["Go", "<command-name>/fix</command-name>", "<bash-input>"])
    ),
    st.builds(make.prompt, st.just("A skill"), isMeta=st.just(True)),
    st.builds(make.prompt, st.just("So far"), isCompactSummary=st.just(True)),
    st.builds(make.prompt, st.just("[Request interrupted by user]")),
    st.builds(make.prompt, IDS.map(NOTICE.format)),
    st.builds(
        make.billed,
        st.builds(make.reply, st.sampled_from(["Done.", "Shall I?", ""]), message_id=IDS),
        output_tokens=st.integers(1, 9),
    ),
    st.builds(
        make.billed,
        st.builds(make.call, IDS, st.sampled_from(["Bash", "Edit", "Agent"]), IDS, file_path=IDS),
    ),
    st.builds(make.result, IDS, st.sampled_from(["ok", make.DECLINED]), st.booleans()),
    st.builds(make.api_error),
    st.builds(make.blocked_stop),
    st.builds(
        make.result,
        IDS,
        st.just("No"),
        st.just(True),
        permissionDecision=st.just({"decision": "reject"}),
    ),
    st.builds(make.result, IDS, toolUseResult=st.sampled_from(EFFECTS)),
    st.sampled_from(
        [
            make.TURN_END,
            make.attachment("hook_stopped_continuation"),
            {"type": "custom-title", "customTitle": "žluť"},
            make.EXIT,
            make.REQUEST,
            make.WILL_GO_ON,
            make.goal(False),
            make.goal(True),
            make.note("Goal paused"),
            make.tick()[0],
            make.billed(make.reply("No response requested."), model="<synthetic>"),
            {"type": "of-a-later-version", "message": 7},
        ]
    ),
)


def _placed(steps):
    began = NOW - timedelta(hours=9)
    return [
        {"timestamp": (began + timedelta(seconds=n)).isoformat(), "cwd": "/p", "gitBranch": branch}
        | step
        for n, (step, branch) in enumerate(steps)
    ]


def transcripts():
    return st.lists(st.tuples(STEPS, st.sampled_from(["main", "fix"])), max_size=20).map(_placed)
