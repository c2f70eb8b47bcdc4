"""aplda listen: events in standard input, as they happen."""

import io
import logging
import math
import select
import sys
import time
from contextlib import suppress
from typing import cast

from acoustic_plda.arrays import Array
from acoustic_plda.audio.meter import SilenceFinder
from acoustic_plda.audio.pipe import ENDLESS_RECORDER, open_pipe
from acoustic_plda.commands.job import Summary
from acoustic_plda.commands.outputs import writing
from acoustic_plda.corpora.manifest import OK
from acoustic_plda.engines.workers import Workers
from acoustic_plda.errors import URGENT, ApldaError, UsageError, counted, discard_stdout, warn
from acoustic_plda.store.table_writer import TableWriter
from acoustic_plda.tasks.listen import Listener
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.timeline import Event, TimelineRow

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_WARNINGS = 60


class _Backlog:
    """How far the work has fallen behind audio that arrives in real time."""

    def __init__(self, latency: float) -> None:
        self._latency = latency
        self._seconds = 0.0
        self._warned_at = -float("inf")
        self._spent = {"the CPU": 0.0, "the program that reads the output": 0.0}

    def add(self, audio_seconds: float, *spent: float) -> None:
        self._seconds = max(self._seconds + sum(spent) - audio_seconds, 0)
        for cause, seconds in zip(self._spent, spent, strict=True):
            self._spent[cause] = self._spent[cause] + seconds if self._seconds else 0
        if self._seconds > max(self._latency, 1) and time.monotonic() > self._warned_at + _SECONDS_BETWEEN_WARNINGS:
            self._warned_at = time.monotonic()
            cause = max(self._spent, key=self._spent.__getitem__)
            remedy = "raise --latency" if cause == "the CPU" else "make it read sooner"
            log.warning(f"{cause} cannot keep up, and events are {self._seconds:.0f} s late; {remedy}")


class _DeadAir:
    """Warns once of each stretch of digital silence, as soon as it is long enough."""

    def __init__(self, rate: int) -> None:
        self._finder = SilenceFinder(rate)
        self._last_start = -1.0

    def watch(self, block: Array) -> None:
        for silence in [*self._finder.feed(block), self._finder.open_silence]:
            if silence and silence.start > self._last_start:
                self._last_start = silence.start
                log.warning(
                    f"the input is digital silence from {silence.start:.0f} s on; check the microphone", extra=URGENT
                )


def _check_consumer() -> None:
    """Raise BrokenPipeError if nothing reads the output any longer, which a write would show only at the next event."""
    poll = select.poll()
    with suppress(io.UnsupportedOperation):  # an output that is no file has no reader to lose
        poll.register(sys.stdout, select.POLLERR | select.POLLHUP)
    if any(happened & (select.POLLERR | select.POLLHUP) for _, happened in poll.poll(0)):
        raise BrokenPipeError


def listen(scorer: Scorer, *, rate: int | None, latency: float) -> Summary:
    """Report events until the input ends or the run is stopped. Events that are open then are ended."""
    if sys.stdin.isatty():
        raise UsageError(f"listen reads standard input; pipe audio into it, as in: {ENDLESS_RECORDER}")
    warn(scorer.threshold_warnings())
    audio = open_pipe(cast(io.BufferedReader, sys.stdin.buffer), rate)
    listener = Listener.of(scorer, audio.rate, latency)
    backlog = _Backlog(latency)
    dead_air = _DeadAir(audio.rate)
    writer = TableWriter(".jsonl", TimelineRow._fields)
    counts = {"events": 0, "audio_seconds": 0.0}

    def write(events: list[Event]) -> None:
        counts["events"] += sum(not math.isnan(event.end) for event in events)
        with writing(None) as stdout:
            stdout.write(writer.rows(TimelineRow.of("-", event, OK, scorer.fingerprint) for event in events))

    def follow_input() -> None:
        for block in audio.blocks:
            _check_consumer()
            started = time.monotonic()
            seconds = block.shape[1] / audio.rate
            events = listener.hear(listener.chunks_of(block))
            heard = time.monotonic()
            write(events)
            dead_air.watch(block)
            backlog.add(seconds, heard - started, time.monotonic() - heard)
            counts["audio_seconds"] += seconds
        write(listener.hear(listener.last_chunks()))

    with Workers(1):
        try:
            try:
                follow_input()
            finally:
                write(listener.end())
        except BrokenPipeError:
            discard_stdout()
            raise ApldaError(
                f"the program that reads the output has closed it, after {counts['audio_seconds']:.0f} s of audio, "
                "so nothing more is reported; start both again"
            ) from None
    return Summary(
        facts=counts, lines=[f"{counted(int(counts['events']), 'events')} in {counts['audio_seconds']:.0f} s of audio"]
    )
