"""A batch as the user gets it: its layout, its mask of padding, and its device."""
