"""Keeping an output up to date, for --incremental."""
