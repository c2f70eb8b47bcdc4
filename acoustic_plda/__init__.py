"""Tell speakers, scenes and other sound classes apart with PLDA."""

__version__ = "0.1.0"
