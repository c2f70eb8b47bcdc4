"""Who spoke when. ``pipeline.diarize`` is the algorithm, and the other modules are its steps."""
