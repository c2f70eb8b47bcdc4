from helpers import ROOT

from acoustic_plda.cli.reference import reference


def test_the_reference_page_is_current():
    assert (ROOT / "docs" / "reference.md").read_text() == reference(), "run make docs"
