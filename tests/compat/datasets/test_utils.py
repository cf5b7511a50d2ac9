import bz2
import gzip
import lzma
import sys
import tarfile
import urllib.error
import urllib.request
import zipfile

import pytest
import torchvision.datasets.utils as reference

from datarax_compat.datasets import utils
from tests.compat.datasets.files import drive_of, md5, publish, tar_of, write, zip_of

MEMBERS = {"top/a.txt": b"a" * 2000, "top/deep/b.txt": b"b"}


def special(kind, target=""):
    info = tarfile.TarInfo()
    info.type, info.linkname = kind, target
    return info


def content_of(folder):
    return {str(path.relative_to(folder)): path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


def test_a_download_shows_progress_and_happens_once(server, tmp_path, capsys):
    url, checksum = publish(server, "a.bin", b"x" * 600_000)
    for _ in range(2):
        utils.download_url(url, tmp_path / "new", md5=checksum)
    assert content_of(tmp_path / "new") == {"a.bin": b"x" * 600_000}
    assert server.requests == ["a.bin"]
    assert "Downloading a.bin: 100%" in capsys.readouterr().err


def test_a_damaged_file_is_replaced_from_a_server_that_gives_no_length(server, tmp_path):
    url, checksum = publish(server, "a.bin", b"whole")
    server.files["a.bin"] = (b"whole", None)
    write(tmp_path / "named", "who")
    utils.download_url(url, tmp_path, "named", checksum)
    assert content_of(tmp_path) == {"named": b"whole"}


@pytest.mark.parametrize(
    ("served", "checksum", "error", "message"),
    [
        (b"other", "0" * 32, RuntimeError, r"a\.bin is corrupted: its MD5"),
        ((b"half", 8), None, urllib.error.URLError, r"a\.bin broke off after 4 of 8 bytes"),
        (None, None, urllib.error.HTTPError, r"404.*a\.bin"),
        ("a.bin", None, RecursionError, "max_redirect_hops"),
    ],
)
def test_a_failed_download_leaves_nothing(server, tmp_path, served, checksum, error, message):
    server.files["a.bin"] = served
    with pytest.raises(error, match=message):
        utils.download_url(server.url + "a.bin", tmp_path, md5=checksum)
    assert content_of(tmp_path) == {}


@pytest.mark.parametrize(("redirects", "too_few_hops"), [(1, 0), (10, 0), (25, 2)])
def test_a_hop_is_up_to_ten_redirects(server, tmp_path, redirects, too_few_hops):
    server.files.update({str(step + 1): str(step) for step in range(redirects)} | {"0": b"end"})
    url = f"{server.url}{redirects}"
    with pytest.raises(RecursionError):
        utils.download_url(url, tmp_path, "a", max_redirect_hops=too_few_hops)
    utils.download_url(url, tmp_path, "a", max_redirect_hops=too_few_hops + 1)
    assert content_of(tmp_path) == {"a": b"end"}


def test_an_installed_opener_is_used(server, tmp_path, monkeypatch):
    class Detour(urllib.request.BaseHandler):
        def http_request(self, request):
            request.full_url += "-by-opener"
            return request

    monkeypatch.setattr(urllib.request, "_opener", urllib.request.build_opener(Detour))
    server.files["a-by-opener"] = b"through"
    utils.download_url(server.url + "a", tmp_path)
    assert content_of(tmp_path) == {"a": b"through"}


def test_google_drive_goes_through_gdown(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gdown", None)
    with pytest.raises(RuntimeError, match="pip install gdown"):
        utils.download_file_from_google_drive("key", tmp_path)
    monkeypatch.setitem(sys.modules, "gdown", drive_of({"key": b"content"}))
    with pytest.raises(RuntimeError, match="Google Drive file key is corrupted"):
        utils.download_file_from_google_drive("key", tmp_path, md5="0" * 32)
    utils.download_file_from_google_drive("key", tmp_path, "a")
    assert content_of(tmp_path) == {"a": b"content"}


ARCHIVES = {
    "x.tar": tar_of(MEMBERS),
    "x.v1.tar.gz": tar_of(MEMBERS, "gz"),
    "x.tgz": tar_of(MEMBERS, "gz"),
    "x.tbz2": tar_of(MEMBERS, "bz2"),
    "x.tar.xz": tar_of(MEMBERS, "xz"),
    "x.zip": zip_of(MEMBERS),
    "x.txt.gz": gzip.compress(b"one"),
    "x.bz2": bz2.compress(b"one"),
    "x.xz": lzma.compress(b"one"),
}


@pytest.mark.parametrize("name", ARCHIVES)
@pytest.mark.filterwarnings("ignore:Python 3.14:DeprecationWarning")
def test_extraction_matches_torchvision(tmp_path, name):
    results = []
    for module in (utils, reference):
        folder = tmp_path / module.__name__
        write(folder / "top/kept.txt", "kept")
        write(folder / "top/a.txt", "replaced")
        archive = write(folder / name, ARCHIVES[name])
        as_path, as_str = module.extract_archive(archive), module.extract_archive(str(archive), None, True)
        assert as_str == str(as_path)
        results.append((as_path.relative_to(folder), content_of(folder)))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("name", "members"),
    [
        ("x.tar", {"../x": b"x"}),
        ("x.tar", {"top/../../../x": b"x"}),
        ("x.tar", {"link": special(tarfile.SYMTYPE, "../..")}),
        ("x.tar", {"link": special(tarfile.LNKTYPE, "../../x.tar")}),
        ("x.tar", {"pipe": special(tarfile.FIFOTYPE)}),
        ("x.zip", {"../x": b"x"}),
        ("x.zip", {"..\\x": b"x"}),
    ],
)
def test_a_member_that_leads_outside_is_refused(tmp_path, name, members):
    archive = write(tmp_path / name, (zip_of if name == "x.zip" else tar_of)(MEMBERS | members))
    with pytest.raises(RuntimeError, match=f"Refused to extract .*{name}: its member"):
        utils.extract_archive(archive, tmp_path / "out")
    assert set(content_of(tmp_path)) == {name, "out"}


def test_an_absolute_member_is_refused(tmp_path):
    archive = write(tmp_path / "x.tar", tar_of({str(tmp_path / "x"): b"x"}))
    with pytest.raises(RuntimeError, match="leads outside"):
        utils.extract_archive(archive, tmp_path / "out")


@pytest.mark.skipif(not hasattr(tarfile, "data_filter"), reason="links need Python 3.11.4")
def test_a_link_inside_the_archive_is_kept(tmp_path):
    utils.extract_archive(
        write(tmp_path / "x.tar", tar_of(MEMBERS | {"b": special(tarfile.SYMTYPE, "top/a.txt")}))
    )
    assert (tmp_path / "b").read_bytes() == MEMBERS["top/a.txt"]


@pytest.mark.parametrize(
    ("name", "error"), [("x.tar", tarfile.ReadError), ("x.zip", zipfile.BadZipFile), ("x.txt.gz", EOFError)]
)
def test_half_an_archive_is_named_and_leaves_nothing(tmp_path, name, error):
    archive = write(tmp_path / name, ARCHIVES[name][: min(2000, len(ARCHIVES[name]) // 2)])
    with pytest.raises(error, match=f"Cannot extract .*{name}"):
        utils.extract_archive(archive)
    assert list(content_of(tmp_path)) == [name]


def test_an_unknown_kind_of_archive_is_refused(tmp_path):
    with pytest.raises(RuntimeError, match=r"x\.rar.*\.zip"):
        utils.extract_archive(tmp_path / "x.rar")


def test_download_and_extract_uses_both_folders(server, tmp_path):
    url, checksum = publish(server, "x.zip", zip_of({"a": b"a"}))
    utils.download_and_extract_archive(url, tmp_path / "in", tmp_path / "out", "y.zip", checksum, True)
    assert content_of(tmp_path) == {"in": True, "out": True, "out/a": b"a"}


def test_check_integrity(tmp_path):
    path = write(tmp_path / "a", "content")
    assert utils.check_integrity(path) and utils.check_integrity(path, md5(path))
    assert not utils.check_integrity(path, "0" * 32) and not utils.check_integrity(tmp_path)
    assert utils.check_md5(path, md5(path), chunk_size=2)


def test_verify_str_arg():
    assert utils.verify_str_arg("a") == utils.verify_str_arg("a", "split", iter("ab")) == "a"
    with pytest.raises(ValueError, match="split must be one of 'a', 'b', but is 'c'"):
        utils.verify_str_arg("c", "split", iter("ab"))
    with pytest.raises(ValueError, match="year must be a str, but is 2012"):
        utils.verify_str_arg(2012, "year")
    with pytest.raises(ValueError, match=r"^mine$"):
        utils.verify_str_arg("c", "split", "ab", "mine")


@pytest.mark.parametrize("prefix", [False, True])
def test_folders_and_files_are_listed_as_torchvision_lists_them(tmp_path, prefix):
    for name in ("b/1.png", "a.png/2.png", "3.png", "4.jpg", "5.txt"):
        write(tmp_path / name, "")
    assert utils.list_dir(tmp_path, prefix) == reference.list_dir(tmp_path, prefix)
    for suffix in (".png", (".png", ".jpg")):
        assert (
            utils.list_files(tmp_path, suffix, prefix) == reference.list_files(tmp_path, suffix, prefix) != []
        )
