"""Carrying an exception from a worker to the main process."""

import pickle
import traceback
from typing import NamedTuple

import cloudpickle


class Raised(NamedTuple):
    """An exception in a form that can always be pickled."""

    pickled: bytes | None
    kind: type[BaseException]
    text: str
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> "Raised":
        # The class goes apart from the rest, since it must come back as the main process's own.
        attributes = vars(error) | ({"strerror": error.strerror} if isinstance(error, OSError) else {})
        try:
            pickled = cloudpickle.dumps((error.args, attributes, error.__reduce__()[1]))
        except Exception:
            pickled = None
        return cls(pickled, type(error), str(error), "".join(traceback.format_exception(error)))

    def rebuild(self, worker_id: int) -> BaseException:
        """The error with its type and attributes, whatever its constructor takes, caused by its trace."""
        try:
            args, attributes, arguments = pickle.loads(self.pickled or b"")
        except Exception:
            args, attributes, arguments = (self.text,), {}, ()
        try:
            error = self.kind(*arguments)
        except Exception:
            error = self.kind.__new__(self.kind)
        error.args = args
        for name, value in attributes.items():
            setattr(error, name, value)
        if self.text not in str(error) and not isinstance(error, KeyError):
            error.add_note(self.text)
        error.__cause__ = WorkerTraceback(f"in DataLoader worker {worker_id}:\n{self.trace}")
        return error


class WorkerTraceback(Exception):
    """Shows where in a worker the error that it caused was raised."""
