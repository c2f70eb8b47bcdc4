import shutil
from pathlib import Path

import pytest
import yaml
from helpers import aplda, refused


@pytest.mark.parametrize(
    ("setting", "code", "message"),
    [
        ("ubm.mixture=4", 2, "did you mean ubm.mixtures?"),
        ("ubm.mixtures=many", 2, "ubm.mixtures is 'many'"),
        ("ubm.mixtures=yes", 2, "ubm.mixtures is 'yes'"),
        ("ivector.solver=quick", 2, "choose from exact, fast"),
        ("mfcc.high_hz=9000", 2, "Nyquist frequency, 8000 Hz"),
        ("mfcc.mel_bands=400", 2, "of the 400 mel_bands are empty"),
        ("mfcc.coefficients=41", 2, "exceed the 40 mel_bands"),
        ("ivector.rank=999", 1, "999, above the 320"),
        ("lda.dim=999", 1, "999, and these vectors allow at most 320"),
        ("ubm.mixtures=5000", 1, "5000 mixtures"),
    ],
)
def test_a_bad_setting_gets_one_message_and_leaves_the_output(voices, model, setting, code, message):
    shutil.copy(model, "model")
    assert message in refused(
        "train", "system", voices / "train", "-c", "quick", "--set", setting, "-o", "model", code=code
    )
    assert Path("model").read_bytes() == model.read_bytes()
    assert [path.name for path in Path().iterdir()] == ["model"]


def test_config_show_gives_what_dash_c_takes():
    Path("mine.yaml").write_text(aplda("config", "show", "-c", "quick", "--set", "ubm.mixtures=64").stdout)
    shown = yaml.safe_load(aplda("config", "show", "-c", "mine.yaml").stdout)
    assert (shown["ubm"]["mixtures"], shown["ivector"]["solver"]) == (64, "fast")
    assert "did you mean quick?" in refused("config", "show", "-c", "quik", code=2)
