import os

import pytest
from forkenv_terminal.pseudo_terminal import PseudoTerminal

from support import eventually


@pytest.mark.timeout(60)
def test_sending_to_a_program_that_has_closed_its_terminal_gives_up(tmp_path):
    command = ["sh", "-c", "stty raw -echo; exec sleep 100 <&- >&- 2>&-"]
    terminal = PseudoTerminal(command, [], tmp_path, os.environ, (80, 24))
    try:
        eventually(lambda: terminal.programs() == ["sleep"])
        assert not terminal.send(b"x" * 1_000_000)
        assert not terminal.has_ended
    finally:
        terminal.close()
