"""Keeping an output and its ledger up to date, for --incremental."""
