import concurrent.futures


class AtOnce(concurrent.futures.Executor):
    """Threads that are always ahead of the consumer."""

    def submit(self, call, *arguments):
        (future := concurrent.futures.Future()).set_result(call(*arguments))
        return future
