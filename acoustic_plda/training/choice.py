"""Choose a command's config, from what the user asked for and what its input has already passed."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from acoustic_plda.config.loading import Settings, flatten, overlaid, parse_assignments, read_settings, settings_of
from acoustic_plda.config.schema import Config
from acoustic_plda.data.steps import Chain, Json
from acoustic_plda.errors import UsageError, some
from acoustic_plda.features.front_end import FrontEnd
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.store.yaml_files import read_yaml
from acoustic_plda.system.catalogue.embeddings import EMBEDDINGS
from acoustic_plda.training.settings import build_config

log = logging.getLogger(__name__)

ENCODER_PRESET = "encoder"
STAGE_PRESET = "paper"  # for a command that runs one stage, where nothing else gives a config


def _finished_sections(steps: Chain, *, from_audio: bool) -> set[str]:
    """Name the sections of the config that made these steps, and so can no longer change."""
    section_of: dict[type, str] = {FrontEnd: "mfcc", Gmm: "ubm"} | {
        kind.step_type: name for name, kind in EMBEDDINGS.items()
    }
    sections = {section_of[type(step)] for step in steps if type(step) in section_of}
    if len(steps) > 1:  # the steps of these come second, if there are any
        sections |= {"frames", "speech"}
    if "mfcc" in sections and not from_audio:
        sections.add("augment")
    return sections


@dataclass(frozen=True)
class Choice:
    """What the user asked for: the ``name`` given to -c, the ``assignments`` of --set, --seed, and the networks."""

    name: str | None = None
    assignments: Sequence[str] = ()
    seed: int | None = None
    encoder: str | None = None
    settings: Settings = field(default_factory=dict)  # from Python, in the place of assignments
    segmenter: str | None = None
    is_multi_label: bool = False

    def _overrides(self) -> Settings:
        overrides = flatten(parse_assignments(self.assignments), "--set") | self.settings
        return overrides if self.encoder is None else overrides | {"encoder.source": self.encoder}

    def named_settings(self) -> Settings:
        """Give the settings that the user has set, on the command line or in a file of their own."""
        overrides = self._overrides()
        if not self.name or not Path(self.name).is_file():
            return overrides
        tree = {key: value for key, value in read_yaml(Path(self.name)).items() if key.lower() != "extends"}
        return flatten(tree, self.name) | overrides

    def _base_settings(self, inherited: Settings, default: str) -> Settings:
        """Give the settings that --set then changes: those of a preset, of a file, or of the input."""
        if self.encoder is not None and self.name in (None, "vectors"):  # which has no embedding of its own
            return read_settings(ENCODER_PRESET)
        if self.name:
            return read_settings(self.name)
        if inherited:
            return inherited
        log.info("no -c given: using the preset %s", default)
        return read_settings(default)

    def resolve(
        self,
        *,
        default: str,
        earlier: Json | None = None,
        steps: Chain = (),
        from_audio: bool = False,
        forced: Settings | None = None,
    ) -> Config:
        """Build the config from the user's choices, keeping what the ``earlier`` config has fixed in the ``steps``.

        Without -c, the earlier config holds for the rest too, and the preset ``default`` serves if there is none.
        ``forced`` are settings that the command itself implies. ``from_audio`` says that the steps are yet to be
        applied, so that the augmentation can still change.
        """
        forced = forced or {}
        inherited = flatten(earlier or {}, "the input's config")
        if inherited:  # with the keys that were added after its release
            inherited = settings_of(build_config(inherited, "the input's config"))
        base = self._base_settings(inherited, default)
        if any(base.get(key, value) != value for key, value in forced.items()):
            base = base | {"criterion": None}  # it was meant for another kind of model
        overrides = self._overrides()
        if self.seed is not None:
            overrides["seed"] = self.seed
        source = " with ".join(filter(None, [self.name, "--set" if self.assignments else ""])) or "config"
        wanted = settings_of(build_config(overlaid(base, overrides) | forced, source))

        finished = _finished_sections(steps, from_audio=from_audio)
        fixed = {key: value for key, value in inherited.items() if key.split(".")[0] in finished}
        differing = [key for key, value in fixed.items() if wanted[key] != value]
        if too_late := [key for key in differing if key in overrides]:
            key = too_late[0]
            raise UsageError(f"--set {key} comes too late: the input was made with {fixed[key]}; start from the audio")
        if differing:
            log.warning("keeping the input's %s, which differ from those of %s", some(differing), self.name)
        return build_config(wanted | fixed, source)
