"""Kaldi's scp files of vectors: for each key, ``FILE``, ``ARCHIVE:OFFSET``, or either with a ``[RANGE]``.

Kaldi's paths start from the working directory. Files that were moved together may lie beside the scp instead, but so
may others of the same name: every x-vector run writes an ``xvector.1.ark``. A file that is not where the scp says is
therefore read only if it has the scp's keys. One that is there need not have them, since Kaldi's scripts rename keys
in the scp alone.
"""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError, some
from acoustic_plda.store.kaldi_archives import as_vector, entries, is_at_audio, stack
from acoustic_plda.store.kaldi_objects import Reader
from acoustic_plda.store.kaldi_tables import HOW_TO_UNPACK_AUDIO, read_script
from acoustic_plda.store.vector_files import VectorFile

log = logging.getLogger(__name__)

_PLACE = re.compile(r"(?P<file>.+?)(?::(?P<offset>\d{1,15}))?(?:\[(?P<ranges>[\d:,]{1,60})\])?", re.DOTALL)
_AUDIO_SUFFIXES = (".wav", ".flac", ".sph", ".mp3", ".m4a", ".ogg", ".opus")


class _Line(NamedTuple):
    """``offset`` is None if the file holds this object alone, and ``ranges`` is None if all of it is meant."""

    key: str
    offset: int | None
    ranges: str | None


def read_scp(path: Path) -> VectorFile:
    places = read_script(path)
    lines_by_file: dict[str, list[_Line]] = defaultdict(list)
    for key, place in places.items():
        match = _PLACE.fullmatch(place)
        assert match is not None
        offset = int(match["offset"]) if match["offset"] else None
        lines_by_file[match["file"]].append(_Line(key, offset, match["ranges"]))

    vectors: dict[str, Array] = {}
    substitutes: list[str] = []
    for name, lines in lines_by_file.items():  # one file at a time, as each map holds a file descriptor
        if name.lower().endswith(_AUDIO_SUFFIXES):
            raise _audio_error(path, lines[0])
        reader = _open_listed(path, name, lines)
        if reader.path != Path(name):
            substitutes.append(f"{reader.path} for {name}")
        vectors.update(zip((line.key for line in lines), _read_vectors(path, reader, lines), strict=True))
    if substitutes:
        log.warning("%s: its paths do not hold from this folder, so reading %s", path, some(substitutes, 2))
    return stack(path, ((key, vectors[key]) for key in places))


def _audio_error(script: Path, line: _Line) -> ApldaError:
    if line.offset is not None:
        return ApldaError(
            f"{script}: {line.key} is audio inside an archive, and aplda reads audio only from files; "
            + HOW_TO_UNPACK_AUDIO.format(source=f"scp:{script}")
        )
    if script.name == "wav.scp":
        remedy = f"give its folder, {script.absolute().parent}, which is read as a Kaldi data directory"
    else:
        remedy = "copy it to a folder as wav.scp, with any utt2spk and segments, and give that folder"
    return ApldaError(f"{script} lists audio files, and an scp file is DATA only if it lists vectors; {remedy}")


def _open_listed(script: Path, name: str, lines: Sequence[_Line]) -> Reader:
    """The file that these lines of a script call ``name``."""
    listed, from_script = Path(name), script.parent / name
    if os.path.isfile(listed):
        reader = Reader(listed)
        has_twin = os.path.isfile(from_script) and not from_script.samefile(listed)
        if not _keys_precede_offsets(reader, lines):
            if has_twin and _has_keys(twin := Reader(from_script), lines):
                return twin
            _report_other_keys(script, reader, lines)
        if has_twin:
            log.warning("%s: reading %s from this folder, as Kaldi would, and not %s", script, name, from_script)
        return reader

    beside = script.parent / listed.name
    guesses = [from_script, beside, *(Path(f"{place}.gz") for place in (listed, from_script, beside))]
    guesses = [guess for guess in dict.fromkeys(guesses) if os.path.isfile(guess)]
    for guess in guesses:
        reader = Reader(guess)
        # A file of one object holds no key, so its whole path must fit, or else its name must be the key.
        is_named = all(line.offset is None and (guess == from_script or line.key == listed.stem) for line in lines)
        if is_named or _has_keys(reader, lines):
            return reader
    problem = f"{script}: {lines[0].key} is in {name}, which does not exist"
    if guesses:
        problem += f", and {guesses[0]} does not have the scp's keys at its offsets, so it may hold other vectors"
    raise ApldaError(f"{problem}; run aplda in the folder where Kaldi ran, or write the file's full path in the scp")


