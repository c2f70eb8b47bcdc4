"""From audio files to waveforms, and from those to frames. Times are in seconds, and rates in Hz."""
