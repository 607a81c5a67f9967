"""Reports modes that are active together in a project, though OMC allows only one of them."""

from collections.abc import Iterator

from omcd.base.wording import listing
from omcd.model.events import ModeConflict
from omcd.model.subjects import Subject
from omcd.model.verdicts import Verdict
from omcd.rules.context import ProjectContext, Rule
from omcd.rules.linked_modes import describe, suggested_command

_EXCLUSIVE_GROUPS = (
    frozenset({"autopilot", "ultrapilot", "swarm", "pipeline"}),
    frozenset({"autopilot", "autoresearch"}),
)


def _judge(ctx: ProjectContext) -> Iterator[Verdict]:
    # Leave out the modes that this sweep is about to expire.
    active = [mode for mode in ctx.project.modes if mode.subject not in ctx.leaving]
    for group in _EXCLUSIVE_GROUPS:
        rivals = [mode for mode in active if mode.name in group]
        names = sorted({mode.name for mode in rivals})
        if len(names) < 2:
            continue
        times = {m.path: max((s.at for s in ctx.signs_of(m)), default=ctx.now) for m in rivals}
        rivals.sort(key=lambda mode: times[mode.path])
        yield Verdict(
            reason=ModeConflict.EXCLUSIVE,
            subject=Subject.rivals(names),
            message=f"{listing([describe(mode) for mode in rivals])} exclude each other",
            path=rivals[0].path,
            fields={
                "modes": names,
                "sessions": sorted({mode.owner for mode in rivals if mode.owner}),
                "paths": sorted(mode.path for mode in rivals),
            },
            since=times[rivals[-1].path],
            advice="stop one of them",
            command=suggested_command(rivals[0]),
            other_paths=tuple(mode.path for mode in rivals[1:]),
        )


RULES = [Rule("conflicts", (ModeConflict,), _judge)]
