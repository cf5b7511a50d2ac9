"""Keyed draws: the same on the host and under jit, and distributed as torchvision's are."""

import copy
import functools

import jax
import numpy as np
import pytest
import torch
from scipy import stats
from torchvision.transforms import v2

import native
from native import Key
from tests.images import difference, photo
from tests.native.operators import replays
from tests.native.operators.cases import CASES, row
from tests.native.operators.forms import for_torchvision

SIZE = (37, 53)
# For each class, the row with the most arguments.
RANDOM = list(
    {
        type(case.ours): case for case in sorted(CASES, key=lambda case: len(case.label)) if case.ours._random
    }.values()
)
FALLBACKS = [
    row("RandomResizedCrop", 8, (0.8, 1.0), (2.0, 3.0)),
    row("RandomErasing", 1, (0.8, 1.0), replay=replays.erasing),
    row("RandomAffine", 40, (0.1, 0.3), (0.7, 1.4), (-9, 9, 3, 20)),
    row("ColorJitter", 0.4, 0.3, 0.2, 0.1, replay=replays.jitter),
    row("GaussianBlur", 5, (0.5, 2.0), replay=replays.blur),
]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.label for case in cases])


@each(RANDOM)
def test_a_key_draws_the_same_on_the_host_and_under_jit(case):
    keys = Key.of(5).child(np.arange(40))
    traced = jax.device_get(jax.jit(jax.vmap(lambda key: case.ours.draw(key, SIZE)))(keys))
    for place, key in enumerate(keys.each()):
        for ours, batch in zip(
            jax.tree.leaves(case.ours.draw(key, SIZE)), jax.tree.leaves(traced), strict=True
        ):
            exact = batch.dtype.kind != "f"
            np.testing.assert_allclose(
                ours, batch[place], rtol=0 if exact else 1e-4, atol=0 if exact else 1e-5
            )


def first_bin(values, at):
    """Posterize has one magnitude in several bins, and a replay can only tell the magnitude."""
    return 0 if values is None else values.index(values[at])


def columns(operator, draws):
    """Each number that is drawn, over all the draws. What has no effect on the image is left out."""
    table = {}
    space = list(operator._space.magnitudes(SIZE).values()) if "operations" in draws[0] else None
    for params in draws:
        params = {name: value for name, value in params.items() if name not in ("noise", "permutation")}
        if "displacement" in params:
            field = params.pop("displacement").reshape(*SIZE, 2)
            params = {"points": field[[0, 18], [0, 26]], "slopes": field[19, 27] - field[[18, 19], [27, 26]]}
        if params.get("height") == 0:
            params |= {"top": 0, "left": 0}
        if "operations" in params:
            taken = [np.ravel(params[name]) for name in ("operations", "bins", "signs")]
            steps = [
                (
                    op,
                    first_bin(space[op].values, at) if op >= 0 else 0,
                    sign * (op >= 0 and at > 0 and space[op].signed),
                )
                for op, at, sign in zip(*taken, strict=True)
            ]
            steps.sort(key=lambda step: step[0] < 0 and isinstance(operator, native.AutoAugment))
            params = {"steps": np.array(steps), "weights": params.get("weights", 0)}
        for name, value in params.items():
            table.setdefault(name, []).append(jax.tree.leaves(value))
    flat = {name: np.array(rows, float).reshape(len(draws), -1) for name, rows in table.items()}
    return {f"{name}[{place}]": column for name in flat for place, column in enumerate(flat[name].T)}


def without_pixels(transform):
    """A copy that draws as torchvision's v2 transform does, and then hands the image back."""
    lazy = copy.copy(transform)
    vars(lazy).update(transform=lambda image, params: image)
    vars(lazy).update(_apply_image_or_video_transform=lambda image, *args, **options: image)
    return lazy


def differences(case, operator):
    """The names of the numbers that `operator` draws otherwise than the case's torchvision transform."""
    count = {native.AugMix: 600, native.ElasticTransform: 600}.get(type(operator), 2500)
    sample, reference = for_torchvision(photo(*SIZE), case.paths[0]), without_pixels(case.theirs)
    torch.manual_seed(0)
    theirs = columns(operator, [case.replay(reference, sample)[1] for _ in range(count)])
    ours = columns(
        operator, [operator.draw(key, SIZE) for key in Key.of(0).child(np.arange(2 * count)).each()]
    )
    assert ours.keys() == theirs.keys()
    return [name for name in ours if not alike(np.float32(ours[name]), np.float32(theirs[name]))]


