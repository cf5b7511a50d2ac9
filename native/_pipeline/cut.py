"""Where a graph is cut into its host part and its compiled tail."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from PIL import Image

from native._core.fields import image_size
from native._pipeline.graph import Graph
from native.functional import Size

_ANY_SIZE = (1009, 1013)


def find_cut(
    graph: Graph,
    size: Size | None = None,
    *,
    one_size: bool = False,
    samples: Callable[[], Iterator[Any]] | None = None,
) -> int:
    """How many of the first steps must run a sample at a time.

    They reach through the last step that changes a size which varies, or whose branches differ in size.

    Args:
        size: that of every image, or None where it may vary.
        one_size: whether the images of a batch must share a size after those steps.
        samples: gives a few of a source whose images may have any sizes and modes.
    """
    steps, cut = list(graph.modules)[: graph.leading_chain()], 0
    for at, step in enumerate(steps, 1):
        if not step._traceable(size or _ANY_SIZE) or (not size and step.output_size(_ANY_SIZE) != _ANY_SIZE):
            cut = at
        size = step.output_size(size)
    if one_size and not size:
        # Branches that leave the sizes different can't be batched, and tracing them says which they are.
        return 0
    if samples is None:
        return cut
    # PIL images of different modes can be stacked only once a step has given them the same channels.
    if (at := next((at for at, step in enumerate(steps, 1) if step._sets_channels), 0)) > cut:
        first = next(samples(), None)
        if isinstance(first, Mapping) and isinstance(first.get(steps[at - 1].field), Image.Image):
            cut = at
    # Users' operators are slow on the host, so they go there only where the sizes are known to vary.
    is_ours = all(step._is_built_in() for step in steps[:cut])
    return cut if is_ours or len(set(map(image_size, samples()))) > 1 else 0
