import concurrent.futures


class AtOnce:
    """Threads that are always ahead of the consumer."""

    def submit(self, call, *arguments):
        (future := concurrent.futures.Future()).set_result(call(*arguments))
        return future

    def wait(self, futures, timeout=None):
        return True

    def stop(self, timeout=None):
        pass
