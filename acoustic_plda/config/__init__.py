"""Settings: their schema, the presets, and overrides."""
