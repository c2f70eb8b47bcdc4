"""TIMIT, with a row for each phone, labelled with the usual 48 classes.

The splits are the customary ones: all of TRAIN, the 24 speakers of the core test set, and the 50 other TEST
speakers that Kaldi takes for development. The SA sentences, which everyone reads, and the glottal stop are left out.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from acoustic_plda.corpora.annotations.phones import read_phones
from acoustic_plda.corpora.layouts.finding import Recording, find_folders, find_recordings, is_named
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError

_READ_BY_ALL = ("sa1", "sa2")
_SPEAKERS_PER_TEST_SPEAKER = 3  # so that the sample's 16 leave enough test speakers for an interval
_LOOSE_FILE = r"(?P<speaker>[^/]+)/(?P<sentence>[^/]+)"
_GLOTTAL_STOP = "q"
# A converted file may have a tag after the sentence's name, as in SX3_riff.wav.
_FILE = r"(?P<part>train|test)/dr\d/(?P<speaker>\w{5})/(?P<sentence>s[ix]\d+)(?:[._-][^/]*)?"
_CORE_TEST = (
    "fdhc0 felc0 fjlm0 fmgd0 fmld0 fnlp0 fpas0 fpkt0 mbpm0 mcmj0 mdab0 mgrt0 mjdh0 mjln0 mjmp0 mklt0 mlll0 mlnt0 "
    "mnjm0 mpam0 mtas1 mtls0 mwbt0 mwew0"
)
_DEVELOPMENT = (
    "fadg0 faks0 fcal1 fcmh0 fdac1 fdms0 fdrw0 fedw0 fgjd0 fjem0 fjmg0 fjsj0 fkms0 fmah0 fmml0 fnmr0 frew0 fsem0 "
    "majc0 mbdg0 mbns0 mbwm0 mcsh0 mdlf0 mdls0 mdvc0 mers0 mgjf0 mglb0 mgwt0 mjar0 mjfc0 mjsw0 mmdb1 mmdm2 mmjr0 "
    "mmwh0 mpdf0 mrcs0 mreb0 mrjm4 mrjr0 mroa0 mrtk0 mrws1 mtaa0 mtdt0 mteb0 mthc0 mwjg0"
)
_SPLITS = dict.fromkeys(_CORE_TEST.split(), "test") | dict.fromkeys(_DEVELOPMENT.split(), "dev")
_FOLDED = {
    **{"ax-h": "ax", "axr": "er", "em": "m", "eng": "ng", "hv": "hh", "nx": "n", "ux": "uw"},
    **dict.fromkeys(("bcl", "dcl", "gcl"), "vcl"),
    **dict.fromkeys(("kcl", "pcl", "tcl"), "cl"),
    **dict.fromkeys(("h#", "pau"), "sil"),
}


def read(folder: Path) -> Manifest | None:
    is_one_part = is_named(folder, "train|test") and _has_dialects(folder)
    if not is_one_part and not any(map(_has_dialects, find_folders(folder, "train") + find_folders(folder, "test"))):
        return None
    # A download may hold the whole tree twice, so a sentence is known by its speaker and not by its path.
    copies: dict[str, list[Recording]] = defaultdict(list)
    for recording in find_recordings(folder, _FILE):
        copies["/".join(recording.match.group("part", "speaker", "sentence")).lower()].append(recording)
    if is_one_part and not any(_transcription(files[0]) for files in copies.values()):
        return None  # without phones, these are folders of dialects like any others
    records: list[dict[str, str | float]] = []
    for files in copies.values():
        recording, transcription = _transcribed_copy(files)
        speaker = recording.match["speaker"].lower()
        split = "train" if recording.match["part"].lower() == "train" else _SPLITS.get(speaker, "other")
        records += _phone_rows(recording, transcription, speaker, split)
    return Manifest.from_records(records)


def _has_dialects(part: Path) -> bool:
    return bool(find_folders(part, r"dr\d", depth=0))


def _transcription(recording: Recording) -> Path | None:
    """The .PHN file beside a recording, in either letter case."""
    sentence = recording.match["sentence"]
    names = [stem + suffix for stem in (sentence, sentence.upper(), sentence.lower()) for suffix in (".PHN", ".phn")]
    return next((path for name in names if (path := Path(recording.path).with_name(name)).is_file()), None)


def _transcribed_copy(files: list[Recording]) -> tuple[Recording, Path]:
    """Of the files of one sentence, the most plainly named that has a transcription, and that transcription."""
    for recording in sorted(files, key=lambda file: len(Path(file.path).name)):
        if transcription := _transcription(recording):
            return recording, transcription
    raise ApldaError(
        f"{files[0].path} is named as in TIMIT, but has no {files[0].match['sentence']}.PHN beside it to give its "
        "phones; restore that file, or give a list of the recordings with a path and a label column"
    )


def _phone_rows(
    recording: Recording, transcription: Path, speaker: str, split: str
) -> Iterator[dict[str, str | float]]:
    for phone in read_phones(transcription).items:
        if phone.label != _GLOTTAL_STOP:
            label = _FOLDED.get(phone.label, phone.label)
            yield recording.row(start=phone.start, end=phone.end, label=label, session=speaker, split=split)


def read_anywhere(folder: Path) -> Manifest | None:
    """Read the phones of recordings whose folders name their speakers, but not TRAIN or TEST, as in the free sample.

    A transcription has its recording's stem, and lies in a folder of the same name. Every third speaker tests.
    """
    transcriptions = {
        (path.parent.name.lower(), path.stem.lower()): path for path in folder.resolve().rglob("*.[pP][hH][nN]")
    }
    transcribed = {}
    for recording in find_recordings(folder, _LOOSE_FILE) if transcriptions else ():
        speaker, sentence = recording.match["speaker"].lower(), recording.match["sentence"].lower()
        if sentence not in _READ_BY_ALL and (speaker, sentence) in transcriptions:
            transcribed[speaker, sentence] = recording
    speakers = sorted({speaker for speaker, _ in transcribed})
    test_speakers = set(speakers[::-_SPEAKERS_PER_TEST_SPEAKER])
    records: list[dict[str, str | float]] = []
    for (speaker, sentence), recording in transcribed.items():
        split = "test" if speaker in test_speakers else "train"
        records += _phone_rows(recording, transcriptions[speaker, sentence], speaker, split)
    return Manifest.from_records(records) if records else None
