"""Find events in audio that arrives a block at a time."""

from numpy.typing import ArrayLike

from acoustic_plda.api.calls import call
from acoustic_plda.api.inputs import as_samples
from acoustic_plda.audio.chunks import Chunk
from acoustic_plda.audio.decode import as_block
from acoustic_plda.corpora.manifest import OK
from acoustic_plda.errors import UsageError, warn
from acoustic_plda.tasks.listen import Listener
from acoustic_plda.tasks.scorer import WarningCount
from acoustic_plda.tasks.timeline import Event, TimelineRow


class EventStream:
    """What ``SavedModel.stream`` returns. Together, ``feed`` and ``close`` give the events that ``detect`` would.

    An event is given up to 33 s after its end, or three windows if that is more; or within the stream's latency, and
    then also as it begins. Its memory does not grow. Use a stream from one thread at a time.
    """

    def __init__(self, listener: Listener, name: str) -> None:
        self._listener, self._name, self._is_closed = listener, name, False

    def feed(self, samples: ArrayLike) -> list[TimelineRow]:
        """Take (samples,) or (samples, channels), and give the events that are now complete."""
        if self._is_closed:
            raise UsageError("the stream is closed; start another with the model's stream()")
        return self._rows(self._hear(self._listener.chunks_of(as_block(as_samples(samples, "the block")))))

    def close(self) -> list[TimelineRow]:
        """End the audio, and give the remaining events."""
        if self._is_closed:
            return []
        self._is_closed = True
        return self._rows(self._hear(self._listener.last_chunks()) + self._listener.end())

    def _hear(self, chunks: list[Chunk]) -> list[Event]:
        if not chunks:
            return []
        with call(jobs=1):
            return self._listener.hear(chunks)

    def _rows(self, events: list[Event]) -> list[TimelineRow]:
        if (
            advice := WarningCount()
            .add(event.warning for event in events)
            .advice(self._listener.scorer.model, above_share=0)
        ):
            with call(jobs=1):
                warn(advice)
        return [TimelineRow.of(self._name, event, OK, self._listener.scorer.fingerprint) for event in events]
