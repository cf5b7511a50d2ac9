"""The ways to load a job: as a whole batch, or sample by sample."""
