"""What a folder of unknown audio holds: what was recorded, and which kinds of sound."""
