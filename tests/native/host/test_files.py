import os

from native.host import _files


def test_each_file_is_read_whole_or_is_none_and_none_stays_open(tmp_path, either_way):
    contents = [b"", b"a", b"ab", *(bytes([size]) * 997 * size for size in range(1, 70))]
    paths = [tmp_path / f"é {number}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    bad = [tmp_path, tmp_path / "gone", f"{paths[5]}\0.jpg", ""]
    before = len(os.listdir("/dev/fd"))
    assert _files.read_files([*bad, *paths, str(paths[4]), "\ud800"]) == [None] * 4 + contents + [
        contents[4],
        None,
    ]
    assert len(os.listdir("/dev/fd")) <= before


def test_ordinary_files_are_read_outside_python(monkeypatch):
    expected = _files._read(__file__)
    monkeypatch.delattr(_files, "_read")
    assert _files.read_files([__file__]) == [expected]
