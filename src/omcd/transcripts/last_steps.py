"""Adds to a thread what only its last steps decide: its results, and how its last words end.

Parsing a command or a reply costs far more than folding it, and each prompt clears the results.
So steps are only collected during a read, and those since the last prompt are judged at its end.
"""

import re
from typing import NamedTuple

from msgspec.structs import replace

from omcd.transcripts.check_endings import CommandOutput, endings_of, was_refused
from omcd.transcripts.checks import CheckedBy, CheckResult, Purpose, Role, purpose_of
from omcd.transcripts.entries import Call, Entry, Reply, Result, TaskState, ToolKind
from omcd.transcripts.parts import OpenCall, with_newest
from omcd.transcripts.replies import admits_failure, closing_of, kinds_said_to_pass
from omcd.transcripts.results import LastCheck, LastCommit, Moment, Results, ShellRun, standing
from omcd.transcripts.thread import Thread

_STEPS_KEPT = 400  # This bounds the memory of a long read.
_TASKS_KEPT = 8
_FILTERS = re.compile(rb'\b(grep|rg|head|sed|awk)\b|"limit"')


class _Begun(NamedTuple):
    call: Call
    folder: str


class _Answered(NamedTuple):
    offset: int
    call: OpenCall
    source: _Begun | Purpose  # A call that began in an earlier read has left only its purpose.
    result: Result
    last_edit: Moment


class LastSteps:
    def __init__(self) -> None:
        self._calls: dict[str, _Begun] = {}
        self._steps: list[_Answered | Reply | TaskState] = []
        self._reply: Reply | None = None
        self._has_tasks = False

    def note(self, thread: Thread, entry: Entry) -> Thread:
        """Take an entry just before it is folded."""
        if isinstance(entry, Reply):
            if entry.text and not entry.text.isspace():
                self._reply = entry
                self._steps.append(entry)
        elif isinstance(entry, Call):
            self._reply = None
            # Any tool may read the output of a check in the background.
            if entry.kind is ToolKind.SHELL or self._has_tasks or thread.results.background:
                self._calls[entry.id] = _Begun(entry, thread.folder or "")
        elif isinstance(entry, Result):
            self._note_result(thread, entry)
        elif isinstance(entry, TaskState):
            self._steps.append(entry)
        if len(self._steps) >= _STEPS_KEPT:
            self._drop_earlier_runs(thread)
            if len(self._steps) >= _STEPS_KEPT // 2:
                return self._with_steps(thread)
        return thread

    def _note_result(self, thread: Thread, result: Result) -> None:
        self._has_tasks = self._has_tasks or bool(result.task_id)
        source = self._calls.pop(result.call_id, None)
        if (known := source or thread.results.purposes.get(result.call_id)) and not result.declined:
            for call in thread.calls:
                if call.id == result.call_id:
                    last_edit = Moment.of(thread.edits.last_of_code)
                    self._steps.append(_Answered(call.offset, call, known, result, last_edit))

    def settled(self, thread: Thread) -> Thread:
        """The thread at the end of a read."""
        thread = self._with_steps(thread)
        if self._reply:
            text = self._reply.text
            thread = replace(thread, closing=closing_of(text), admits_failure=admits_failure(text))
        # The results of open calls come in a later read, which does not have their commands.
        purposes = {}
        for call in thread.calls:
            source = self._calls.get(call.id) or thread.results.purposes.get(call.id)
            if source and (purpose := _purpose(source, thread.results)):
                purposes[call.id] = purpose
        return replace(thread, results=replace(thread.results, purposes=purposes))

    def _drop_earlier_runs(self, thread: Thread) -> None:
        asked = thread.prompts[-1].offset if thread.prompts else -1
        self._steps = [step for step in self._steps if step.offset > asked]

    def _with_steps(self, thread: Thread) -> Thread:
        self._drop_earlier_runs(thread)
        results = thread.results
        for step in self._steps:
            if isinstance(step, Reply):
                results = _after_reply(results, step.text)
            elif isinstance(step, TaskState):
                results = _after_task(results, step)
            elif purpose := _purpose(step.source, results):
                results = _after_call(results, step, purpose)
        self._steps = []
        return replace(thread, results=results)


