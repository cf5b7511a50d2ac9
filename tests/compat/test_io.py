import io
import struct
import zlib

import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torchvision.io as reference
from PIL import Image

from datarax_compat import Tensor
from datarax_compat import io as ours
from tests.images import noise, photo

pytestmark = pytest.mark.filterwarnings("ignore:The image decoding:DeprecationWarning")
MODES = ["UNCHANGED", "GRAY", "GRAY_ALPHA", "RGB", "RGB_ALPHA"]


def encoded(mode, format, **options):
    file = io.BytesIO()
    Image.fromarray(noise(13, 18, 4)).convert(mode).save(file, format, **options)
    return file.getvalue()


def png(colour_type, depth, **chunks):
    """Pillow can't write most bit depths."""
    channels = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[colour_type]
    rows = noise(5, 8 * channels * depth // 8, 1)[..., 0]
    parts = {
        "IHDR": struct.pack(">2I5B", 8, 5, depth, colour_type, 0, 0, 0),
        **chunks,
        "IDAT": zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()),
        "IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body))
        + name.encode()
        + body
        + struct.pack(">I", zlib.crc32(name.encode() + body))
        for name, body in parts.items()
    )


def tensor(data):
    return Tensor._wrap(np.frombuffer(bytearray(data), np.uint8))


def assert_equal(result, expected, message=""):
    assert type(result) is Tensor and result.numpy().flags.writeable
    np.testing.assert_array_equal(result.numpy(), np.asarray(expected), message, strict=True)


def assert_decodes_as_torchvision(data, mode, message="", **options):
    expected = reference.decode_image(torch.from_numpy(tensor(data).numpy()), mode, **options)
    assert_equal(ours.decode_image(tensor(data), mode, **options), expected, message)


def assert_png_decodes(data, mode, message):
    """As torchvision, but for the three kinds of file that it gets wrong."""
    depth, colour_type = data[24:26]
    opaque_palette, packed_grey = colour_type == 3 and b"tRNS" not in data, colour_type == 0 and depth < 8
    if mode == "UNCHANGED" and colour_type == 3 and depth < 8:
        # It leaves the indices packed, and the rest of each row unwritten.
        assert_equal(ours.decode_png(tensor(data)), np.asarray(Image.open(io.BytesIO(data)))[None], message)
    elif mode.endswith("_ALPHA") and (opaque_palette or packed_grey):
        # It adds no alpha to the palette, which shifts every pixel, and makes the grey almost clear.
        colour = reference.decode_image(torch.from_numpy(tensor(data).numpy()), mode.removesuffix("_ALPHA"))
        expected = torch.cat([colour, torch.full_like(colour[:1], 255)])
        assert_equal(ours.decode_png(tensor(data), mode), expected, message)
    else:
        assert_decodes_as_torchvision(data, mode, message)


PALETTE = noise(1, 256).tobytes()
PNGS = {
    **{f"type {t} depth {d}": png(t, d) for t in (0, 2, 4, 6) for d in (8, 16)},
    **{f"grey depth {d}": png(0, d) for d in (1, 2, 4)},
    "palette": png(3, 8, PLTE=PALETTE),
    "packed palette": png(3, 2, PLTE=PALETTE[:12]),
    "palette with alpha": png(3, 8, PLTE=PALETTE, tRNS=bytes(range(200))),
    "grey with a clear level": png(0, 2, tRNS=b"\0\1"),
    "rgb with a clear colour": png(2, 8, tRNS=noise(5, 24, 1)[0, :3, 0].astype(">u2").tobytes()),
    "srgb": png(2, 8, sRGB=b"\0"),
    "gamma": png(6, 8, gAMA=struct.pack(">I", 70000)),
}


@pytest.mark.parametrize("kind", PNGS)
def test_pngs_match_torchvision_in_every_mode(kind):
    for mode in MODES:
        assert_png_decodes(PNGS[kind], mode, mode)


@pytest.mark.parametrize("mode", ["UNCHANGED", "gray", "Rgb"])
@pytest.mark.parametrize("colours", ["RGB", "L", "CMYK"])
def test_jpegs_match_torchvision(colours, mode):
    assert_decodes_as_torchvision(encoded(colours, "JPEG"), mode)


@pytest.mark.parametrize(
    ("data", "modes"),
    [
        (encoded("RGB", "WEBP"), ["UNCHANGED", "RGB", "RGBA"]),
        (encoded("RGBA", "WEBP", lossless=True), ["UNCHANGED", "RGB", "RGBA"]),
        (encoded("RGB", "GIF"), ["UNCHANGED", "RGB"]),
        (encoded("P", "GIF", transparency=40, background=20), ["UNCHANGED"]),
        (encoded("L", "GIF", transparency=120, background=20, optimize=False), ["UNCHANGED"]),
        (encoded("RGB", "GIF", save_all=True, append_images=[Image.fromarray(photo(13, 18))]), ["UNCHANGED"]),
    ],
    ids=["webp", "webp with alpha", "gif", "clear gif", "clear grey gif", "animated gif"],
)
def test_webps_and_gifs_match_torchvision(data, modes):
    for mode in modes:
        assert_decodes_as_torchvision(data, mode, mode)
    name, other = ("decode_gif", "decode_webp")[:: 1 if data.startswith(b"GIF") else -1]
    assert_equal(getattr(ours, name)(tensor(data)), getattr(reference, name)(torch.tensor(list(data)).byte()))
    with pytest.raises(RuntimeError, match=r"input is not a (GIF|WEBP)"):
        getattr(ours, other)(tensor(data))


