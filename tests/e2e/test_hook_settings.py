"""The forms of settings under which `pause` refuses are those under which no hook runs."""

import shutil

import pytest

from tests.e2e.programs import bash, headless, require_peers
from tests.e2e.scripted_api import scripted_api
from tests.support.hook_settings import FORMS, lay_out
from tests.support.world import Project, claude_home, write


@pytest.mark.isolated
def test_the_real_hooks_run_exactly_where_omcd_expects_them_to(home):
    require_peers()
    ran = {}
    with scripted_api({"Go": [bash("true")]}) as api:
        for form in FORMS:
            hook = {"type": "command", "command": f"touch {home}/work/ran"}
            write(claude_home() / "settings.json", {"hooks": {"PreToolUse": [{"hooks": [hook]}]}})
            folder = lay_out(Project(home / "work" / "api"), form)
            headless(Project(folder, git=False), api, "Go")
            ran[form] = (home / "work" / "ran").exists()
            shutil.rmtree(home / "work")
    assert ran == {form: cause is None for form, (_, _, cause) in FORMS.items()}
