"""aplda download: fetch and unpack a public corpus."""

from pathlib import Path

from acoustic_plda.commands.job import Summary
from acoustic_plda.commands.outputs import results_folder
from acoustic_plda.corpora import download as corpus_download


def download(corpus: str, folder: Path, *, mirror: str | None, verify: bool, force: bool) -> Summary:
    archives = corpus_download.archives_of(corpus)
    with results_folder(folder, force):
        lines = list(corpus_download.download(archives, folder, mirror=mirror, verify=verify))
    return Summary(facts={"output": str(folder), "archives": lines}, lines=lines)
