"""When a recording began, with its time zone if anything states one; and at which site it was made."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from acoustic_plda.errors import UsageError

_YEARS = range(1880, 2200)  # any other is a placeholder or a serial number
_UNSET_CLOCK_LAG = timedelta(days=366)  # a name so much earlier than its metadata is of a clock that nobody had set
_END_BYTES = 2**16  # metadata lies before or after the audio
_MAX_OFFSET = timedelta(hours=14)
_OFFSET_STEP = timedelta(minutes=15)

_DATE = r"(?P<year>\d{4})[-_.]?(?P<month>\d\d)[-_.]?(?P<day>\d\d)"
_TIME = r"(?P<hour>\d\d)[-_.:h]?(?P<minute>\d\d)[-_.:m]?(?P<second>\d\d)"
_OFFSET = r"[+-]\d\d?(?::?\d\d)?"
_ZONE_IN_NAME = "|".join(
    [
        r"Z(?![a-z])",  # 053000Z, and not 053000Zoo
        rf"[_ ]?(?:UTC|GMT)(?:{_OFFSET})?",  # 053000_UTC+10
        r"[_ ]?\+(?:0\d|1[0-4])(?:[-:]?(?:00|30|45))?",  # 053000+09-30
        r"(?!-0000)-(?:0\d|1[0-2]):?(?:00|30)",  # 053000-0330, and not a counter such as 053000-0001
    ]
)
_FRACTION_IN_NAME = r"(?:[_,]?(?=\d{3}(?!\d))|\.)(?P<fraction>\d{1,6})"  # 053000_250, 053000250 or 053000.25
_TIME_IN_NAME = rf"{_TIME}(?:{_FRACTION_IN_NAME})?(?P<zone>{_ZONE_IN_NAME})?(?!\d)"
_IN_NAME = re.compile(rf"(?<!\d){_DATE}[_$T -]?{_TIME_IN_NAME}", re.IGNORECASE)
_ACROSS_FOLDER = re.compile(rf"^{_DATE}/{_TIME}(?P<fraction>)(?P<zone>)T?$")
_GUANO = re.compile(rf"Timestamp: ?{_DATE}[T ]{_TIME}(?:\.(?P<fraction>\d+))?(?P<zone>Z|{_OFFSET})?")
_AUDIOMOTH_COMMENT = re.compile(
    rf"Recorded at {_TIME}(?:\.(?P<fraction>\d+))? (?P<day>\d\d)/(?P<month>\d\d)/(?P<year>\d{{4}})"
    rf"(?: \((?P<zone>UTC(?:{_OFFSET})?)\))?"
)
_FFMPEG_MARK = re.compile(r"Lavf\d")
_HEXADECIMAL = re.compile(r"[5-7][0-9A-F]{7}")  # seconds since 1970, as early AudioMoths named their files
_PATTERN_CODES = {"Y": r"\d{4}", "j": r"\d{3}", "f": r"\d{1,6}", "z": r"(?:Z|[+-]\d\d:?\d\d)"}
_PATTERN_CODES |= dict.fromkeys("ymdHMS", r"\d\d")

_DATE_FOLDER = re.compile(
    r"(?:19|20)\d\d[-_. ]?(?:0[1-9]|1[0-2])[-_. ]?[0-3]\d|[0-3]?\d[-_.][0-3]?\d[-_.](?:19|20)\d\d"
)


def _fixed_zone(text: str) -> timezone | None:
    """Read Z, UTC or an offset such as UTC+10 or -03:30, or give None."""
    found = re.fullmatch(r"[_ ]?(?:Z|UTC|GMT)?(?:([+-])(\d\d?)(?:[-:]?([0-5]\d))?)?", text, re.IGNORECASE)
    if not (text and found):
        return None
    sign, hours, minutes = found.groups(default="0")
    offset = timedelta(hours=int(hours), minutes=int(minutes))
    return timezone(-offset if sign == "-" else offset) if offset <= _MAX_OFFSET else None


def zone_named(text: str) -> tzinfo:
    """Read a zone as a user types it: a name such as Europe/Berlin, or an offset. Raises UsageError."""
    import zoneinfo

    if fixed := _fixed_zone(text.strip()):
        return fixed
    names = {name.casefold(): name for name in zoneinfo.available_timezones()}
    name = names.get(text.strip().replace(" ", "_").casefold())
    if name is None:
        raise UsageError(
            f"there is no time zone {text!r}; give UTC, an offset such as +10:00, or a name such as Europe/Berlin"
        )
    return zoneinfo.ZoneInfo(name)


def _first_time_in(text: str, expression: re.Pattern[str]) -> datetime | None:
    for found in expression.finditer(text):
        numbers = {name: int(found[name]) for name in ("year", "month", "day", "hour", "minute", "second")}
        numbers["microsecond"] = int((found["fraction"] or "").ljust(6, "0")[:6])
        with suppress(ValueError):
            time = datetime(**numbers, tzinfo=_fixed_zone(found["zone"] or ""))
            if time.year in _YEARS:
                return time
    return None


def _by_pattern(path: str, pattern: str) -> datetime | None:
    """Find the user's pattern anywhere in the path. The match that is nearest to its end wins."""
    codes = re.findall("%(.?)", pattern)
    if not set(codes) <= set(_PATTERN_CODES) or len(set(codes)) < len(codes) or not {"d", "j"} & set(codes):
        raise UsageError(
            f"the time pattern is {pattern!r}; give a date in %Y %y %m %d %j %H %M %S %f %z, as in %d.%m.%Y-%H%M"
        )
    expression = re.sub("%(.)", lambda code: _PATTERN_CODES[code[1]], re.escape(pattern))
    for text in reversed(re.findall(rf"(?<!\d){expression}(?!\d)", path)):
        with suppress(ValueError):
            time = datetime.strptime(text, pattern)
            return time if time.year in _YEARS else None
    return None


