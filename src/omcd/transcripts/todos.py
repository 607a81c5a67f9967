"""The fold of a thread's todos."""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import replace

from omcd.transcripts.entries import Todos
from omcd.transcripts.parts import UNDATED, Part, with_newest


class Todo(Part, frozen=True):
    at: datetime
    is_open: bool


class TodoLists(Part, frozen=True):
    own: int = 0  # How many are open in the list that only this thread uses.
    own_at: datetime = UNDATED  # When the thread last wrote that list.
    shared: Mapping[str, Todo] = {}  # The thread's changes to the list that its agents share.

    def after(self, entry: Todos, at: datetime) -> "TodoLists":
        if entry.is_own_list:
            return replace(self, own=sum(entry.are_open.values()), own_at=at)
        shared = self.shared
        for name, is_open in entry.are_open.items():
            shared = with_newest(shared, name, Todo(at, is_open))
        return replace(self, shared=shared)
