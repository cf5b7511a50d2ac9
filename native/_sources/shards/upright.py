"""Images as Hugging Face's `datasets` gives them: turned as their EXIF tag says, and in the column's mode."""

import contextlib
import io

from PIL import ExifTags, Image, ImageOps

_PNG_MARKS = (b"eXIf", b"exif", b"XML:com.adobe.xmp")
_APP1, _START_OF_SCAN = 0xE1, 0xDA


def upright(data: bytes, mode: str | None) -> bytes:
    """The image file itself or, if it has to be changed, a lossless one that every decoder reads alike."""
    if mode is None and not _may_have_tags(data):
        return data
    # A damaged file is left to the decoder, which names it.
    with contextlib.suppress(OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError):
        image = Image.open(io.BytesIO(data))
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1 or mode not in (None, image.mode):
            turned = ImageOps.exif_transpose(image).convert(mode or image.mode)
            # A TIFF file would otherwise get the old tags.
            turned.info.clear()
            turned.save(file := io.BytesIO(), "TIFF")
            return file.getvalue()
    return data


def _may_have_tags(data: bytes) -> bool:
    """Most files have neither EXIF nor XMP, and seeing that is far quicker than asking Pillow."""
    if data.startswith(b"\x89PNG"):
        return any(mark in data for mark in _PNG_MARKS)
    # A JPEG keeps both in APP1 segments, before its first scan.
    at = 2 if data.startswith(b"\xff\xd8") else len(data)
    while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] not in (_APP1, 0xFF):
        if data[at + 1] == _START_OF_SCAN:
            return False
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return True
