"""The fixtures of the tests that need a switch and no VM."""
import contextlib

import pytest

from switch_rig import Switch


@pytest.fixture
def switch_in():
    """switch_in(path) gives a switch for that run directory, not yet started."""
    with contextlib.ExitStack() as cleanup:
        yield lambda run_dir: Switch(run_dir, cleanup)


@pytest.fixture
def switch(switch_in, tmp_path):
    """A running switch, which must survive the test and then stop cleanly."""
    running = switch_in(tmp_path / "run").start()
    yield running
    assert running.daemon.stop().status == 0, running.daemon


@pytest.fixture
def fabric(switch_in, tmp_path):
    """fabric(text) starts a daemon with that lab file."""
    def start(text, name="lab"):
        (tmp_path / f"{name}.yaml").write_text(text)
        switch = switch_in(tmp_path / name)
        switch.daemon = switch.vswitchd("--foreground", "--config", tmp_path / f"{name}.yaml")
        switch.daemon.wait_for("listening")
        return switch
    return start
