"""Single files from the Hugging Face hub: the pretrained ``voices`` and ``sounds``, and any that a user names."""

import hashlib
import logging
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from acoustic_plda.errors import ApldaError, first_sentence

log = logging.getLogger(__name__)

VOICES = "voices"
SOUNDS = "sounds"
_HUB_FILE = re.compile(r"(\w[\w.-]*/\w[\w.-]*)/((?:\w[\w.+-]*/)*\w[\w.+-]*\.onnx)")


class HubFile(NamedTuple):
    """One that is pinned has a ``revision``, its ``sha256``, and a ``description`` that names its licence."""

    repository: str
    name: str
    revision: str | None = None
    sha256: str = ""
    description: str = "its page there states its licence"

    def __str__(self) -> str:
        return f"{self.repository}/{self.name}"


VOICE_ENCODER = HubFile(
    "csukuangfj/speaker-embedding-models",
    "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
    "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
    "3D-Speaker's CAM++, 28 MB, under the Apache License 2.0",
)
VOICE_SEGMENTER = HubFile(
    "csukuangfj/sherpa-onnx-pyannote-segmentation-3-0",
    "model.onnx",
    "9403a6902bb58e3d5ae8c7e77c3422de279db2e0",
    "220ad67ca923bef2fa91f2390c786097bf305bceb5e261d4af67b38e938e1079",
    "pyannote's segmentation-3.0, 6 MB, under the MIT License",
)
SOUND_TAGGER = HubFile(
    "mispeech/ced-tiny",
    "model.onnx",
    "ace276d29dd0bb3f3517b0fa8cf300738c409019",
    "3890f227660be71886ff48633d11a731993e0206db8a486781412c28a0873435",
    "CED-tiny, 7 MB, under the Apache License 2.0",
)
SOUND_CLASSES = SOUND_TAGGER._replace(
    name="config.json",
    sha256="3a060c57c28b8138cf66bbab2c0dcab79f07c871b600f52a06f2652bf3cad2bd",
    description="the names of AudioSet's classes, under CC BY-SA 4.0",
)
SOUND_TAGGER_RATE = 16000  # which its file does not state


def why_not_fetched(error: BaseException) -> str:
    """Give the cause of a failed download with its remedy, as a clause that starts with "since"."""
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        return "since offline mode is on; unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE"
    # The hub wraps a refusal or a lost connection in an error that says only that it has no copy.
    cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
    return f"since the request failed ({first_sentence(cause)}); check the name and the network"


def _not_fetched(file: HubFile, error: Exception) -> ApldaError:
    cause = f"{file} is not here, and could not be fetched from the Hugging Face hub, {why_not_fetched(error)}"
    if not file.sha256 or file.repository == SOUND_TAGGER.repository:
        return ApldaError(f"{cause}, or set HF_HOME to the cache that has it")
    return ApldaError(
        f"{cause}, or get {VOICE_ENCODER} and {VOICE_SEGMENTER} from huggingface.co on another machine, and run: "
        f"aplda import --encoder {VOICE_ENCODER.name} --segmenter {VOICE_SEGMENTER.name} -o voices.model"
    )


def fetched(file: HubFile) -> Path:
    """The cached copy, which is fetched only if there is none."""
    import huggingface_hub as hub

    path = None
    with suppress(OSError, ValueError):
        path = hub.hf_hub_download(file.repository, file.name, revision=file.revision, local_files_only=True)
    if path is None:
        log.info("fetching %s from the Hugging Face hub (%s); later runs need no network", file, file.description)
        if not sys.stderr.isatty():  # or cron would mail them
            hub.utils.disable_progress_bars()
        try:
            path = hub.hf_hub_download(file.repository, file.name, revision=file.revision)
        except Exception as error:  # the hub's errors, and those of its HTTP client, share no narrower base
            raise _not_fetched(file, error) from None
    with open(path, "rb") as content:
        if file.sha256 and hashlib.file_digest(content, "sha256").hexdigest() != file.sha256:
            raise ApldaError(
                f"{os.path.realpath(path)} is not the {file} that aplda was made for; delete it, and retry"
            )
    return Path(path)


def local_path(source: str, voices: HubFile) -> Path:
    """Of a file or a folder; of ``OWNER/REPOSITORY/FILE.onnx``, once it is fetched; or of that part of ``voices``."""
    path, on_hub = Path(os.path.expanduser(source)), _HUB_FILE.fullmatch(source)
    if source == VOICES and not (path / "config.json").exists():
        return fetched(voices)
    is_mistyped_path = os.path.exists(source.partition("/")[0])
    return fetched(HubFile(*on_hub.groups())) if on_hub and not is_mistyped_path else path
