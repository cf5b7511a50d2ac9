"""What Python and the kernels agree on: a table of jobs, with a row of int64 fields for each image."""

# Bytes of a JPEG, inflated rows of a PNG, or rows of pixels.
SOURCE, SOURCE_BYTES = 0, 1
# The source's shape. The JPEG decoder fills in the size from the header.
HEIGHT, WIDTH, CHANNELS, STRIDE = 2, 3, 4, 5
# A crop, the size that it is resized to, and the corner of the part that is kept.
TOP, LEFT, CROP_HEIGHT, CROP_WIDTH, RESIZED_HEIGHT, RESIZED_WIDTH, DOWN, ACROSS = range(6, 14)
# Contiguous pixels, with the source's channels.
OUT, OUT_HEIGHT, OUT_WIDTH = 14, 15, 16
HEIGHT_FIRST = 17
# A JPEG's hash (0 until it is known), its record in the index (0 for none), and whether Pillow has opened it.
HASH, RECORD, VETTED = 18, 19, 20
STATUS = 21
# Whether an RGB output holds its three planes one after another.
PLANAR = 22
# A PNG's bits in a sample and samples in a pixel, and the pixels for a sample's 256 levels (0 for none).
DEPTH, SAMPLES, COLOURS = 23, 24, 25
FIELDS = 26

# A job's status. A kernel works only on the jobs that are waiting.
WAITING, DONE = 0, 1
REFUSED = 2
"""Only Pillow can tell what the result is."""
UNVETTED = 3
"""The file has metadata that Pillow parses, and might raise an error for."""
OUTSIDE = 4
"""The window is not inside the image."""

# A table of files has rows of its own: a path, the descriptor and size that opening it gave, and its buffer.
PATH, DESCRIPTOR, SIZE, BUFFER, FILE_FIELDS = range(5)

FILTERS = ("nearest", "box", "bilinear", "hamming", "bicubic", "lanczos")
NEAREST, BOX, BILINEAR, HAMMING, BICUBIC, LANCZOS = range(6)

QUALITIES = ("brightness", "contrast", "saturation", "hue")
BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)

# How an array holds its values, and how a float becomes one: it is clipped to a byte, and then rounded.
FLOATS, TRUNCATED, NEAREST_EVEN, HALF_UP = range(4)
RUN = 1024
"""How many values of a plane a kernel works on at once, so that they stay in the nearest cache."""

# The index is int64 words: two counters, the head of a chain for each bucket, and then the records.
USED, PHOTOS, HEADS = 0, 1, 2
BUCKETS = 1 << 18
RECORDS = HEADS + BUCKETS
# A record's words.
NEXT, FILE_HASH, FILE_BYTES, MARK_COUNT, MARKS = range(5)

ENTRIES = {
    "measure": 4,
    "resize": 5,
    "decode": 8,
    "unfilter": 5,
    "colour": 6,
    "transfer": 13,
    "luma": 6,
    "blend": 9,
    "turn_hue": 7,
    "mirror": 6,
    "pick": 11,
    "weigh_across": 13,
    "weigh_down": 12,
    "blur": 11,
    "sample": 13,
    "look_up": 4,
    "remember": 6,
    "open_files": 2,
    "read_files": 2,
}
"""The functions that Python calls, and how many arguments each takes. All are int64, as is each result."""
