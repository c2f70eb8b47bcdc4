"""When a recording began, by the recorder's own clock."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime

from acoustic_plda.errors import UsageError

_YEARS = range(1880, 2200)  # any other is a placeholder or a serial number
_END_BYTES = 2**16  # metadata lies before or after the audio
_IN_METADATA = {
    rb"Timestamp: ?(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)": "%Y-%m-%d %H:%M:%S",  # GUANO
    rb"Recorded at (\d\d:\d\d:\d\d) (\d\d/\d\d/\d{4})": "%H:%M:%S %d/%m/%Y",  # AudioMoth's comment
}
_IN_NAME = re.compile(r"(?<!\d)(\d{4})-?(\d\d)-?(\d\d)[_$T -](\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)(?!\d)")
_HEXADECIMAL = re.compile(r"[5-7][0-9A-F]{7}")  # seconds since 1970, as early AudioMoths named their files


def _by_pattern(path: str, pattern: str) -> datetime | None:
    """The pattern may match anywhere in the path. Nearest to its end wins."""
    widths = {"Y": 4, "j": 3} | dict.fromkeys("ymdHMS", 2)
    codes = re.findall("%(.?)", pattern)
    if not set(codes) <= set(widths) or len(set(codes)) < len(codes) or not {"d", "j"} & set(codes):
        raise UsageError(
            f"the time pattern is {pattern!r}; give a date in %Y %y %m %d %j %H %M %S, as in %d.%m.%Y-%H%M"
        )
    expression = re.sub("%(.)", lambda code: rf"\d{{{widths[code[1]]}}}", re.escape(pattern))
    for text in reversed(re.findall(rf"(?<!\d){expression}(?!\d)", path)):
        with suppress(ValueError):
            return datetime.strptime(text, pattern)
    return None


def start_of_recording(path: str, pattern: str | None = None) -> datetime | None:
    """By the user's ``pattern``; or else from its metadata, or its name. Time zones are left as they are."""
    start = _by_pattern(path, pattern) if pattern else _by_metadata_or_name(path)
    return start if start and start.year in _YEARS else None


def _by_metadata_or_name(path: str) -> datetime | None:
    with suppress(OSError), open(path, "rb") as file:
        ends = file.read(_END_BYTES)
        file.seek(max(os.fstat(file.fileno()).st_size - _END_BYTES, 0))
        ends += file.read()
        for expression, form in _IN_METADATA.items():
            with suppress(ValueError):
                if found := re.search(expression, ends):
                    return datetime.strptime(b" ".join(found.groups()).decode(), form)
    stem = os.path.splitext(os.path.basename(path))[0]
    with suppress(ValueError):
        if named := _IN_NAME.search(stem):
            return datetime.strptime("".join(named.groups()), "%Y%m%d%H%M%S")
    is_hexadecimal = _HEXADECIMAL.fullmatch(stem) and not stem.isdecimal()
    return datetime.fromtimestamp(int(stem, 16), UTC).replace(tzinfo=None) if is_hexadecimal else None