def _purpose(source: _Begun | Purpose, results: Results) -> Purpose | None:
    if isinstance(source, Purpose):
        return source
    call, folder = source
    purpose = purpose_of(call.target, folder) if call.kind is ToolKind.SHELL else None
    if purpose or call.kind in (ToolKind.EDIT, ToolKind.CANCEL):
        return purpose
    for task_id in results.background:
        if re.search(rb"\b%b\b" % re.escape(task_id.encode(errors="replace")), call.arguments):
            return Purpose(reads_task=task_id, reads_part=bool(_FILTERS.search(call.arguments)))
    return None


def _after_call(results: Results, step: _Answered, purpose: Purpose) -> Results:
    result = step.result
    if purpose.reads_task:
        return _after_reading(results, purpose, CommandOutput.of(result))
    if result.error and not result.has_exit_code and not result.error.startswith("Command timed"):
        return results  # A hook or the permission rules kept the command from running.
    last_edit = max(step.last_edit, results.last_edit)
    # After an edit the tree holds new work, even if the stash is never popped.
    is_stashed = results.stashed is not None and results.stashed > last_edit
    run = ShellRun(step.call, purpose, last_edit, is_stashed)
    if not result.task_id:
        return _after_run(results, run, CommandOutput.of(result))
    background = with_newest(results.background, result.task_id, run, _TASKS_KEPT)
    return _after_run(replace(results, background=background), run, CommandOutput())


def _after_task(results: Results, task: TaskState) -> Results:
    run = results.background.get(task.task_id)
    if run is None or run.has_failed is not None or task.status not in ("completed", "failed"):
        return results
    run = replace(run, has_failed=task.status == "failed")
    results = replace(results, background={**results.background, task.task_id: run})
    return _with_later_output(results, run, CommandOutput(has_failed=run.has_failed))


def _after_reading(results: Results, reader: Purpose, output: CommandOutput) -> Results:
    """Take what a call has read of a background task for that task's own output."""
    if (run := results.background.get(reader.reads_task or "")) is None:
        return results
    is_filtered = reader.reads_part or run.has_failed is None
    actions = tuple(
        replace(each, is_filtered=each.is_filtered or is_filtered, line_limit=0)
        for each in run.purpose.actions
    )
    run = replace(run, purpose=replace(run.purpose, actions=actions))
    return _with_later_output(results, run, output._replace(has_failed=run.has_failed))


def _with_later_output(results: Results, run: ShellRun, output: CommandOutput) -> Results:
    """Judge a background command again. What is known already is not made unknown."""
    later = _after_run(results, run, output)
    was_known, is_known = (
        any(check.by for check in each.checks if check.call == run.call)
        for each in (results, later)
    )
    checks = results.checks if was_known and not is_known else later.checks
    return replace(results, checks=checks, commit=later.commit)


def _after_run(results: Results, run: ShellRun, output: CommandOutput) -> Results:
    """Enter a command's actions in their order."""
    call, last_edit, is_stashed = run.call, run.last_edit, run.is_stashed
    endings = endings_of(run.purpose, output)
    checks = [check for check in results.checks if check.call != call]
    # A script or a hook that has failed as a check is still one if it then passes in silence.
    kinds = {c.selection: c.kind for c in checks if c.result is CheckResult.FAILED}
    for place, action in enumerate(run.purpose.actions):
        moment = Moment(call.at, call.offset, place)
        if action.role is Role.EDIT:
            last_edit = moment
            results = replace(results, last_edit=moment)
        elif action.role is Role.FIX:
            results = replace(results, last_fix=moment)
        elif action.role is not Role.CHECK:
            is_stashed = action.role is Role.STASH
            results = replace(results, stashed=moment if is_stashed else None)
        elif (ending := endings.get(place)) and not is_stashed:
            result, by, kind, is_vague, is_quiet = ending
            if kind := kind or kinds.get(action.selection):
                about = call, moment, action.selection, kind
                checks.append(LastCheck(*about, result, by, last_edit, is_vague, is_quiet))
    refused = was_refused(run.purpose, output) if run.purpose.commits else None
    if refused is not None and not (results.commit and results.commit.at > call.at):
        results = replace(results, commit=LastCommit(call.at, refused))
    return replace(results, checks=standing(checks))


def _after_reply(results: Results, text: str) -> Results:
    """The agent's first words after a check that ended quietly may say that it has passed."""
    if not any(check.awaits_reply for check in results.checks):
        return results
    kinds = kinds_said_to_pass(text)
    checks = (
        replace(check, result=CheckResult.PASSED, by=CheckedBy.REPLY, awaits_reply=False)
        if check.awaits_reply and check.kind in kinds
        else replace(check, awaits_reply=False)
        for check in results.checks
    )
    return replace(results, checks=standing(checks))
