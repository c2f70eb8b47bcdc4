"""TIMIT, with a row for each phone, labelled with the usual 48 classes.

The splits are the customary ones: all of TRAIN, the 24 speakers of the core test set, and 50 other TEST speakers
for development. The SA sentences, which everyone reads, and the glottal stop are left out.
"""

from pathlib import Path

from acoustic_plda.corpora.layouts.finding import find_folders, matching_audio
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError
from acoustic_plda.store.text import read_text

_RATE = 16000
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
    if not any(find_folders(part, r"dr\d", 0) for part in find_folders(folder, "train")):
        return None
    records = []
    for match, row in matching_audio(folder, r"(train|test)/dr\d/(\w{5})/s[ix]\d+"):
        audio, speaker = Path(row["path"]), match[2].lower()
        phones = audio.with_suffix(".PHN") if audio.with_suffix(".PHN").exists() else audio.with_suffix(".phn")
        split = "train" if match[1].lower() == "train" else _SPLITS.get(speaker, "other")
        for number, line in enumerate(read_text(phones).split("\n"), 1):
            cells = line.lower().split()
            if cells and (len(cells) != 3 or not (cells[0] + cells[1]).isdecimal()):
                raise ApldaError(
                    f"{phones}:{number}: {line[:40]!r} is not a start, an end and a phone; restore the file"
                )
            if cells and cells[2] != "q" and int(cells[0]) < int(cells[1]):
                times = {"start": int(cells[0]) / _RATE, "end": int(cells[1]) / _RATE}
                records.append(
                    row | times | {"label": _FOLDED.get(cells[2], cells[2]), "session": speaker, "split": split}
                )
    return Manifest.from_records(records)
