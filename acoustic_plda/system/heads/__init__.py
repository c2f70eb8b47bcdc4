"""Heads that set their own thresholds: each is fitted, scored on held-out examples, and then decides."""
