"""Measure the groups that aplda cluster wrote."""

from collections import Counter
from pathlib import Path

from acoustic_plda.errors import ApldaError, counted
from acoustic_plda.experiments.result import Listing, Result, cut
from acoustic_plda.metrics.classification import adjusted_rand_index
from acoustic_plda.store.tables import Table
from acoustic_plda.system.artifacts import open_data

_MAX_PAIRS = 200  # of a group and a label, in the report


def evaluate_groups(table: Table, reference: Path | None) -> Result:
    """Measure groups against the table's own labels, or against those that the DATA ``reference`` gives its ids."""
    ids = table.columns.get("id") or list(map(str, table.lines))
    groups = table.columns["group"]
    labels = table.columns.get("label", [""] * len(ids))
    if reference:
        rows = open_data([str(reference)]).rows
        label_of = dict(zip(rows.distinct_ids(), rows.label, strict=True))
        labels = [label_of.get(name, "") for name in ids]
    statuses = table.columns.get("status", ["no group"] * len(ids))
    pairs = Counter((label, group) for label, group in zip(labels, groups, strict=True) if label and group)
    if not pairs:
        raise ApldaError(f"{table.path} has no row with both a group and a label; give labelled data as --reference")
    index = adjusted_rand_index(pairs)
    n_groups = len({group for _, group in pairs})
    n_classes = len({label for label, _ in pairs})
    facts = {"ari": round(index, 6), "groups": n_groups, "classes": n_classes, "tested": pairs.total()}
    counts = f"{counted(n_groups, 'groups')} for {counted(n_classes, 'classes')}, of {counted(pairs.total(), 'inputs')}"
    members = [{"group": group, "label": label, "inputs": count} for (label, group), count in pairs.most_common()]
    return Result(
        sentence=f"The adjusted Rand index is {index:.3f}, with {counts}.",
        figures=facts,
        lines=[f"adjusted Rand index {index:.3f}: {counts}"],
        tables=[Listing("Groups", [facts]), cut("Labels in each group", members, _MAX_PAIRS)],
        inputs=len(ids),
        failures=[(name, status) for name, group, status in zip(ids, groups, statuses, strict=True) if not group],
    )
