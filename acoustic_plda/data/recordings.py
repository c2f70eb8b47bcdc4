"""Walk through whole recordings, with every core at work even on a single one."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from acoustic_plda.audio.chunks import Chunk, Chunker
from acoustic_plda.audio.decode import open_audio
from acoustic_plda.audio.meter import Measurements
from acoustic_plda.audio.waveform import AudioFormat
from acoustic_plda.corpora.manifest import OK, Manifest
from acoustic_plda.data.audio import Decoded, Decoding, file_warnings
from acoustic_plda.errors import AudioError
from acoustic_plda.models.engine import SERIAL, Engine

Result = TypeVar("Result")

CORE_SECONDS = 30.0  # of a chunk
MARGIN_SECONDS = 3.0  # on either side of the core


class Followed(NamedTuple, Generic[Result]):
    """A recording's ``row`` with its status, its length, its ``file`` if it decodes, and each chunk's result."""

    row: Manifest
    seconds: float
    file: Decoded | None
    results: list[Result]

    @property
    def measurements(self) -> Measurements | None:
        return self.file.measurements if self.file else None


def follow(
    rows: Manifest,
    audio_format: AudioFormat,
    make_chunker: Callable[[int], Chunker],
    work: Callable[[str, Chunk], Result],
    engine: Engine,
    warnings: list[str],
    *,
    keep: Callable[[str, Result], None] | None = None,
    measures: bool = False,
) -> Iterator[Followed[Result]]:
    """Call ``work`` with the id and each chunk of each recording. Decoding goes on while the workers are busy.

    At the end, what there is to say of the files is added to the ``warnings``. If results are given to ``keep``, in
    order and with their id, they are not held. If it ``measures``, each file comes with its measurements.
    """

    def pieces(row: int) -> Iterator[tuple[str, Chunk] | Followed[Result]]:
        chunker, status, file = make_chunker(audio_format.sample_rate), OK, None
        try:
            with open_audio(rows.path[row], raw_rate=audio_format.raw_rate) as recording:
                decoding = Decoding(recording, audio_format, rows.channel[row], measures=measures)
                for block in decoding.waveform.blocks:
                    yield from ((rows.id[row], chunk) for chunk in chunker.feed(block))
                decoded = decoding.finish(rows.path[row])
            yield from ((rows.id[row], chunk) for chunk in chunker.finish())
            file = decoded
        except AudioError as error:
            status = str(error)
        if status == OK and not chunker.seconds:
            status = "empty: the file has no samples"
        yield Followed(rows[row : row + 1].failing(np.zeros(1, int), status), chunker.seconds, file, [])

    def do(piece: tuple[str, Chunk] | Followed[Result]) -> Result | Followed[Result]:
        return piece if isinstance(piece, Followed) else work(*piece)

    def follow_rows(chosen: Sequence[int], engine: Engine) -> Iterator[Followed[Result]]:
        results, n_done = list[Result](), 0
        for done in engine.stream(do, itertools.chain.from_iterable(map(pieces, chosen))):
            if isinstance(done, Followed):
                yield done._replace(results=results if done.row.ok[0] else [])
                results, n_done = [], n_done + 1
            elif keep:
                keep(rows.id[chosen[n_done]], done)
            else:
                results.append(done)

    followed: Iterable[Followed[Result]]
    if engine.is_remote:  # a cluster's workers read the files themselves
        followed = engine.map(lambda row: next(follow_rows([row], SERIAL)), range(len(rows)), "recordings")
    else:
        followed = engine.track(follow_rows(range(len(rows)), engine), len(rows), "recordings")
    files = []
    for recording in followed:
        files += [recording.file] if recording.file else []
        yield recording
    warnings.extend(file_warnings(files, audio_format.sample_rate))
