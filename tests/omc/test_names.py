import pytest

from omcd.base.errors import Refusal
from omcd.omc.names import MODES, session_folder, validate_mode


@pytest.mark.parametrize("name", ["../../etc/passwd", "AUTOPILOT", None, 42, [], "", "ralph\n"])
def test_anything_but_a_mode_is_refused(name):
    with pytest.raises(Refusal, match="is not a mode"):
        validate_mode(name)


def test_the_eight_modes_ecomode_and_omc_5s_seven_pass():
    assert len([validate_mode(name) for name in MODES]) == 16


@pytest.mark.parametrize("session_id", ["..", "a/b", "-a", "a\n", "a" * 257, None, 42])
def test_a_bad_session_id_never_becomes_a_path(session_id):
    with pytest.raises(Refusal, match="is not a session id"):
        session_folder("/p/.omc", session_id)
