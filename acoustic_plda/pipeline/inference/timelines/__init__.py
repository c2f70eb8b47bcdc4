"""What happens when in a long recording: events, and the turns of speakers."""
