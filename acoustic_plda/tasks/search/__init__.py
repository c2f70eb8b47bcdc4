"""Search an archive from a few examples: embed its windows, keep them in an index, and rank them."""

from acoustic_plda.tasks.search.ranking import HitRow

__all__ = ["HitRow"]  # where the pickles of format 2 look for it
