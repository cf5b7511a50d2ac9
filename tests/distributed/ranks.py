"""Two real processes on loopback, which join a job through the library named on the command line."""

import multiprocessing
import os
import socket
import sys
from concurrent.futures import ProcessPoolExecutor

import jax

from datarax_compat import distributed


def answers():
    return distributed.get_rank(), distributed.get_world_size(), distributed.is_initialized()


def answers_of_a_fork():
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(answers).result()


def member(library, rank, port):
    # Had this started a backend, JAX would refuse to initialise.
    assert answers() == (0, 1, False)
    assert "torch" not in sys.modules
    if library == "jax":
        jax.distributed.initialize(f"127.0.0.1:{port}", 2, rank, coordinator_bind_address=f"127.0.0.1:{port}")
    else:
        import torch.distributed

        assert answers() == (0, 1, False)
        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        torch.distributed.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
        second = torch.distributed.new_group([1])
        assert (distributed.get_rank(second), distributed.get_world_size(second)) == [(-1, -1), (0, 1)][rank]
    assert answers() == answers_of_a_fork() == (rank, 2, True)
    if library == "jax":
        jax.distributed.shutdown()
    else:
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
        assert answers() == (0, 1, False)


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        list(pool.map(member, [sys.argv[1]] * 2, range(2), [port] * 2))
