"""Native operators, with a key drawn for them, as a step of a pending image."""

import functools
from typing import Any

import jax
import numpy as np
from flax import nnx

from native._core.eager import finding_shapes
from native._core.fields import Blend, expose
from native._core.keys import Key
from native._core.modes import ONE, Batched, Mode
from native._core.operator import Operator
from native._core.probing import probe
from native._core.snapshot import Snapshot
from native._pipeline.graph import SOURCE, Graph, Node, is_operator, name_of
from native.functional import Planes, as_picture, as_tensor
from native.functional._recording import Form
from native.host._pending.image import Shape, Step, Window, cut
from native.kernels._promotion import standard_promotion

_MOST_FORMS = 1024


class KeyedGraph:
    """Operators that a batch's tail can run, each row with its own key. Rows that share one run together.

    Attributes:
        needs_jax: whether it holds an operator of the user's, which may compute with JAX even on the host.
        result: the form that it gives for a form, or None unless every draw gives that one without an error.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.needs_jax = not all(is_operator(step) and step._is_built_in() for step in graph.modules)
        self.labels = tuple(map(name_of, graph.modules))
        self.result = functools.lru_cache(_MOST_FORMS)(functools.partial(_result, graph, self.needs_jax))
        self._snapshot = Snapshot.of(graph)

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyedGraph, (self.graph,)

    @classmethod
    def of(cls, operator: Operator) -> "KeyedGraph":
        """One operator, which draws from a row's key itself."""
        return cls(Graph([operator], [Node(name_of(operator), (SOURCE,), ())], 0))

    def is_current(self) -> bool:
        """Whether its operators are as they were when it was made."""
        return self._snapshot.is_current()


def _result(graph: Graph, needs_jax: bool, form: Form) -> Form | None:
    try:
        return _find_result(graph, needs_jax, form)
    except Exception:
        # Running it at once raises the error, if the draws lead to one.
        return None


def _find_result(graph: Graph, needs_jax: bool, form: Form) -> Form:
    height, width, channels = form.shape
    if not needs_jax:
        sample = {"image": Planes.of(np.zeros(form.shape, form.dtype), "HWC", form.pillow)}
        result = expose(_rounded(probe(list(graph.modules), sample)))
        image = as_tensor(as_picture(result["image"])).data
        return Form((image.shape[1], image.shape[2], len(image)), image.dtype, False)
    definition, state = nnx.split(graph)

    def run(state: Any, data: Any, words: Any) -> Any:
        return run_keyed(nnx.merge(definition, state, copy=True), data, words, form.pillow, Batched())

    data = jax.ShapeDtypeStruct((1, channels, height, width), form.dtype)
    with finding_shapes(), standard_promotion():
        images = jax.eval_shape(run, state, data, jax.ShapeDtypeStruct((1, 2), np.uint32))
    _, channels, height, width = images.shape
    return Form((height, width, channels), np.dtype(images.dtype), False)


def _rounded(sample: Any) -> Any:
    """A blend of uint8 images is uint8 again, since only an operator knows what its floats span."""
    image = sample["image"]
    return {**sample, "image": image.rounded("from_native")} if isinstance(image, Blend) else sample


class Rounding(Operator):
    """An operator with the draws of the one that it holds, whose blends of uint8 images are uint8."""

    _random = False

    def __init__(self, operator: Operator) -> None:
        super().__init__()
        self.operator = operator

    def _children(self) -> tuple[Operator, ...]:
        return (self.operator,)

    def _is_built_in(self) -> bool:
        return self.operator._is_built_in()

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        return _rounded(self.operator._run(value, params, mode))


def run_keyed(graph: Graph, data: Any, words: Any, pillow: bool, mode: Mode) -> Any:
    """The graph's result for `(C, H, W)` and a key's two words, or for a batch of each."""
    keys = Key(words[:, 0], words[:, 1]) if mode.batched else Key(*words)
    image = _rounded(graph.run({"image": Planes(data, pillow, "HWC")}, keys, mode))["image"]
    return image.data if isinstance(image, Planes) else Planes.of(expose(image), "HWC").data


class Keyed(Step):
    """A `KeyedGraph` with the words of one row's key, or with `(N, 2)` words for all the rows of a stack."""

    __slots__ = ("gives", "needs_jax", "operators", "pillow", "words")
    prefers_tail = True

    def __init__(self, operators: KeyedGraph, words: Any, pillow: bool, gives: Form) -> None:
        self.operators, self.words, self.pillow, self.gives = operators, words, pillow, gives
        self.needs_jax = operators.needs_jax

    def result(self, shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
        return self.gives.shape, self.gives.dtype

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        data, graph = pixels.transpose(2, 0, 1), self.operators.graph
        if self.needs_jax:
            # An operator of the user's may need a batch axis, and may change its state.
            batch = {"image": Planes(data[None]), "words": np.array([self.words], np.uint32)}
            result = np.asarray(_OnRows(graph, self.pillow)(batch, key=0)["image"])[0]
        else:
            result = run_keyed(graph, data, self.words, self.pillow, ONE)
        return cut(result.transpose(1, 2, 0), window)


class _OnRows(Operator):
    """A graph as an operator, which takes each row's key as the field "words"."""

    _random = False

    def __init__(self, graph: Graph, pillow: bool) -> None:
        super().__init__()
        self.graph, self.pillow = graph, pillow

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        return {"image": run_keyed(self.graph, value["image"].data, value["words"], self.pillow, mode)}

    def _has_stages(self) -> bool:
        return True


def keyed_step(operators: KeyedGraph, form: Form, words: Any) -> Keyed | None:
    """The step for an image of this form, or None if the operators have to run at once."""
    gives = operators.result(form)
    return gives and Keyed(operators, words, form.pillow, gives)
