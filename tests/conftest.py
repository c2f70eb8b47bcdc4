import pytest
from helpers import aplda, sets
from hypothesis import HealthCheck, settings

from acoustic_plda.corpora.synthetic import write_voices
from acoustic_plda.corpora.synthetic_recordings import soundscape

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    """Four synthetic voices: train/ has 48 clips of 1 s in two sessions, and test/ has 24."""
    folder = tmp_path_factory.mktemp("voices")
    write_voices(folder, voices=4, clips=6, seconds=1.0)
    return folder


@pytest.fixture(scope="session")
def model(voices, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model"
    aplda("train", "system", voices / "train", "-c", "quick", "--set", "ubm.mixtures=2", "-o", path)
    return path


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("APLDA_CACHE", str(tmp_path_factory.getbasetemp() / f"cache-{tmp_path.name}"))


@pytest.fixture(scope="session")
def frog_model(tmp_path_factory):
    """A model of the preset events, which finds a hiss and a tree frog."""
    folder = tmp_path_factory.mktemp("frogs")
    soundscape(folder / "train/a.wav", 0)
    aplda("train", "system", folder / "train", *sets("events.mixtures=1 events.hidden=32"), "-o", folder / "model")
    return folder / "model"
