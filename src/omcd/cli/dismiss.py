"""`omcd dismiss`: put away a session's present troubles and its ready mark."""

from omcd.base.errors import Refusal
from omcd.base.wording import listing, shell, short
from omcd.cli.options import OneSession, read_settings
from omcd.cli.output import say
from omcd.model.events import SessionDismissed, SessionPaused
from omcd.model.memory import Dismissal
from omcd.observe.snapshot import Snapshot
from omcd.queries.lookup import find_session
from omcd.queries.status import StatusReport
from omcd.store.audit import Audit, announce, entry
from omcd.store.database import open_database
from omcd.store.incidents import save_dismissals
from omcd.store.short_status import mark_outdated


def dismiss(session: OneSession) -> None:
    snapshot = Snapshot(read_settings())
    rows = {row.id: row for row in StatusReport((), snapshot).rows.sessions if row.id}
    session_id = find_session(session, snapshot, (), also=rows)
    title = snapshot.sessions[session_id].title
    if (row := rows.get(session_id)) is None or not (row.troubles or row.is_ready):
        raise Refusal(f"{title} neither needs you nor is ready, so there is nothing to dismiss")
    troubles = [trouble for trouble in row.troubles if trouble.kind is not SessionPaused]
    is_paused = len(troubles) < len(row.troubles)
    pause_note = f"a pause cannot be dismissed; run {shell('omcd', 'unpause', short(session_id))}"
    if is_paused and not troubles:
        raise Refusal(pause_note)

    dismissals = [trouble.dismissal for trouble in troubles]
    if main := row.session.main:
        # Without this, a session whose trouble is dismissed would come back as ready.
        dismissals.append(Dismissal.of_turn(session_id, main.at))
    with open_database() as database:
        save_dismissals(database, dismissals, snapshot.now)
    mark_outdated()

    what = listing(list(dict.fromkeys(each.event["event"] for each in troubles))) or "ready"
    event = entry(
        "info",
        SessionDismissed.REQUESTED,
        f"dismissed {title}: {what}",
        account=row.account.folder or None,
        program=row.account.program,
        project=row.project,
        session_id=session_id,
        name=row.session.name,
        branch=row.session.branch,
    )
    announce(Audit(), snapshot.settings, event)
    say(("dismissed ", "green"), f"{title}: {what}")
    if is_paused:
        say(f"It stays paused, since {pause_note}")
