"""The lock on an output, also where the file system has no flock."""

import errno
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest

from acoustic_plda.commands.outputs import locked
from acoustic_plda.errors import ApldaError, BusyError


def refuse_flock(monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.mark.parametrize("has_flock", [True, False])
def test_a_lock_shuts_others_out_and_leaves_nothing(has_flock, monkeypatch):
    if not has_flock:
        refuse_flock(monkeypatch, errno.ENOSYS)
    for _ in range(2):
        with locked(Path("out")):
            with pytest.raises(BusyError, match="another run is writing out"), locked(Path("out")):
                pass
            with pytest.raises(BusyError), locked(Path("out")):  # the failed attempt has not undone the lock
                pass
    assert os.listdir() == []


def test_without_flock_the_lock_of_a_killed_run_is_taken_over(monkeypatch):
    dies_holding = """
import errno, fcntl, os, pathlib
from acoustic_plda.commands.outputs import locked
def flock(*_):
    raise OSError(errno.ENOSYS, "")
fcntl.flock = flock
with locked(pathlib.Path("out")):
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", dies_holding], check=True)
    assert os.listdir() == [".out.aplda-lock"]
    refuse_flock(monkeypatch, errno.ENOSYS)
    with locked(Path("out")):
        pass
    assert os.listdir() == []


def test_a_file_system_that_refuses_locks_is_named(monkeypatch):
    refuse_flock(monkeypatch, errno.ENOLCK)
    with pytest.raises(ApldaError, match=r"out is on a file system that refuses locks .* another disk"):  # noqa: SIM117
        with locked(Path("out")):
            pass
