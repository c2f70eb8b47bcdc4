"""From audio files to frames."""
