"""Stop on SIGTERM or SIGINT: in good order if that is quick, and otherwise at once."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

GRACE_SECONDS = 1.0
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(BaseException):
    """One of the signals has arrived."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.exit_code = 128 + number


def _raise_stopped(number: int, _: object) -> None:
    raise Stopped(number)


@contextmanager
def stoppable(report: Callable[[Stopped], object]) -> Iterator[None]:
    """Within this, a signal raises Stopped.

    Python raises it only between two statements, and one call to LAPACK can take a minute. So a thread is told of the
    signal too. If the run has not ended soon after, that thread calls ``report`` and ends the process. Every output
    is made to survive a kill, so nothing is lost.
    """
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    ended = threading.Event()

    def watch() -> None:
        with receiver:
            while numbers := receiver.recv(1):  # which gives nothing once the sender is closed
                if numbers[0] in _SIGNALS and not ended.wait(GRACE_SECONDS):
                    stopped = Stopped(numbers[0])
                    try:
                        report(stopped)
                        sys.stdout.flush()
                    finally:
                        os._exit(stopped.exit_code)

    earlier_handlers = {number: signal.signal(number, _raise_stopped) for number in _SIGNALS}
    earlier_descriptor = signal.set_wakeup_fd(sender.fileno())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        signal.set_wakeup_fd(earlier_descriptor)
        sender.close()
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)
