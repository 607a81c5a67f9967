"""Connections to omcd's SQLite files."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from omcd.store.usage import open_usage, throwaway_usage

STORES = {
    "on disk": lambda: open_usage(may_write=True),
    "a copy of an absent one": lambda: open_usage(may_write=False),
    "a stand-in for an unusable one": throwaway_usage,
}


@pytest.mark.parametrize("kind", STORES)
def test_the_garbage_collector_may_close_a_store_from_another_thread(kind):
    store = STORES[kind]()
    with ThreadPoolExecutor() as other:
        other.submit(store.close).result()
    with pytest.raises(sqlite3.ProgrammingError, match="closed database"):
        store.database.execute("SELECT 1")
