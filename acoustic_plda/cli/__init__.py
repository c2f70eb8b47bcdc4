"""The command line. Heavy modules are imported inside the commands, so that --help answers at once."""

import gc
import os
import sys
import threading


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads would spin while we start
    gc.set_threshold(200_000)  # long lists of ids hold no cycles, and scanning them again and again is slow
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    from acoustic_plda.cli.app import app

    try:
        app(prog_name="aplda")
    except SystemExit as stop:
        # A worker in the middle of a long task must not keep a stopped run alive.
        if isinstance(stop.code, int) and stop.code > 128 and threading.active_count() > 1:
            sys.stderr.flush()
            os._exit(stop.code)
        gc.freeze()  # or Python would walk every object on its way out
        raise