def alike(ours, theirs):
    seen = np.union1d(ours, theirs)
    if len(seen) < 12:
        counts = [(values[:, None] == seen).sum(axis=0) for values in (ours, theirs)]
        return stats.chi2_contingency(counts).pvalue > 1e-4
    # The first test sees any large gap, and the others a small change of the mean or of the spread.
    tests = functools.partial(stats.ks_2samp, method="asymp"), stats.ttest_ind, stats.levene
    return all(test(np.float64(ours), np.float64(theirs)).pvalue > 1e-4 for test in tests)


@each([*RANDOM, *FALLBACKS])
def test_keyed_draws_are_distributed_as_torchvisions(case):
    assert not differences(case, case.ours)


@pytest.mark.parametrize(
    ("case", "wrong"),
    [
        (row("RandomRotation", 30), native.RandomRotation(27)),
        (row("RandomRotation", 30), native.RandomRotation((-27.5, 32.5))),
        (row("RandomHorizontalFlip", replay=replays.sometimes), native.RandomHorizontalFlip(0.57)),
    ],
    ids=["a tenth narrower", "moved by 4%", "likelier"],
)
def test_a_slightly_wrong_distribution_is_noticed(case, wrong):
    assert differences(case, wrong)


@pytest.mark.parametrize("alpha", [0.02, 0.2, 1.0, 8.0])
def test_dirichlet_shares_follow_beta(alpha):
    shares = np.array([Key.of(seed).dirichlet(alpha, 3) for seed in range(2000)])
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-6)
    bounds = [0, 1e-6, 0.05, 0.2, 0.3, 0.4, 0.6, 0.95, 1]
    expected = np.diff(stats.beta(alpha, 2 * alpha).cdf(bounds)) * len(shares)
    for column in shares.T:
        assert np.all(np.abs(np.histogram(column, bounds)[0] - expected) <= 4 * np.sqrt(expected) + 1)


def test_cutmix_draws_boxes_as_torchvision_does():
    torch.manual_seed(0)
    images, reference = [torch.zeros(1, 3, *SIZE)], v2.CutMix(alpha=0.7)
    theirs = np.array([reference.make_params(images)["box"] for _ in range(1500)])
    operator = native.CutMix(alpha=0.7)
    ours = np.array([operator.draw(seed, SIZE)["box"] for seed in range(1500)])
    for measure in (*np.eye(4), [-1, 0, 1, 0], [0, -1, 0, 1]):
        assert stats.ks_2samp(ours @ measure, theirs @ measure).pvalue > 1e-3


def test_every_order_of_channels_is_as_likely():
    operator, sample = native.RandomChannelPermutation(), {"image": np.arange(3).reshape(1, 1, 3)}
    orders = [operator.apply(sample, operator.draw(seed, (1, 1)))["image"].ravel() for seed in range(900)]
    kinds, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(kinds) == 6 and stats.chisquare(counts).pvalue > 1e-3


def test_keyed_noise_is_normal():
    grey = {"image": np.zeros((60, 60, 3), np.float32)}
    noisy, erasing = native.GaussianNoise(0.2, 3.0, clip=False), native.RandomErasing(1, value="random")
    assert (
        stats.kstest(
            noisy.apply(grey, noisy.draw(0, (60, 60)))["image"].ravel(), stats.norm(0.2, 3).cdf
        ).pvalue
        > 1e-3
    )
    erased = erasing.apply(grey, erasing.draw(0, (60, 60)))["image"]
    assert stats.kstest(erased[erased != 0], stats.norm.cdf).pvalue > 1e-3


def test_a_batch_gets_the_noise_and_shuffles_that_the_host_gives():
    # The reflections also show that a draw isn't fused into them, which takes minutes to compile.
    steps = [
        native.RandomErasing(0.8, value="random"),
        native.Pad(2, padding_mode="reflect"),
        native.GaussianNoise(),
        native.GaussianBlur(5),
        native.RandomChannelPermutation(),
    ]
    chain, image = native.sequential(steps), photo(*SIZE) / np.float32(255)
    batch = chain({"image": np.stack([image] * 6)}, key=3)["image"]
    for place, result in enumerate(np.asarray(batch)):
        assert difference(result, chain.apply({"image": image}, Key.of(3).child(place))["image"]).max() < 1e-4


def test_the_strongest_perspective_of_a_tiny_image_is_always_finite():
    operator = native.RandomPerspective(1.0, 1.0)
    for size in ((1, 1), (2, 5), (4, 4)):
        assert all(np.isfinite(operator.draw(seed, size)["coefficients"]).all() for seed in range(150))
