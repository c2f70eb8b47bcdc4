"""Measures of classification and detection."""
