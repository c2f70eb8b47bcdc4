"""Choose a command's config, given what its input has already passed."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from acoustic_plda.config.loading import build_config, flatten, parse_assignments, read_settings, settings_of
from acoustic_plda.config.schema import Config
from acoustic_plda.errors import UsageError, some
from acoustic_plda.pipeline.chain import Step

log = logging.getLogger(__name__)

# The sections of the config that made each step, by the step's name.
_SECTIONS = {name: name for name in ("mfcc", "frames", "ubm", "ivector", "supervector")} | {"concatenate": "frames"}


@dataclass(frozen=True)
class Choice:
    """What the user asked for: ``-c``, ``--set`` and ``--seed``."""

    name: str | None = None
    assignments: Sequence[str] = ()
    seed: int | None = None

    def resolve(
        self, earlier: dict[str, Any], steps: Sequence[Step], default: str, *, from_audio: bool = False, **forced: Any
    ) -> Config:
        """``earlier`` is the config that made ``steps``. It holds for them, and without ``-c`` for the rest.

        With ``from_audio``, the steps are yet to be applied, so the augmentation can still change.
        """
        inherited = flatten(earlier, "the input's config")
        if not self.name and not earlier:
            log.info("no -c given: using the preset %s", default)
        base = read_settings(self.name or default) if self.name or not earlier else inherited
        if forced:  # the command chooses another kind of model, which the earlier criterion may not suit
            same = all(base.get(key, value) == value for key, value in forced.items())
            base = base if same else base | {"criterion": None}
        overrides = flatten(parse_assignments(self.assignments), "--set")
        overrides |= {} if self.seed is None else {"seed": self.seed}
        source = " with ".join(filter(None, [self.name, "--set" if self.assignments else ""])) or "config"
        wanted = settings_of(build_config(base | overrides | forced, source))
        finished = {_SECTIONS.get(step.name) for step in steps} | ({"frames"} if len(steps) > 1 else set())
        finished |= {"augment"} if "mfcc" in finished and not from_audio else set()
        fixed = {key: value for key, value in inherited.items() if key.split(".")[0] in finished}
        differing = [key for key, value in fixed.items() if wanted[key] != value]
        for key in set(differing) & overrides.keys():
            raise UsageError(f"--set {key} comes too late: the input was made with {fixed[key]}; start from the audio")
        if differing:
            log.warning("keeping the input's %s, which differ from those of %s", some(differing), self.name)
        return build_config(wanted | fixed, source)
