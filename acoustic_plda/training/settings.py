"""Build a config that the catalogue can carry out, and say what it implies."""

from collections.abc import Collection

from acoustic_plda.config.loading import Settings, validate_settings
from acoustic_plda.config.schema import Config, FrameSettings
from acoustic_plda.errors import UsageError, match_word
from acoustic_plda.features.speech import TELEPHONE_HZ
from acoustic_plda.models.classifier import ScoreKind
from acoustic_plda.system.catalogue.classifiers import CLASSIFIERS, known_criteria
from acoustic_plda.system.catalogue.embeddings import EMBEDDINGS, Source
from acoustic_plda.system.catalogue.heads import HEADS
from acoustic_plda.system.catalogue.projections import PROJECTIONS
from acoustic_plda.system.frame_level import FRAME_CRITERIA


def build_config(settings: Settings, source: str = "config") -> Config:
    """Check the settings, one by one and against each other. ``source`` names them in a message."""
    config = validate_settings(settings, source)

    def matched(key: str, typed: str, choices: Collection[str]) -> str:
        try:
            return match_word(typed, choices)
        except ValueError as error:
            raise UsageError(f"{source}: {key} is {typed[:40]!r}: {error}") from None

    names = {
        "embedding": tuple(dict.fromkeys(matched("embedding", name, EMBEDDINGS) for name in config.embedding)),
        "projections": tuple(matched("projections", name, PROJECTIONS) for name in config.projections),
        "classifier": matched("classifier", config.classifier, CLASSIFIERS),
        "head": matched("head", config.head, ["auto", *HEADS]),
        "criterion": None if config.criterion is None else matched("criterion", config.criterion, known_criteria()),
    }
    config = config.model_copy(update=names)
    if config.encoder.source and "encoder" not in config.embedding:
        config = config.model_copy(update={"embedding": (*config.embedding, "encoder")})
    if conflict := _conflict(config):
        raise UsageError(f"{source}: {conflict}")
    return config


def _conflict(config: Config) -> str | None:
    """Say what is wrong between the settings of different sections, with a remedy, or give None."""
    frames_wanted = on_frames(config) or config.latent.frames or config.frames != FrameSettings()
    if config.mfcc.centred_frames and frames_wanted:
        return "mfcc.centred_frames gives vectors, and other settings ask for frames; drop one or the other"
    if embeds_from(Source.SAMPLES, config) and (on_frames(config) or config.mfcc.centred_frames):
        return "an encoder gives one vector for each input, and other settings ask for frames; drop one or the other"
    if (config.frames.coefficients or 0) > config.mfcc.coefficients:
        return f"frames.coefficients exceeds the {config.mfcc.coefficients} of mfcc.coefficients; lower it"
    if len(config.embedding) > 1 and not on_frames(config) and config.frames.concatenate > 1:
        return "frames.concatenate does not go with several embeddings; name one"
    if config.criterion is None:
        return None
    criteria = FRAME_CRITERIA if on_frames(config) else CLASSIFIERS[config.classifier].criteria
    by_name = {criterion.name: criterion for criterion in criteria}
    if config.criterion not in by_name:
        return f"criterion {config.criterion} does not suit this classifier; choose from {', '.join(by_name)}"
    if by_name[config.criterion].needs_vectors and not config.plda.keep_vectors:
        return f"criterion {config.criterion} needs plda.keep_vectors; set that to true"
    return None


def on_frames(config: Config) -> bool:
    """Tell whether the classifier takes frames, and no embedding."""
    return CLASSIFIERS[config.classifier].frames_only or not config.embedding


def embeds_from(source: Source, config: Config) -> bool:
    """Tell whether one of the config's embeddings takes this source."""
    return any(EMBEDDINGS[name].source is source for name in config.embedding)


def has_companions(config: Config) -> bool:
    """Tell whether the config names companion branches, and its other settings leave room for them."""
    has_plain_frames = config.speech.detect and config.frames.concatenate == 1 and not config.latent.frames
    gives_ratios = config.criterion is None or known_criteria()[config.criterion].kind is ScoreKind.RATIO
    suits_speech = "ivector" in config.embedding and has_plain_frames
    hears_a_line = config.mfcc.low_hz < TELEPHONE_HZ[1] / 2
    suits_sounds = describes_sounds(config) and hears_a_line and not config.latent.frames
    takes_them = gives_ratios and CLASSIFIERS[config.classifier].takes_companions
    return bool(config.companions) and takes_them and (suits_speech or suits_sounds)


def describes_sounds(config: Config) -> bool:
    """Tell whether the config pools all of the sound, and has no i-vectors of the speech in it."""
    return "pooled" in config.embedding and "ivector" not in config.embedding and not config.speech.detect


def _auto_shrinkage_sections(config: Config) -> set[str]:
    """Name the sections that are in use, and whose shrinkage is ``auto``."""
    sections = {name for name in config.projections if PROJECTIONS[name].has_shrinkage}
    if CLASSIFIERS[config.classifier].is_plda:
        sections.add("plda")
    return {name for name in sections if getattr(config, name).shrinkage == "auto"}


def has_auto_shrinkage(config: Config) -> bool:
    return bool(_auto_shrinkage_sections(config))


def with_shrinkage(config: Config, shrinkage: float) -> Config:
    """Copy the config with this value for every shrinkage that is ``auto``."""
    sections = _auto_shrinkage_sections(config)
    return config.model_copy(
        update={name: getattr(config, name).model_copy(update={"shrinkage": shrinkage}) for name in sections}
    )


def has_auto_smoothing(config: Config) -> bool:
    return config.plda.smoothing == "auto" and CLASSIFIERS[config.classifier].is_plda


def with_smoothing(config: Config, smoothing: float) -> Config:
    """Copy the config with this smoothing, if its own is ``auto``."""
    if not has_auto_smoothing(config):
        return config
    return config.model_copy(update={"plda": config.plda.model_copy(update={"smoothing": smoothing})})


def holds_out(config: Config) -> bool:
    """Tell whether training needs scores on held-out data."""
    wanted = config.validation
    is_fused = len(config.embedding) > 1 or has_companions(config)
    has_auto = has_auto_shrinkage(config) or has_auto_smoothing(config)
    return wanted.estimate or wanted.calibrate or wanted.rescale or has_auto or is_fused
