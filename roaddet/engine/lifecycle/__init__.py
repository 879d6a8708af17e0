"""What comes before and after the training: checks, the run folder, resuming, sweeps and finished runs."""
