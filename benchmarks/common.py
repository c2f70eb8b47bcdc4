"""What the benchmarks share: running programs as a user does, timing them, and printing tables. Linux only."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

APLDA = str(Path(sys.executable).with_name("aplda"))
# Pinning OpenBLAS to an older CPU would slow both sides, and unequally. Users' installs have their bytecode.
PINS = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"}
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in PINS}


@dataclass(frozen=True)
class Run:
    """``megabytes`` is the peak of private memory over the process and its children; mapped files do not count."""

    seconds: float
    megabytes: float
    stdout: str = ""
    stderr: str = ""

    def __add__(self, other: "Run") -> "Run":
        return Run(
            self.seconds + other.seconds, max(self.megabytes, other.megabytes), other.stdout, self.stderr + other.stderr
        )

    def __str__(self) -> str:
        return f"{self.seconds:.{1 if self.seconds > 5 else 2}f} s, {self.megabytes:.0f} MB"


def _private_kilobytes(pid: int | str, *, is_alone: bool = True) -> int:
    """Pages that forks share are counted once. That takes longer to read, so it is left out for a lone process."""
    with suppress(OSError, IndexError):
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        file, field = ("status", "RssAnon") if is_alone and not children else ("smaps_rollup", "Pss_Anon")
        own = int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text())[0])
        return own + sum(_private_kilobytes(child, is_alone=False) for child in children)
    return 0


def read_once(folder: Path) -> None:
    """So that whichever program comes next finds these files in the system's cache."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            while file.read(2**22):
                pass


def run(*command: object, folder: Path | None = None, **environment: str) -> Run:
    ended, peaks, started = threading.Event(), [0], time.perf_counter()
    words, pipe = list(map(str, command)), subprocess.PIPE
    with subprocess.Popen(
        words, stdout=pipe, stderr=pipe, text=True, cwd=folder, env=ENVIRONMENT | environment
    ) as child:

        def watch() -> None:
            while not ended.wait(0.1):
                peaks.append(_private_kilobytes(child.pid))

        threading.Thread(target=watch).start()
        output = child.communicate()
        ended.set()
    if child.returncode not in (0, 3):
        sys.exit(output[1][-2000:])
    return Run(time.perf_counter() - started, max(peaks) / 1024, *output)


def median(runs: Iterable[Run]) -> Run:
    """The run of median time."""
    by_time = {each.seconds: each for each in runs}
    return by_time[statistics.median_low(by_time)]


def aplda(*arguments: object) -> dict[str, Any]:
    """Run a command, and return its summary."""
    return json.loads(run(APLDA, *arguments, "--json").stdout)


def scratch_folder() -> Any:
    """Under TMPDIR."""
    return tempfile.TemporaryDirectory(prefix="aplda-bench-")


def sets(*assignments: str) -> list[str]:
    return [word for assignment in assignments for word in ("--set", assignment)]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time."""
    print("", "| " + " | ".join(header) + " |", "|" + "---|" * len(header), sep="\n")
    for row in rows:
        print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)
