"""What ``import acoustic_plda`` offers."""
