import jax
import jax.numpy as jnp
import pytest

from tests.compat.functional import cases
from tests.compat.functional.cases import IMAGES, MASKS
from tests.compat.functional.twins import OURS, THEIRS, assert_same, attempt, both, check_each, ours_of

# torchvision fails on these by accident, somewhere inside torch. We give the natural result.
ACCEPTED = {
    ("crop", "no channel axis"),
    ("rotate", "no channel axis"),
    ("pad", "no channel axis"),
    ("pad", "five axes"),
    ("pad", "no masks"),
    ("elastic_transform", "P"),
    ("convert_image_dtype", "bool masks"),
}
# For these, the type of torchvision's error depends on the line that happens to fail first.
REFUSED_SOMEHOW = {
    *((name, "no channel axis") for name in ("affine", "rotate", "perspective", "elastic_transform")),
    *(("convert_image_dtype", kind) for kind in ("RGB", "L", "RGBA", "P", "ndarray")),
    ("rotate", "five axes"),
    ("to_pil_image", "no masks"),
}


def in_each_version(calls):
    return pytest.mark.parametrize(
        ("version", "call"),
        [
            (version, call)
            for call in calls
            for version in ("v1", "v2")
            if hasattr(getattr(THEIRS, version), call.name)
        ],
        ids=str,
    )


@in_each_version(cases.GEOMETRY + cases.COLOUR + cases.CONVERSIONS)
def test_every_kind_of_image_gets_torchvisions_result_or_error(version, call):
    images = IMAGES | MASKS if version == "v2" else IMAGES

    if (version, str(call)) == ("v1", "rotate(90, expand=True)"):
        # Every pixel lies halfway between two here, and in float64 rounding noise picks between them.
        images = {kind: image for kind, image in images.items() if kind != "double"}

    def check(kind):
        ours, theirs = both(version, call.name, images[kind], *call.args, **call.kwargs)
        known = REFUSED_SOMEHOW if isinstance(ours, Exception) else ACCEPTED
        if not (isinstance(theirs, Exception) and (call.name, kind) in known):
            assert_same(ours, theirs, call.close)

    check_each({kind: kind for kind in images}, check)


@in_each_version(cases.REFUSED + cases.REFUSED_FOR_TENSORS)
def test_bad_arguments_raise_torchvisions_exception(version, call):
    def check(image):
        ours, theirs = both(version, call.name, image, *call.args, **call.kwargs)
        assert isinstance(theirs, Exception)
        assert_same(ours, theirs)

    kinds = ["uint8", "float"] + ["RGB"] * any(call is other for other in cases.REFUSED)
    check_each({kind: IMAGES[kind] for kind in kinds}, check)


@pytest.mark.slow
@pytest.mark.parametrize("call", cases.GEOMETRY + cases.COLOUR, ids=str)
def test_a_traced_array_counts_as_a_tensor(call):
    image = IMAGES["float batch" if call.name == "normalize" else "batch"]
    args, kwargs = map(ours_of, call.args), {key: ours_of(value) for key, value in call.kwargs.items()}

    def run(array):
        return getattr(OURS.v2, call.name)(array, *args, **kwargs)

    ours = attempt(run if call.name == "jpeg" else jax.jit(run), jnp.asarray(image.numpy()))
    assert isinstance(ours, Exception) or all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(ours))
    assert_same(ours, attempt(getattr(THEIRS.v2, call.name), image, *call.args, **call.kwargs), call.close)
