"""A made-up program, which keeps each session in ~/.toy/ID.toy as JSON records."""

import os
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from omcd.host.jsonl import Shape
from omcd.host.reading import modified_at
from omcd.model.events import SessionHalted
from omcd.model.facts import Account, Diagnosis, LastActive, Probe, Problem, Process
from omcd.model.spend import Tokens
from omcd.transcripts.catch_up import Owner
from omcd.transcripts.entries import ApiError, Cause, Place, Prompt, Usage
from omcd.transcripts.program import Program, ProgramSessions
from omcd.transcripts.reader import TranscriptSource
from omcd.transcripts.session import Session


def _account():
    folder = os.path.expanduser("~/.toy")
    read_only = Problem("Toy has no hooks", "stop it yourself")
    return Account(folder, transcripts=folder, program="toy", why_read_only=read_only)


class ToyRecord(Struct):
    at: datetime
    cwd: str
    asked: str = ""
    error: str = ""


class ToyTranscripts(TranscriptSource):
    name = "toy"
    tools = dict.fromkeys(())
    only_appends = True
    shape = Shape(ToyRecord)
    fold_version = 1

    def parser(self, session, memo=""):
        return self._parse

    def _parse(self, record, offset):
        place = Place(record.at, offset, folder=record.cwd)
        if record.error:
            cause = Cause(SessionHalted.AUTH, "a lapsed login", "log in")
            return place, ApiError(record.at, offset, cause, text=record.error)
        bill = Usage(record.at, offset, f"toy {offset}", "claude-opus-5", Tokens(output=40_000))
        return place, Prompt(record.at, offset, None, record.asked), bill

    def owner(self, path, thread):
        return Owner(Path(path).stem, None, _account().folder)

    def find(self, search):
        return ()

    def recognises(self, first):
        return False


class ToySessions(ProgramSessions):
    def __init__(self, around):
        self._transcripts = around.transcripts
        self._paths = {path.stem: str(path) for path in Path(_account().folder).glob("*.toy")}
        self.accounts = [_account()]
        self.index = self
        self.read_errors = ()
        self.watched_folders = [_account().folder]

    def files_of(self, session_id):
        return [self._paths[session_id]]

    def all_files(self, unreadable):
        return self._paths.values()

    @property
    def processes(self):
        """Toy never exits, and runs each session in the first process."""
        return {each: [Process(1, each, Probe.RUNNING, identity=each)] for each in self._paths}

    @property
    def written_at(self):
        return {each: os.path.getmtime(path) for each, path in self._paths.items()}

    def knows(self, session_id):
        return session_id in self._paths

    def folder_of(self, session_id):
        return self._transcripts.thread(self._paths[session_id]).first_folder

    def main_transcript(self, session_id):
        return self._paths[session_id]

    def dated(self, session_id):
        sign = LastActive(modified_at(os.stat(self._paths[session_id])), "transcript")
        return Session(session_id, (sign,), tuple(self.processes[session_id]))

    def named(self, session_id):
        where = {"folder": self.folder_of(session_id), "transcript": self._paths[session_id]}
        return self.dated(session_id)._replace(account=_account(), **where)

    def with_threads(self, session):
        return session._replace(main=self._transcripts.thread(session.transcript))

    def recent_folders(self, since):
        return map(self.folder_of, self._paths)

    def quotas(self, recent):
        return ()

    def diagnoses(self, checkup):
        return [Diagnosis("toy", "ok", f"{len(checkup.live)} live")]


class Toy(Program):
    name = "toy"
    folder_variable = "TOY_HOME"
    lesson_source = ToyTranscripts()

    def owns(self, path):
        return path.endswith(".toy")

    def source_of(self, path):
        return ToyTranscripts()

    def accounts(self, settings, memory):
        return [_account()]

    def look(self, around):
        return ToySessions(around)

    def hook_fault(self, account, process):
        return account.why_read_only
