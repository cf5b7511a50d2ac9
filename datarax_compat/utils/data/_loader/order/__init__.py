"""Seeds, samplers and jobs, and the position in an epoch with its stored form."""
