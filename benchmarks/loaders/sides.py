"""Our loader and torch's. A builder takes the workload, the data's folder and a worker count."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.loaders import dense, workloads
from benchmarks.loaders.dense import MEAN, STD


class Epochs:
    """A loader whose every epoch is a new `epoch()`."""

    def __init__(self, epoch: Callable[[], Iterator[Any]]) -> None:
        self._epoch = epoch

    def __iter__(self) -> Iterator[Any]:
        return self._epoch()


def loader_of(data: Any, dataset: Any, name: str, workers: int, **options: Any) -> Any:
    size = workloads.batch_size(name)
    return data.DataLoader(
        dataset, size, shuffle=True, num_workers=workers, persistent_workers=workers > 0, **options
    )


def ours(name: str, folder: Path, workers: int) -> Any:
    import datarax_compat
    from datarax_compat import datasets, transforms
    from datarax_compat.utils import data

    # An older checkout may have no kernels to wait for.
    if hasattr(datarax_compat, "warm_up"):
        datarax_compat.warm_up()
    if name in dense.BATCH_SIZES:
        own = dense.workload(name, folder, dense.Library.of("datarax_compat", "datarax_compat"))
        return loader_of(data, own.dataset, name, workers, collate_fn=own.collate_fn)
    if name == "photo-like-torch":
        datarax_compat.manual_seed(0, like_torch=True)
    dataset = workloads.dataset(name, folder, datasets, workloads.chain(name, transforms))
    return loader_of(data, dataset, name, workers, **({"cache": "memory"} if name.endswith("cached") else {}))


def torch(name: str, folder: Path, workers: int, **options: Any) -> Any:
    from torch.utils import data
    from torchvision import datasets, transforms

    if name in dense.BATCH_SIZES:
        own = dense.workload(name, folder, dense.Library.of("torch", "torchvision"))
        return loader_of(data, own.dataset, name, workers, collate_fn=own.collate_fn, **options)
    dataset = workloads.dataset(name, folder, datasets, workloads.chain(name, transforms))
    return loader_of(data, dataset, name, workers, **options)


def _torch_device() -> str:
    from torch import cuda

    return "cuda" if cuda.is_available() else "cpu"


def torch_to_device(name: str, folder: Path, workers: int) -> Any:
    """torch's loader, with each batch sent to the GPU from pinned memory."""
    device = _torch_device()
    loader = torch(name, folder, workers, pin_memory=device == "cuda")
    return Epochs(lambda: ([part.to(device, non_blocking=True) for part in batch] for batch in loader))


def _read(path: str) -> bytearray:
    # torchvision's `read_file` gives a tensor that a worker can't send.
    return bytearray(Path(path).read_bytes())


def torchvision_on_device(name: str, folder: Path, workers: int) -> Any:
    """Workers only read the files. The GPU decodes them, and runs v2's transforms."""
    from torch import float32, frombuffer, stack, tensor, uint8
    from torch.utils import data
    from torchvision import datasets, io
    from torchvision.transforms import v2

    device, each = _torch_device(), v2.Compose(workloads.steps(name, v2))
    together = v2.Compose([v2.ToDtype(float32, scale=True), v2.Normalize(MEAN, STD)])
    files = workloads.dataset(name, folder, datasets, None, loader=_read)
    loader = loader_of(data, files, name, workers, collate_fn=list)

    def epoch() -> Iterator[Any]:
        for batch in loader:
            contents = [frombuffer(content, dtype=uint8) for content, _ in batch]
            images = io.decode_jpeg(contents, io.ImageReadMode.RGB, device)
            labels = tensor([label for _, label in batch], device=device)
            yield together(stack([each(image) for image in images])), labels

    return Epochs(epoch)
