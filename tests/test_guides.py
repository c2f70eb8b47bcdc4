"""The guides' commands run, and print what the guides show."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, aplda, invoke

DEMO = "aplda demo -o practice --quiet"


@pytest.fixture(scope="module")
def practice(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guides") / "practice"
    aplda(*DEMO.replace("practice", str(folder)).split()[1:])
    return folder


def assert_alike(printed, shown, command):
    """The words and the counts must be equal, and the decimals close. What hangs on rounding errors is left out."""

    def parts(text):
        text = re.sub(r"most confused:.*|\b[0-9a-f]{16}\b|\d+\.\d{5,}(?=,)|(?<=,)1\.0(?=,)", "", text)
        return re.split(r"(\d+\.\d+)", text.strip())

    found, expected = parts(printed), parts(shown)
    assert found[::2] == expected[::2], command
    for value, shown_value in zip(found[1::2], expected[1::2], strict=True):
        last_place = 10 ** -len(shown_value.partition(".")[2])
        assert float(value) == pytest.approx(float(shown_value), rel=0.03, abs=1.5 * last_place), command


@pytest.mark.filterwarnings("ignore::acoustic_plda.ApldaWarning")
@pytest.mark.parametrize(
    "guide", [*sorted(ROOT.glob("docs/guides/*.md")), ROOT / "docs/training.md"], ids=lambda path: path.stem
)
def test_a_guide(guide, practice):
    blocks = re.findall(r"```(console|python)\n(.*?)```", guide.read_text(), re.DOTALL)
    assert blocks
    for language, block in blocks:
        if language == "python":
            exec(block, {})
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
            words = shlex.split(command)
            if command == DEMO:
                shutil.copytree(practice, "practice")
                continue
            printed = aplda(*words[1:]).stdout if words[0] == "aplda" else subprocess.check_output(words, text=True)
            assert_alike(printed, shown, command)


def without_measurements(text):
    """Drop the scores, fingerprints and times, which differ between machines."""
    return re.sub(r"\d+\.\d{3,}|1\.0\b|[0-9a-f]{16}|\d{4}-\d\d-\d\dT[\d:+-]+", "", text)


def test_the_week_prints_what_the_manual_shows(practice):
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/batch.md").read_text(), re.DOTALL)
    steps = [step for block in blocks for step in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE)]
    assert steps[0][0] == DEMO
    shutil.copytree(practice, "practice")
    for command, shown in steps[1:]:
        program, *arguments = shlex.split(command)
        if program == "aplda":
            result = invoke(*arguments)
            assert result.exit_code == shown.startswith("error:"), command
            printed = result.stdout + result.stderr
        else:
            printed = subprocess.check_output([program, *arguments], text=True)
        assert without_measurements(printed) == without_measurements(shown), command


def test_the_cron_line_tells_of_each_unusual_stretch_once(practice):
    (line,) = re.findall(r"\* \* \* cd /srv/pump && (.*)", (ROOT / "docs/guides/normal.md").read_text())
    shutil.copytree(practice / "pump/inbox", "inbox")
    aplda("train", "normal", practice / "pump/healthy", "-o", "pump.model")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    first, second = (subprocess.check_output(line, shell=True, text=True, env=environment) for _ in range(2))
    assert first.startswith("night.wav,") and first.count(",unusual,") == 1 and second == ""


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                    page,
                    anchor,
                )