def time_in_name(path: str) -> datetime | None:
    """Read a date and a time in the file's name, or a time in its name and a date in its folder's."""
    folder, name = os.path.split(path)
    stem = os.path.splitext(name)[0]
    return _first_time_in(stem, _IN_NAME) or _first_time_in(f"{os.path.basename(folder)}/{stem}", _ACROSS_FOLDER)


class _Metadata(NamedTuple):
    """The ``start`` that a file states, and whether FFmpeg wrote it, which copies that into every piece it cuts."""

    start: datetime | None = None
    is_from_ffmpeg: bool = False


def _metadata_of(path: str) -> _Metadata:
    try:
        with open(path, "rb") as file:
            ends = file.read(_END_BYTES)
            file.seek(max(os.fstat(file.fileno()).st_size - _END_BYTES, 0))
            ends += file.read()
    except OSError:
        return _Metadata()
    text = ends.decode("latin-1")
    starts = [start for form in (_GUANO, _AUDIOMOTH_COMMENT) if (start := _first_time_in(text, form))]
    with_zone = [start for start in starts if start.tzinfo]
    return _Metadata(next(iter(with_zone or starts), None), bool(_FFMPEG_MARK.search(text)))


class Start(NamedTuple):
    """The ``time`` at which a recording began, if anything says.

    If its name gave that and no zone, ``in_metadata`` is the instant that the file itself states. The two differ where
    it is a later piece of a recording, or was renamed into another zone.
    """

    time: datetime | None = None
    in_metadata: datetime | None = None


def _with_zone_of(metadata: _Metadata, named: datetime) -> Start:
    """Give a name's time a zone, by what this file alone shows."""
    stated = metadata.start
    if named.tzinfo or stated is None or stated.tzinfo is None:
        return Start(named)
    lead = named.replace(microsecond=0) - stated.replace(microsecond=0, tzinfo=None)
    offset_if_renamed = (stated.utcoffset() or timedelta()) + lead
    may_be_renamed = not lead % _OFFSET_STEP and abs(offset_if_renamed) <= _MAX_OFFSET
    is_later_piece = metadata.is_from_ffmpeg and lead > timedelta()
    zone = timezone(offset_if_renamed) if may_be_renamed and not is_later_piece else stated.tzinfo
    return Start(named.replace(tzinfo=zone), stated)


def _by_hexadecimal_name(path: str) -> datetime | None:
    stem = os.path.splitext(os.path.basename(path))[0]
    is_hexadecimal = _HEXADECIMAL.fullmatch(stem) and not stem.isdecimal()
    return datetime.fromtimestamp(int(stem, 16), UTC) if is_hexadecimal else None


def start_of_recording(path: str, pattern: str | None = None) -> Start:
    """Tell when a recording began, by the user's ``pattern``, or else by its name, or else by its metadata.

    The name comes first, since a piece that was cut from a recording keeps the metadata of the whole.
    """
    metadata = _metadata_of(path)
    if pattern:
        named = _by_pattern(path, pattern)
        return _with_zone_of(metadata, named) if named else Start()
    named = time_in_name(path)
    if named is None:
        return Start(metadata.start or _by_hexadecimal_name(path))
    if metadata.start and metadata.start.replace(tzinfo=None) - named.replace(tzinfo=None) > _UNSET_CLOCK_LAG:
        return Start(metadata.start)
    return _with_zone_of(metadata, named)


def may_be_one_instant(first: datetime, second: datetime) -> bool:
    """Compare two times as instants, or if either lacks a zone, as their clocks read."""
    if first.tzinfo and second.tzinfo:
        return first == second
    return first.replace(tzinfo=None) == second.replace(tzinfo=None)


def _without_dates(folders: list[str], year: int | None) -> list[str]:
    """Leave out the folders that are dates. A bare number may name a site, so only the recording's own year counts."""
    kept, n_parts_left = [], 0  # a year's folder may hold one for each month, and that one for each day
    for folder in folders:
        if year and re.fullmatch(rf"{year}([-_.]?(0[1-9]|1[0-2]))?", folder):
            n_parts_left = 2 if folder == str(year) else 1
        elif n_parts_left and re.fullmatch(r"[0-3]?\d", folder):
            n_parts_left -= 1
        elif not _DATE_FOLDER.fullmatch(folder):
            kept.append(folder)
            n_parts_left = 0
    return kept


def site_of(name: str, path: str, start: datetime | None) -> str:
    """Name a recording's site: the folders in its id, or else the nearest in its path, leaving out dates."""
    year = start.year if start else None
    folders_above = path.removesuffix(name).split("/")[:-1]
    folders_of_id = os.path.dirname(name).strip("./").split("/")
    above = _without_dates(folders_above, year)
    # The id may start within a date, as 05/01/a.wav does in the folder 2024.
    of_id = _without_dates(folders_above + folders_of_id, year)[len(above) :]
    return "/".join(of_id) or "".join(above[-1:])
