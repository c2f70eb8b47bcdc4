import pytest
from helpers import aplda
from hypothesis import HealthCheck, settings

from acoustic_plda.corpora.synthetic import write_voices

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
