"""The README's job, and a use of each extra that is installed. It runs outside the checkout, with no torch.

Its argument is a folder of class folders. Without one it makes its own.
"""

import functools
import http.server
import importlib.metadata
import importlib.util
import io
import subprocess
import sys
import tarfile
import tempfile
import threading
from pathlib import Path

import jax
import numpy as np
from PIL import Image

import datarax_compat
from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.utils.data import DataLoader

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
EVALUATE = T.Compose([T.Resize(64), T.CenterCrop(56), T.ToTensor()])


def write_photos(root: Path) -> Path:
    (root / "a").mkdir(parents=True)
    for number in range(64):
        Image.effect_noise((240 + number, 300), 50).save(root / "a" / f"{number}.jpg")
    return root


def check_install() -> None:
    assert importlib.util.find_spec("torch") is None
    files = {str(file) for file in importlib.metadata.files("datarax-compat") or ()}
    assert {"native/py.typed", "datarax_compat/py.typed"} <= files and any(
        "LICENSE" in file for file in files
    )
    assert datarax_compat.warm_up()


def check_loader(root: Path) -> None:
    steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(MEAN, STD)]
    loader = DataLoader(datasets.ImageFolder(root, T.Compose(steps)), 64, shuffle=True, num_workers=2)
    images, labels = list(loader)[0]  # noqa: RUF015 (the whole epoch must load)
    assert isinstance(images, jax.Array) and loader.explain().kernels == "the compiled kernels"
    assert (images.shape, images.dtype, labels.dtype) == ((64, 3, 224, 224), "float32", "int32")


def check_equals_pillow(dataset: object, paths: list[str], **options: object) -> None:
    images, _ = next(iter(DataLoader(dataset, len(paths), num_workers=2, timeout=120, **options)))
    expected = [np.asarray(EVALUATE(Image.open(path).convert("RGB"))) for path in paths]
    np.testing.assert_allclose(images, expected, atol=1e-6)


def with_own_step(image: Image.Image) -> object:
    return EVALUATE(image.copy())


class RangeHandler(http.server.BaseHTTPRequestHandler):
    def __init__(self, data: bytes, *arguments: object) -> None:
        self.data = data
        super().__init__(*arguments)

    def do_GET(self) -> None:
        first, _, last = self.headers.get("Range", "").removeprefix("bytes=").partition("-")
        body = self.data[int(first or 0) : int(last) + 1 if last else None]
        self.send_response(206 if first else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"1"')
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass


def check_shards(paths: list[str], scratch: Path) -> None:
    import pyarrow.parquet

    images = [Path(path).read_bytes() for path in paths]
    pyarrow.parquet.write_table(
        pyarrow.table({"jpg": images, "cls": [0] * len(paths)}), scratch / "a.parquet"
    )
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for number, image in enumerate(images):
            for ending, content in [("jpg", image), ("cls", b"0")]:
                (member := tarfile.TarInfo(f"{number}.{ending}")).size = len(content)
                tar.addfile(member, io.BytesIO(content))
    handler = functools.partial(RangeHandler, archive.getvalue())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in (scratch / "a.parquet", f"http://127.0.0.1:{server.server_port}/a.tar"):
            for transform in (EVALUATE, with_own_step):
                check_equals_pillow(
                    datasets.Shards(name, "jpg", "cls", transform, offsets_dir=scratch), paths
                )
        server.shutdown()


def check_migrate(scratch: Path) -> None:
    (script := scratch / "data.py").write_text(
        "from torchvision import transforms\n\ntransforms.ToTensor()\n"
    )
    subprocess.run([sys.executable, "-m", "datarax_compat", "migrate", "--write", script], check=True)
    assert "from datarax_compat import transforms" in script.read_text()


def check_grain() -> None:
    import grain

    from datarax_compat.integrations.grain import MapTransform

    samples = grain.MapDataset.source([{"image": np.zeros((80, 90, 3), np.uint8)}])
    assert samples.seed(0).random_map(MapTransform(EVALUATE))[0]["image"].shape == (3, 56, 56)


def check_ray() -> None:
    """Ray isn't started: the package only hands it a function."""
    import ray.data

    assert ray.data.TaskPoolStrategy(size=1) and ray.data.ActorPoolStrategy(size=1)


def main(scratch: Path) -> None:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else write_photos(scratch / "photos")
    check_install()
    check_loader(root)
    paths = [path for path, _ in datasets.ImageFolder(root).samples[:8]]
    for transform in (EVALUATE, with_own_step):
        check_equals_pillow(datasets.ImageFolder(root, transform), paths)
    extras = {
        "pyarrow": lambda: check_shards(paths, scratch),
        "libcst": lambda: check_migrate(scratch),
        "grain": check_grain,
        "ray": check_ray,
    }
    for module, check in extras.items():
        if importlib.util.find_spec(module):
            check()
    versions = (f"{name} {importlib.metadata.version(name)}" for name in ("jax", "flax", "numba", "pillow"))
    print(f"The main job runs on Python {sys.version.split()[0]}, with {', '.join(versions)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
