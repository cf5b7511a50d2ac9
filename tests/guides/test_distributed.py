import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from tests.guides.blocks import GUIDES, run


def summary():
    """What the "after" side leaves in one process."""
    after = run("distributed", "After")
    return {
        "kernel": np.asarray(after["model"].kernel[...]).tolist(),
        "counts": [after["correct"], after["seen"]],
        "shards": [len(shard.data) for shard in after["images"].addressable_shards],
        "indices": list(after["sampler"]),
    }


@pytest.fixture
def alone(monkeypatch):
    monkeypatch.delenv("COORDINATOR", raising=False)
    return summary()


def test_the_torch_side_trains_as_one_rank_and_the_sampler_keeps_its_indices(alone):
    from torch import distributed

    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        before = run("distributed", "Before")
    finally:
        distributed.destroy_process_group()
    assert before["model"].module.weight.grad.any()
    assert alone["indices"] == list(before["sampler"])
    assert alone["counts"][1] == len(before["photos"])


def test_two_machines_with_two_devices_each_learn_what_one_device_does(alone):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {
        "COORDINATOR": address,
        "JAX_COORDINATOR_BIND_ADDRESS": address,
        "WORLD_SIZE": "2",
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "2",
        "PYTHONPATH": str(GUIDES.parent),
    }
    command = [sys.executable, "-m", __name__]
    processes = [
        subprocess.Popen(command, env=environment | {"RANK": rank}, stdout=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    try:
        printed = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert [process.returncode for process in processes] == [0, 0]
    for rank, text in enumerate(printed):
        result = json.loads(next(line for line in text.splitlines() if line.startswith("{")))
        np.testing.assert_allclose(result["kernel"], alone["kernel"], atol=1e-6)
        assert (result["counts"], result["shards"]) == (alone["counts"], [2, 2])
        assert result["indices"] == alone["indices"][rank::2]


if __name__ == "__main__":
    print(json.dumps(summary()))
