import pytest

from omcd.omc.writing import rewrite
from tests.support.commands import omcd, sweep
from tests.support.world import A, read, snapshot, write


def test_a_write_that_lands_while_ours_is_prepared_is_not_lost(project):
    path, tries = project.mode("ralph", 0), []

    def change(documents):
        if not tries:
            write(path, read(path) | {"iteration": 2})
        tries.append(documents)
        documents[str(path)]["active"] = False

    rewrite(str(project.state.parent), [str(path)], change, size_limit=4096)
    assert (read(path)["iteration"], read(path)["active"], len(tries)) == (2, False, 2)


@pytest.mark.parametrize("is_quarantined", [False, True])
def test_undo_does_not_write_through_a_link_that_has_appeared_since(project, home, is_quarantined):
    project.mode("ralph", 99_999, active=not is_quarantined)
    write(project.folder(A) / "notes.txt", "")
    [event] = sweep(project)
    project.folder(A).rename(home / "outside")
    project.folder(A).symlink_to(home / "outside")
    before = snapshot(home / "outside")
    assert "symbolic link" in omcd("undo", event["action_id"]).err
    assert snapshot(home / "outside") == before
