"""Every setting, by stage. The defaults are the paper's, and so never change.

The names of embeddings, projections, classifiers and criteria are plain text here. Training checks them against the
catalogue.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from acoustic_plda.arrays import Array
from acoustic_plda.errors import match_word
from acoustic_plda.features.mfcc import mel_bank

MAX_SIZE = 100_000


def one_of(*choices: str) -> BeforeValidator:
    """Accept these words in any letter case."""
    return BeforeValidator(lambda value: match_word(str(value), choices))


def _listed(value: Any) -> Any:
    """Lets a list be typed as ``a,b`` or ``none``."""
    if isinstance(value, str):
        return [] if value.lower() == "none" else [part.strip() for part in value.split(",")]
    return [] if value is None else value


def _layer_numbers(value: Any) -> Any:
    return [] if str(value).lower() == "auto" else _listed(str(value) if isinstance(value, int) else value)


LISTED = BeforeValidator(_listed)
Size = Annotated[int, Field(ge=1, le=MAX_SIZE)]
Rank = Annotated[int, Field(ge=0, le=MAX_SIZE)]
Iterations = Annotated[int, Field(ge=1, le=1000)]
Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[int, Field(ge=1000, le=192_000)]
Auto = Annotated[Literal["auto"], one_of("auto")]
Start = Annotated[str, one_of("paper", "data")]


def key(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def section(kind: type[Section]) -> Any:
    return Field(default_factory=kind.model_construct)


class MfccSettings(Section):
    sample_rate: Rate = key(16000, "Audio is resampled to this rate, in Hz.")
    adapt_rate: bool = key(False, "Lower the sample rate to that of most training files, if theirs is lower.")
    adapt_band: bool = key(
        False,
        "Take the training files' whole band, if their classes lie or differ above it. Otherwise that is a warning.",
    )
    window_ms: float = key(40.0, "Length of the Hamming window.", ge=4, le=500)
    shift_ms: float = key(20.0, "Time from one frame to the next.", ge=1, le=500)
    coefficients: int = key(20, "Cepstral coefficients, with c0.", ge=1, le=512)
    mel_bands: int = key(40, "Triangular mel filters.", ge=1, le=512)
    low_hz: float = key(0.0, "Lower edge of the mel bank.", ge=0)
    high_hz: float | None = key(None, "Upper edge of the mel bank; null is half the sample rate.", gt=0)
    preemphasis: Share = key(0.97, "Share of the previous sample that is subtracted.")
    remove_offset: bool = key(False, "Subtract each frame's mean, which a DC offset would otherwise dominate.")
    measure_quality: bool = key(
        False, "Measure each input's usable seconds, bandwidth, noise and clipping, for the warnings and calibration."
    )
    channels: Annotated[str, one_of("mix", "first", "right", "each", "binaural")] = key(
        "mix",
        "`mix` averages the channels; `first` takes the first and `right` the second; `each` makes an input of "
        "each; `binaural` keeps the sum and the difference of two channels if every training file has two that "
        "differ, and otherwise mixes.",
    )
    raw_rate: Rate | None = key(None, "Read files with no header as mono 16-bit little-endian PCM at this rate.")
    centred_frames: int = key(
        0,
        "If not 0, a segment's vector is this many frames around its middle and its log duration, with no embedding.",
        ge=0,
        le=256,
    )

    def bank(self, sample_rate: int) -> Array:
        """The mel bank at a rate that may be lower than the one asked for."""
        high_hz = self.high_hz or sample_rate / 2
        if high_hz > sample_rate / 2:  # the rate has been lowered, and the edge keeps its place under Nyquist's
            high_hz *= sample_rate / self.sample_rate
        window = self.samples(self.window_ms, sample_rate)
        return mel_bank(
            sample_rate=sample_rate, window=window, bands=self.mel_bands, low_hz=self.low_hz, high_hz=high_hz
        )

    @staticmethod
    def samples(milliseconds: float, sample_rate: int) -> int:
        return round(milliseconds * sample_rate / 1000)

    @model_validator(mode="after")
    def _check(self) -> Self:
        nyquist = self.sample_rate / 2
        if not self.low_hz < (self.high_hz or nyquist) <= nyquist:
            raise ValueError(
                f"the mel bands span {self.low_hz:g} to {self.high_hz or nyquist:g} Hz; keep low_hz below high_hz, "
                f"and high_hz within the Nyquist frequency, {nyquist:g} Hz"
            )
        if self.coefficients > self.mel_bands:
            raise ValueError(f"{self.coefficients} coefficients exceed the {self.mel_bands} mel_bands; use fewer")
        if self.shift_ms > self.window_ms:
            raise ValueError(f"shift_ms {self.shift_ms:g} exceeds window_ms {self.window_ms:g}; shorten the shift")
        if empty := int((self.bank(self.sample_rate).sum(axis=1) == 0).sum()):
            raise ValueError(f"{empty} of the {self.mel_bands} mel_bands are empty; use fewer, or a longer window")
        return self


class PieceSettings(Section):
    seconds: Annotated[float, Field(ge=0.1, le=120)] | Auto | None = key(
        None,
        "Train on pieces of this length. `auto` cuts recordings that are long or few; null does so only if each class "
        "has one. Annotated recordings are always cut.",
    )


class AugmentSettings(Section):
    copies: int = key(0, "Corrupted copies of each labelled recording, which only training uses.", ge=0, le=20)
    max_inputs: int | None = key(None, "Of more recordings, training copies a random sample of about so many.", ge=1)
    equaliser_db: float = key(4.0, "Deviation of the random equaliser's gains.", ge=0, le=20)
    min_snr_db: float = key(15.0, "The loudest noise, as a signal-to-noise ratio.", ge=-20, le=100)
    max_snr_db: float = key(45.0, "The quietest.", ge=-20, le=100)
    spectra: bool = key(False, "Corrupt the mel spectra in place of the waveform, which is many times faster.")
    telephone_copies: int = key(
        0, "With `spectra`: how many of the copies, short of all, also pass through a telephone line.", ge=0, le=20
    )
    min_seconds: float | None = key(None, "With `spectra`: cut every second copy to a random length above this.", gt=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min_snr_db > self.max_snr_db:
            raise ValueError(f"min_snr_db {self.min_snr_db:g} is above max_snr_db {self.max_snr_db:g}; swap them")
        return self


class FrameSettings(Section):
    coefficients: Size | None = key(None, "Use only this many MFCCs. No `frames` key acts on pooled statistics.")
    deltas: int = key(0, "Orders of time derivatives to append.", ge=0, le=2)
    silence_db: float | None = key(None, "Drop frames this far below a recording's loud ones; null keeps all.", gt=0)
    mean_norm: Annotated[str, one_of("none", "c0", "all")] = key(
        "none", "Subtract each recording's mean from `none` of the coefficients, from `c0`, or from `all`."
    )
    concatenate: int = key(1, "Join this many neighbouring frames (L), moving on by half as many.", ge=1, le=256)


class SpeechSettings(Section):
    detect: bool = key(False, "Keep only the frames of speech, and remove their level. The keys below need this.")
    noise_subtraction: float = key(1.5, "Times each band's noise is subtracted from its power.", ge=0, le=10)
    compression: Share = key(0.12, "The power is raised to this exponent; 0 takes its log.")
    equalisation: Share = key(0.5, "Share of a recording's average spectrum that is removed, and of its microphone's.")
    telephone_band: bool = key(False, "Use only what a telephone line carries. Training on such audio implies it.")


class MixtureSettings(Section):
    mixtures: Size | Auto = key(16, "Gaussians; `auto` follows the number of frames.")
    iterations: Iterations = key(10, "EM iterations after the last split.")
    frames_per_mixture: int = key(8000, "EM sees evenly spaced frames, at least this many for each Gaussian.", ge=1)


class IvectorSettings(Section):
    rank: Size | Auto | None = key(None, "Dimensions; null is mixtures x frame size, and `auto` follows the data.")
    solver: Annotated[str, one_of("exact", "fast", "pca")] = key(
        "exact",
        "`exact` inverts a matrix for each recording; `fast` extracts the same vectors, and trains roughly; "
        "`pca` stands in for i-vectors with the principal components of supervectors, and is the fastest.",
    )
    iterations: Iterations | Auto = key(
        5, "EM iterations, or power iterations under `pca`; `auto` is 5, or 2 from 1,500 recordings on."
    )
    minimum_divergence: bool = key(False, "Rescale after each EM iteration, so that the i-vectors stay white.")


class EncoderSettings(Section):
    source: str | None = key(
        None, "What `--encoder` sets: an .onnx file, a folder or a hub name. It adds `encoder` to the embeddings."
    )
    layers: Annotated[tuple[Rank, ...], BeforeValidator(_layer_numbers)] = key(
        (), "Of Whisper or wav2vec 2.0, the layers to pool, from 0; if none are named, held-out data chooses."
    )
    max_pause: float | None = key(1.0, "Cut out pauses longer than this, in seconds; null keeps all.", ge=0.2)
    piece_seconds: float = key(20.0, "Longer audio is encoded in even pieces, and averaged.", ge=0.5, le=120)
    cache: bool = key(True, "Keep what training encodes in the user's cache folder, for later runs.")
    sample_rate: Rate | None = key(None, "In Hz. This key and those below replace what an ONNX file implies.")
    scale: float | None = key(None, "The value of a sample at full scale: usually 1 or 32768.", gt=0, le=2**31)
    output: str | None = key(None, "The name of the output that is the embedding.")
    mel_bands: int | None = key(None, "Of the filter banks, if the input's shape leaves that open.", ge=3, le=256)
    window: Annotated[str, one_of("povey", "hamming")] | None = key(None, "Of the filter banks: `povey` or `hamming`.")
    high_hz: float | None = key(None, "Their upper edge; 0 or less counts down from half the sample rate.")
    snip_edges: bool | None = key(None, "As Kaldi's option: keep only the frames that lie wholly within the audio.")
    mean_norm: bool | None = key(None, "Subtract each band's mean over time.")


class EventSettings(Section):
    tag: bool = key(False, "Learn annotated sounds step by step, in place of an embedding and its classifier.")
    mixtures: int = key(
        8, "Changed copies of the audio, with other events laid over them; more for little audio.", ge=0, le=24
    )
    hidden: int = key(192, "Units of each perceptron's hidden layer.", ge=1, le=1024)
    epochs: int = key(5, "Passes over the steps, within 200 to 4,000 updates.", ge=1, le=100)


class LdaSettings(Section):
    dim: Size | None = key(None, "Dimensions kept; null is classes - 1, and at least `lda.min_dim`.")
    min_dim: Size = key(10, "With fewer, length normalisation would leave little but a sign.")
    shrinkage: Share | Auto = key(0.05, "As `plda.shrinkage`.")


class PldaSettings(Section):
    rank: Rank | None = key(None, "Columns of F (H); null is the input's dimension.")
    within_rank: Rank | None = key(None, "Columns of G; null is the same as F.")
    iterations: int = key(3, "EM iterations.", ge=0, le=1000)
    init: Start = key("paper", "`paper` starts from ones on the diagonals; `data` from the data's covariances.")
    shrinkage: Share | Auto = key(
        0.0,
        "Share of the within-class covariance replaced by a multiple of the identity; "
        "`auto` is chosen on held-out training data.",
    )
    smoothing: Share | Auto = key(
        0.0,
        "The same for the between-class covariance, which makes room for new classes; "
        "`auto` is chosen on classes that are held out. "
        "If both are 1 and `centring` is 0, PLDA ranks as the cosine does.",
    )
    centring: Share = key(
        1.0,
        "Share of the training mean that `length_norm` and the classifiers plda and cosine subtract. The plain cosine "
        "has 0, and `smoothing: auto` may lower it.",
    )
    cmax: Size = key(10, "Pairs that vote under CmaxCond and CmaxJoint (C).")
    keep_vectors: bool = key(True, "Store the enrolled vectors, which the Arith and Cmax criteria need.")


class LatentSettings(Section):
    frames: bool = key(False, "Replace the frames by their PLDA latents. For vectors, put `latent` in `projections`.")
    ratio: float = key(1.0, "Latent dimensions for each input dimension (H / D).", gt=0, le=100)
    iterations: Iterations = key(1, "EM iterations.")
    init: Start = key("paper", "As `plda.init`.")
    standardise: bool = key(
        False, "First give each input dimension unit variance, since the paper's start ignores scale."
    )


class SupervectorSettings(Section):
    relevance: float = key(16.0, "Frames that the UBM's own mean counts as.", gt=0)


class PooledSettings(Section):
    percentile_spectra: bool = key(False, "Add the spectra of each band's 10th and 90th percentile over time.")
    peak_spectra: bool = key(False, "Add two spectra of the briefest peaks, as `train normal` does.")


class PcaSettings(Section):
    dim: Size = key(100, "Dimensions kept.")


class NapSettings(Section):
    dim: Size = key(10, "Within-class directions removed.")


class WccnSettings(Section):
    shrinkage: Share | Auto = key(0.05, "As `plda.shrinkage`.")


class SvmSettings(Section):
    kernel: Annotated[str, one_of("linear", "rbf")] = key("linear", "`linear` or `rbf`.")
    c: float = key(1.0, "The cost of a margin error.", gt=0)
    gamma: float | None = key(None, "Of the RBF kernel; null is 1 / (dimensions x variance).", gt=0)


class LocalPldaSettings(Section):
    n_regions: int = key(2, "Regions (C), each with a PLDA under the `plda` keys.", ge=1, le=1000)
    subspace_dim: Rank = key(0, "Dimensions of each region's own PCA (S); 0 is no projection.")
    cluster_by: Annotated[str, one_of("vector", "class")] = key("vector", "Cluster each `vector`, or `class` means.")
    pooling: Share | Auto = key(
        "auto", "Share of the score that comes from one PLDA of all the data; `auto` is chosen on held-out vectors."
    )


class MixturePldaSettings(Section):
    n_components: int = key(2, "Components, trained under the `plda` keys.", ge=1, le=1000)
    pooling: Share | Auto = key("auto", "As `local_plda.pooling`.")


class ValidationSettings(Section):
    estimate: bool = key(False, "End training with an estimate of accuracy, from held-out sessions or folds.")
    calibrate: bool = key(False, "Calibrate `probability` on the held-out scores, and fill `warning`.")
    rescale: bool = key(
        False,
        "For outside vectors whose columns differ in scale: try `diagonal_wccn` before the projections, and keep it "
        "if the held-out scores favour it.",
    )
    folds: int = key(3, "Parts of the training data that are held out in turn.", ge=2, le=20)


class Config(Section):
    seed: int = key(0, "Seeds every random choice.", ge=0, lt=2**32)
    task: Annotated[str, one_of("speakers", "sounds", "auto")] = key(
        "auto",
        "Whether `detect` follows the turns of `speakers`, or windows of `sounds`. `auto` listens to the training "
        "audio under `mfcc.measure_quality`, and otherwise goes by `speech.detect`.",
    )
    embedding: Annotated[tuple[str, ...], LISTED] = key(
        ("ivector",),
        "How a recording becomes a vector: `ivector`, `supervector`, `pooled`, `spectra` or `encoder`. Several are "
        "fused, each with its own back end. With `none`, frames are classified.",
        max_length=4,
    )
    companions: Annotated[tuple[Annotated[str, one_of("telephone", "device")], ...], LISTED] = key(
        (),
        "Branches to fuse with the speech's i-vectors: those of the `telephone` band, for narrow-band inputs; and the "
        "long-term spectra, for classes that keep to one `device`. They need the classifier plda, and `speech.detect` "
        "unless the embedding is `pooled`.",
        max_length=2,
    )
    projections: Annotated[tuple[str, ...], LISTED] = key(
        (),
        "Steps on vectors, in order: standardise, pca, lda, wccn, diagonal_wccn, fisher, nap, length_norm, latent.",
        max_length=20,
    )
    classifier: str = key(
        "plda",
        "The model that decides: plda, local-plda, mixture-plda, dense-plda, cosine, svm, gmm. A gmm always works on "
        "frames.",
    )
    head: str = key(
        "auto",
        "A head that sets its own thresholds, in place of the classifier: `independent`, `one-class` or `events`. "
        "`auto` goes by the command, `--multi-label` and `events.tag`.",
    )
    criterion: str | None = key(None, "The criterion that `score` uses unless told; null is the model's first.")
    pieces: PieceSettings = section(PieceSettings)
    mfcc: MfccSettings = section(MfccSettings)
    augment: AugmentSettings = section(AugmentSettings)
    frames: FrameSettings = section(FrameSettings)
    speech: SpeechSettings = section(SpeechSettings)
    latent: LatentSettings = section(LatentSettings)
    ubm: MixtureSettings = section(MixtureSettings)
    ivector: IvectorSettings = section(IvectorSettings)
    pooled: PooledSettings = section(PooledSettings)
    supervector: SupervectorSettings = section(SupervectorSettings)
    encoder: EncoderSettings = section(EncoderSettings)
    events: EventSettings = section(EventSettings)
    pca: PcaSettings = section(PcaSettings)
    wccn: WccnSettings = section(WccnSettings)
    nap: NapSettings = section(NapSettings)
    lda: LdaSettings = section(LdaSettings)
    plda: PldaSettings = section(PldaSettings)
    local_plda: LocalPldaSettings = section(LocalPldaSettings)
    mixture_plda: MixturePldaSettings = section(MixturePldaSettings)
    gmm: MixtureSettings = section(MixtureSettings)
    svm: SvmSettings = section(SvmSettings)
    validation: ValidationSettings = section(ValidationSettings)
