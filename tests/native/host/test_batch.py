import numpy as np
from PIL import Image

from native.host import _batch
from tests.native.host.test_decode import FILES


def test_a_chunk_of_files_gives_pillows_windows(tmp_path):
    paths = [tmp_path / name for name in ("420", "png", "cut", "gone")]
    for path, data in zip(paths, [FILES["420"](), FILES["png"](), FILES["420"]()[:-300]], strict=False):
        path.write_bytes(data)
    buffers = _batch.read_files(paths)
    assert _batch.image_sizes(buffers).tolist() == [[37, 51]] * 3 + [[0, 0]]
    rows = [np.tile(row, (4, 1)) for row in ([3, 4, 30, 40], [20, 21], [1, 2])]
    out = np.zeros((4, 16, 17, 3), np.uint8)
    assert _batch.decode_windows(buffers, _batch.Windows(*rows, "bicubic", True), out) == [2, 3]
    for path, found in zip(paths[:2], out, strict=False):
        expected = Image.open(path).convert("RGB").crop((4, 3, 44, 33)).resize((21, 20)).crop((2, 1, 19, 17))
        np.testing.assert_array_equal(found, expected)