def _keys_precede_offsets(reader: Reader, lines: Sequence[_Line]) -> bool:
    """A quick test, which the end of a longer key also passes."""
    for key, offset, _ in lines:
        expected = f"{key} ".encode()
        if offset is not None and reader.content[max(0, offset - len(expected)) : offset] != expected:
            return False
    return True


def _has_keys(reader: Reader, lines: Sequence[_Line]) -> bool:
    """Whether an archive has each line's whole key at that line's offset."""
    if any(line.offset is None for line in lines) or not _keys_precede_offsets(reader, lines):
        return False
    unseen = {(line.key, line.offset) for line in lines}
    for entry in entries(reader):
        unseen.discard((entry.key, entry.offset))
        if not unseen:
            return True
    return False


def _report_other_keys(script: Path, reader: Reader, lines: Sequence[_Line]) -> None:
    """The keys were renamed, unless the archive has them elsewhere: then it was more likely written again."""
    offsets = {line.key: line.offset for line in lines}
    with suppress(ApldaError):  # only the listed objects have to be readable
        for entry in entries(reader):
            if offsets.get(entry.key, entry.offset) != entry.offset:
                log.warning(
                    "%s puts %s at byte %s of %s, which has that key at byte %d; "
                    "unless the keys were swapped on purpose, the scp is out of date, so give the archive itself",
                    *(script, entry.key, offsets[entry.key], reader.path, entry.offset),
                )
                return
    log.info("%s has other keys than %s; taking them as renamed", script, reader.path)


def _read_vectors(script: Path, reader: Reader, lines: Sequence[_Line]) -> list[Array]:
    """Binary vectors of one type and size, as is usual, are gathered without parsing each, which is much faster."""
    first = _read_vector(script, reader, lines[0])
    start, end = lines[0].offset or 0, reader.position
    is_plain = reader.content[start:end].startswith((b"\0BF", b"\0BD"))  # binary, and not compressed
    if is_plain and not any(line.ranges for line in lines):
        header, size = reader.content[start : end - first.nbytes], end - start
        offsets = [line.offset or 0 for line in lines]
        records = [reader.content[offset : offset + size] for offset in offsets]
        if all(len(record) == size and record.startswith(header) for record in records):
            values = b"".join(record[len(header) :] for record in records)
            return list(np.frombuffer(values, first.dtype).reshape(len(lines), -1))
    return [_read_vector(script, reader, line) for line in lines]


def _read_vector(script: Path, reader: Reader, line: _Line) -> Array:
    reader.position = line.offset or 0
    if is_at_audio(reader):
        raise _audio_error(script, line)
    reader.begin_object()
    try:
        array = reader.array("a vector")
    except ApldaError:
        raise ApldaError(
            f"{script}: there is no whole vector for {line.key} at byte {line.offset or 0} of {reader.path}; "
            "if that file holds vectors, it is cut short or newer than the scp, so write both again with Kaldi"
        ) from None
    if line.ranges:
        array = _within_ranges(script, line.key, array, line.ranges)
    return as_vector(script, line.key, array).copy()


def _within_ranges(script: Path, key: str, array: Array, ranges: str) -> Array:
    """``ranges`` has FIRST:LAST, with both included, or a bare colon, for the rows and then perhaps the columns."""
    slices = []
    for axis, text in enumerate(ranges.split(",")):
        match = re.fullmatch(r"(\d+):(\d+)", text)
        if axis < array.ndim and text == ":":
            slices.append(slice(None))
        elif axis < array.ndim and match and int(match[1]) <= int(match[2]) < array.shape[axis]:
            slices.append(slice(int(match[1]), int(match[2]) + 1))
        else:
            as_vector(script, key, array)  # that these are frames would matter more
            raise ApldaError(f"{script}: {key} has the shape {array.shape}, which [{ranges}] does not fit; correct it")
    return array[tuple(slices)]
