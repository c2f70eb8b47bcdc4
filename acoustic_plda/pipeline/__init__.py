"""Stages from artifact to artifact, and the workers that run them."""
