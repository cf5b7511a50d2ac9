"""Starts a local Ray and compares its results with this process's. test_ray.py runs it."""

import sys

import numpy as np

import native
from datarax_compat.integrations.ray import MapTransform
from native.integrations.ray import MapOperator
from tests.integrations import samples
from tests.integrations.samples import COUNT, SEED


def assert_as_local(dataset, function):
    expected = function(samples.ray_batch(samples.images(), list(range(COUNT))))
    rows = sorted(dataset.take_all(), key=lambda row: row["index"])
    assert [row["name"] for row in rows] == expected["name"].tolist()
    for row, image in zip(rows, expected["image"], strict=True):
        np.testing.assert_array_equal(row["image"], image, strict=True)


def main(folder):
    assert not {"ray", "grain", "torch"} & sys.modules.keys(), "Our imports brought in another library."
    import ray

    ray.init(
        address="local",
        num_cpus=2,
        num_gpus=0,
        # On a TPU machine, Ray would ask the cloud what kind it is.
        resources={"TPU": 0},
        include_dashboard=False,
        object_store_memory=100 << 20,
        _node_ip_address="127.0.0.1",
        _temp_dir=folder,
    )
    try:
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        rows = [
            {"image": image, "index": at, "name": f"{at}.png"} for at, image in enumerate(samples.images())
        ]
        few, many = (ray.data.from_items(rows, override_num_blocks=blocks) for blocks in (1, 5))
        own = MapTransform(samples.with_own_step(), seed=SEED, epoch=2)
        operator = MapOperator(samples.operator(), seed=SEED)
        ragged = MapOperator(native.RandomHorizontalFlip(), seed=SEED)
        for function, dataset, size in [(own, few, 5), (operator, many, 1), (ragged, many, 4)]:
            mapped = dataset.map_batches(function, batch_size=size, compute=ray.data.TaskPoolStrategy(size=1))
            assert_as_local(mapped, function)
        on_actors = many.map_batches(
            MapTransform,
            fn_constructor_args=[samples.with_own_step()],
            fn_constructor_kwargs={"seed": SEED, "epoch": 2},
            batch_size=2,
            num_cpus=0.5,
            compute=ray.data.ActorPoolStrategy(size=2),
        )
        assert_as_local(on_actors, own)
    finally:
        ray.shutdown()


if __name__ == "__main__":
    main(sys.argv[1])
