"""`DataLoader.explain`. It reads the other packages, and none of them reads it."""
