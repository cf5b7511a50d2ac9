import importlib.util

import pytest

from datarax_compat import distributed
from tests.distributed.launch import run_alone


@pytest.mark.parametrize("library", ["jax", "torch"])
def test_ranks_follow_the_library_that_started_the_job(library):
    run_alone(["-m", "tests.distributed.ranks", library])


def test_a_worker_gives_the_answers_of_its_parent(monkeypatch):
    monkeypatch.setattr(distributed, "_inherited", distributed._inherited)
    distributed._inherit(2, 3, True)
    assert (distributed.get_rank(), distributed.get_world_size()) == (2, 3)
    assert distributed.is_available() and distributed.is_initialized()


def test_a_group_is_refused_without_torchs_job():
    with pytest.raises(ValueError, match="Leave group out"):
        distributed.get_rank("replicas")


def test_a_collective_says_where_to_look():
    with pytest.raises(AttributeError, match="multihost_utils"):
        distributed.all_reduce  # noqa: B018


def test_accelerate_lightning_and_fabric_split_the_loader_as_they_split_torchs(tmp_path):
    if not all(map(importlib.util.find_spec, ["accelerate", "lightning"])):
        pytest.skip("Accelerate or Lightning isn't installed")
    run_alone(["-m", "tests.distributed.trainers", tmp_path])
