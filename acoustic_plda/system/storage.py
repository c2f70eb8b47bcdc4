"""Store and load models. The names of the stored types, and those types' fields, are part of the file format."""

from pathlib import Path
from typing import IO

from acoustic_plda.data.steps import OutsideVectors
from acoustic_plda.errors import ApldaError
from acoustic_plda.features.frames import Concatenation, Conditioning
from acoustic_plda.features.front_end import FrontEnd
from acoustic_plda.features.mfcc import MelBands
from acoustic_plda.features.spectra import Spectra
from acoustic_plda.features.speech import Speech, SpeechCepstra
from acoustic_plda.features.speech_detection import VoicingDetector
from acoustic_plda.models.calibration import Anchor, Calibration, OpenSet
from acoustic_plda.models.embeddings.ivector import IvectorExtractor
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.models.novelty import Novelty
from acoustic_plda.models.plda.classifier import PldaClassifier
from acoustic_plda.models.projections import LengthNorm, Projection
from acoustic_plda.store import records
from acoustic_plda.store.atomic import replacing
from acoustic_plda.store.container import FORMAT, Container, damaged, read_container
from acoustic_plda.system.branches import Branch, Branches
from acoustic_plda.system.fusion import BackEnd, Fusion, Weights
from acoustic_plda.system.model import Enrolment, Model
from acoustic_plda.system.profile import Profile

# What the models of the presets for speech and vectors are made of.
_USUAL_TYPES: records.Types = {
    "model": Model,
    "outside_vectors": OutsideVectors,
    "mfcc": FrontEnd,
    "conditioning": Conditioning,
    "mel_bands": MelBands,
    "spectra": Spectra,
    "speech": Speech,
    "speech_cepstra": SpeechCepstra,
    "voicing_detector": VoicingDetector,
    "concatenation": Concatenation,
    "gmm": Gmm,
    "ivector": IvectorExtractor,
    "branches": Branches,
    "branch": Branch,
    "projection": Projection,
    "length_norm": LengthNorm,
    "plda": PldaClassifier,
    "fusion": Fusion,
    "back_end": BackEnd,
    "weights": Weights,
    "calibration": Calibration,
    "anchor": Anchor,
    "open_set": OpenSet,
    "enrolment": Enrolment,
    "profile": Profile,
    "novelty": Novelty,
}


class _TypesOnDemand(dict[str, type]):
    """Looks in the whole table only for a name that it lacks. Importing all the types would slow scoring one clip."""

    def __missing__(self, name: str) -> type:
        return stored_types()[name]


def stored_types() -> records.Types:
    """Every type that an artifact may hold, by the name that it has there."""
    from acoustic_plda.features.multi_scale import MultiScaleFeatures
    from acoustic_plda.features.networks.fbank import Fbank
    from acoustic_plda.features.networks.hub_network import HubNetwork
    from acoustic_plda.features.networks.log_odds import LogOddsNetwork
    from acoustic_plda.features.networks.onnx_network import OnnxNetwork
    from acoustic_plda.features.networks.segmenter import Segmenter
    from acoustic_plda.features.networks.tflite_network import TfliteNetwork
    from acoustic_plda.features.pooled import BandCepstra
    from acoustic_plda.models.embeddings.layer_axes import LayerAxes
    from acoustic_plda.models.plda.kaldi import LengthNormalisedPlda
    from acoustic_plda.models.pretrained_tagger import PretrainedTagger
    from acoustic_plda.system.catalogue.classifiers import CLASSIFIERS
    from acoustic_plda.system.catalogue.embeddings import EMBEDDINGS
    from acoustic_plda.system.catalogue.heads import HEADS
    from acoustic_plda.system.catalogue.projections import PROJECTIONS
    from acoustic_plda.system.frame_level import FrameClassifier, PerFrame

    types = {
        **_USUAL_TYPES,
        "onnx_network": OnnxNetwork,
        "hub_network": HubNetwork,
        "segmenter": Segmenter,
        "context": MultiScaleFeatures,
        "tflite_network": TfliteNetwork,
        "log_odds_network": LogOddsNetwork,
        "pretrained_tagger": PretrainedTagger,
        "fbank": Fbank,
        "layer_axes": LayerAxes,
        "band_cepstra": BandCepstra,
        "per_frame": PerFrame,
        "kaldi_plda": LengthNormalisedPlda,
        "frame_classifier": FrameClassifier,
    }
    types |= {name: embedding.step_type for name, embedding in EMBEDDINGS.items()}
    for projection in PROJECTIONS.values():
        types |= projection.stored_types
    for classifier in CLASSIFIERS.values():
        types |= classifier.stored_types
    for head in HEADS.values():
        types |= head.stored_types
    return types


def fingerprint(value: object) -> str:
    """Of a step, a chain or a model."""
    return records.fingerprint(value, stored_types())


def save_model(path: Path, model: Model) -> str:
    """Write a whole model, a UBM or an extractor, and return its fingerprint."""
    with replacing(path) as file:
        return write_model(file, model)


def write_model(file: IO[bytes], model: Model) -> str:
    stage_kind = "ubm" if isinstance(model.steps[-1], Gmm) else "extractor"
    kind = stage_kind if model.classifier is None else "model"
    return records.write_record(file, kind, model, stored_types())


def model_in(container: Container) -> Model:
    """The model that an artifact holds, or the chain that made its data."""
    if container.format < FORMAT:
        from acoustic_plda.system.migrations import upgraded

        container = upgraded(container)
    model = records.record_of(container, _TypesOnDemand(_USUAL_TYPES))
    if not isinstance(model, Model):
        raise damaged(container.path, "it holds no model")
    if _lacks_records(model):
        from acoustic_plda.system.migrations import completed

        return completed(model)
    return model


def _lacks_records(model: Model) -> bool:
    """Tell whether a model may be an early one, without the owners of its sketches or the anchor of its threshold."""
    lacks_owners = model.sketches is not None and not model.sketch_owners
    calibration = model.calibration
    return lacks_owners or bool(calibration and calibration.threshold is not None and not calibration.anchor)


def load_model(path: Path, *, whole: bool = True) -> tuple[Model, str]:
    """The model and its fingerprint. Unless a ``whole`` one is needed, a UBM or an extractor will do."""
    container = read_container(path)
    if container.kind not in (["model"] if whole else ["model", "ubm", "extractor"]):
        raise ApldaError(f"{path} is an artifact of kind {container.kind}; give a model from 'aplda train system'")
    return model_in(container), container.fingerprint
