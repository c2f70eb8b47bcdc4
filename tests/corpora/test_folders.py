import os
from pathlib import Path

from helpers import aplda, column, write_audio


def test_clutter_is_passed_over(model):
    for name in ("in/a/bus01.wav", "in/b/bus01.wav"):
        write_audio(name)
    for name in ("._bus01.wav", ".DS_Store", "Thumbs.db", "README", "README.md"):
        Path("in/a", name).write_text("clutter")
    os.symlink("..", "in/a/loop")
    os.symlink("self", "in/a/self")
    aplda("score", model, "in", "-o", "s.csv")
    assert column("s.csv", "id") == ["a/bus01.wav", "b/bus01.wav"]