@pytest.mark.parametrize("format", ["GIF", "WEBP"])
def test_the_mode_applies_to_every_format(format):
    shapes = [ours.decode_image(tensor(encoded("RGB", format)), mode).shape for mode in MODES[1:]]
    assert shapes == [(channels, 13, 18) for channels in (1, 2, 3, 4)]


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation_applies_only_on_request(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    for apply in (True, False):
        assert_decodes_as_torchvision(encoded("RGB", format, exif=exif), "RGB", apply_exif_orientation=apply)


def test_every_entry_point_gives_the_same_image(tmp_path):
    path = tmp_path / "x.png"
    path.write_bytes(encoded("RGB", "JPEG"))
    data, expected = ours.read_file(path), reference.decode_image(path)
    assert_equal(data, reference.read_file(path))
    for image in (
        ours.decode_image(path),
        ours.decode_image(str(path), reference.ImageReadMode.RGB),
        ours.decode_image(jnp.asarray(data.numpy())),
        ours.read_image(path, ours.ImageReadMode.RGB, apply_exif_orientation=True),
        ours.decode_jpeg(data, device=torch.device("cpu")),
        *ours.decode_jpeg([data, data]),
    ):
        assert_equal(image, expected)
    assert {k: v.value for k, v in ours.ImageReadMode.__members__.items()} == {
        k: v.value for k, v in reference.ImageReadMode.__members__.items()
    }


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("wrap", [Tensor._wrap, jnp.asarray])
def test_encoding_matches_torchvision(tmp_path, channels, wrap):
    image = photo(30, 41, channels).transpose(2, 0, 1).copy()
    for quality in (1, 75, 100):
        expected = reference.encode_jpeg(torch.from_numpy(image), quality)
        assert_equal(ours.encode_jpeg([wrap(image)], quality)[0], expected)
    ours.write_jpeg(wrap(image), tmp_path / "x.jpg", 100)
    assert_equal(ours.read_file(tmp_path / "x.jpg"), expected)
    ours.write_png(wrap(image), tmp_path / "x.png")
    assert_equal(Tensor._wrap(image), reference.decode_image(tmp_path / "x.png"))
    assert len(ours.encode_png(wrap(image), 9)) < len(ours.encode_png(wrap(image), 0))


JPEG, PNG = encoded("RGB", "JPEG"), encoded("RGB", "PNG")
IMAGE = np.zeros((3, 2, 2), np.uint8)
ANIMATED = encoded("RGB", "WEBP", save_all=True, append_images=[Image.new("RGB", (18, 13))])


@pytest.mark.parametrize(
    ("name", "value", "arguments", "error", "message"),
    [
        ("decode_image", JPEG[:-30], (), RuntimeError, "truncated"),
        ("decode_image", PNG[:-90], (), RuntimeError, "truncated"),
        ("decode_image", encoded("RGB", "BMP"), (), RuntimeError, "not a JPEG, PNG, GIF or WebP"),
        ("decode_image", ANIMATED, (), RuntimeError, "animated WebP"),
        ("decode_image", b"", (), RuntimeError, "not a JPEG"),
        ("decode_image", IMAGE, (), RuntimeError, r"1-D uint8.*\(3, 2, 2\)"),
        ("decode_image", JPEG, ("RGBA",), RuntimeError, "alpha"),
        ("decode_image", JPEG, ("BGR",), KeyError, "one of UNCHANGED.*'BGR'"),
        ("decode_image", "missing.png", (), RuntimeError, "missing.png: No such file"),
        ("decode_png", JPEG, (), RuntimeError, "not a PNG"),
        ("decode_jpeg", PNG, (), RuntimeError, "not a JPEG"),
        ("decode_jpeg", [], (), ValueError, "one tensor or more"),
        ("encode_jpeg", IMAGE, (0,), ValueError, "quality"),
        ("encode_jpeg", IMAGE[:2], (), RuntimeError, r"shape \(2, 2, 2\)"),
        ("encode_png", IMAGE / 2, (), RuntimeError, "float64"),
        ("encode_png", IMAGE, (10,), RuntimeError, "compression_level"),
        ("write_png", IMAGE, ("missing/x.png",), RuntimeError, "Cannot write missing/x.png"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_have_torchvisions_type(name, value, arguments, error, message):
    value = tensor(value).numpy() if isinstance(value, bytes) else value
    is_array = isinstance(value, np.ndarray)
    with pytest.raises(error):
        getattr(reference, name)(torch.from_numpy(value) if is_array else value, *arguments)
    with pytest.raises(error, match=message):
        getattr(ours, name)(Tensor._wrap(value) if is_array else value, *arguments)


def test_a_huge_header_is_refused_by_name(tmp_path):
    (tmp_path / "x.jpg").write_bytes(JPEG.replace(struct.pack(">HH", 13, 18), b"\xea\x60" * 2, 1))
    with pytest.raises(RuntimeError, match=r"x\.jpg.*MAX_IMAGE_PIXELS"):
        ours.decode_image(tmp_path / "x.jpg")


def test_decoding_on_a_gpu_is_refused():
    with pytest.raises(ValueError, match="device_put"):
        ours.decode_jpeg(tensor(JPEG), device="cuda")


@pytest.mark.parametrize("mode", MODES)
def test_pngsuite_matches_torchvision(real_data, mode):
    paths = sorted(real_data.glob("pngsuite/*.png"))
    assert paths
    for path in paths:
        assert_png_decodes(path.read_bytes(), mode, path.name)


def test_real_orientations_match_torchvision(real_data):
    for number in range(1, 9):
        data = (real_data / f"exif/Landscape_{number}.jpg").read_bytes()
        assert_decodes_as_torchvision(data, "UNCHANGED", apply_exif_orientation=True)
