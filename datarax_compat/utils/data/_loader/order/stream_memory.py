"""What a stream with no `state_dict` keeps from one pass to the next, such as a count or an open file.

Replaying every earlier pass would restore all of that, but would read the data again for each epoch. So
values are stored where they can be, and only a pass that has changed something else is replayed.
"""

import collections
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from datarax_compat.utils.data._loader.order.parts import attributes_of
from datarax_compat.utils.data._loader.order.remembered import (
    MOST_PASSES,
    EarlierPass,
    Remembered,
    nothing_remembered,
)
from datarax_compat.utils.data._loader.order.stored_values import PLAIN
from datarax_compat.utils.data._loader.order.stream_values import (
    Look,
    Seen,
    is_mutable,
    is_number,
    look_at,
    put,
    put_back,
    remove,
    stored,
)

_MARKERS = (bool, str, bytes, tuple, type(None), set, dict, collections.deque)
"""A stream may note in one of these that it has set something up, perhaps outside itself."""


class StreamMemory:
    """Follows the passes over one process's copy of a stream."""

    def __init__(self) -> None:
        self._first: Look = {}
        self._passes: list[EarlierPass] = []
        self._replayed: Look = {}
        """The stream as replaying those passes leaves it."""
        self._expected: tuple[Remembered, Look] | None = None
        self._start: Look = {}
        self._early: Look = {}
        """After the first batch of the pass that is under way."""
        self._early_samples = self._samples = 0
        self._draws: Callable[[], Any] = dict
        self._so_far = nothing_remembered()
        self._from_loop: set[str] = set()
        self._loop_values: Look = {}
        """Those, as the pass found them, until its replay is over."""
        self._between: dict[str, Any] = {}
        """The plain attributes, as the latest batch has left them."""
        self._helpers: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return StreamMemory, ()

    def expect(self, stream: Any, remembered: Remembered) -> None:
        """Have the next pass begin from there. Numbers go back now, so the program can still change them."""
        now, values = self._catch_up(stream), remembered["values"]
        numbers = [path for path in now if is_number(now[path].value) and is_number(values.get(path))]
        put(stream, {path: values[path] for path in numbers} | remembered["from_loop"])
        self._expected, self._from_loop = (remembered, look_at(stream)), set(remembered["from_loop"])

    def begin_pass(
        self,
        stream: Any,
        remembered: Remembered | None,
        is_resumed: bool,
        replaying: Callable[[EarlierPass], AbstractContextManager[None]],
    ) -> None:
        """Go back to what is remembered or expected, if anything. `replaying` reads a pass on entry."""
        now, told = self._catch_up(stream), {}
        if self._expected is not None:
            (remembered, loaded), self._expected = self._expected, None
            # What the program has set since loading wins, except over a pass that is under way.
            fixed = remembered["values"] if is_resumed else {}
            told = {path: now[path] for path in _changed(loaded, now) if path not in fixed}
            # A number may be the coming epoch's, but anything else is a setting that the replays need too.
            self._first |= {path: seen for path, seen in told.items() if not is_number(seen.value)}
            self._loop_values = self._set_by_loop(now)
        if remembered is not None:
            self._restore(stream, remembered, replaying)
            put_back(stream, told)
            now = look_at(stream)
        self._start, self._between, self._so_far = now, {}, self._remembered(now)
        self._helpers = {path for path, seen in now.items() if seen.is_helper}

    def before_batch(self, stream: Any) -> None:
        """What changes while the stream isn't running, such as a shared count of steps, is the loop's."""
        if found := self._loop_values:
            # One that the replay has moved is the stream's after all, as when a thread of its own sets it.
            moved, self._loop_values = _changed(self._start, look_at(stream)), {}
            put_back(stream, {path: seen for path, seen in found.items() if path not in moved})
        left = self._between
        self._from_loop |= {path for path, new in self._plain("", stream) if left.get(path, new) is not new}

    def after_batch(
        self, stream: Any, samples: int, ended: bool, draws: Callable[[], Any]
    ) -> Remembered | None:
        """What the pass has left, which until it has ended is what it began with. None if told before."""
        self._samples, self._draws, self._between = samples, draws, dict(self._plain("", stream))
        if self._early and not ended:
            return None
        now = look_at(stream)
        if not self._early:
            self._early, self._early_samples = now, samples
            changed = [path for path, seen in now.items() if not seen.equals(self._start.get(path))]
            self._so_far["unfinished"] = changed + [path for path in self._start if self._is_advanced(path)]
        if not ended:
            return self._so_far
        self._end_pass(now, None)
        return self._remembered(now)

    def at_checkpoint(self, stream: Any, remembered: Remembered) -> Remembered:
        """The same, with what the program has changed since. Only for a stream of its own process."""
        if self._expected is not None or not self._first:
            return remembered
        now = look_at(stream)
        latest = (remembered if self._early else self._remembered(now)).copy()
        latest["from_loop"] = {path: seen.value for path, seen in self._set_by_loop(now).items()}
        return latest

    def _remembered(self, now: Look) -> Remembered:
        values = _changes(self._replayed, now)
        return {"passes": self._passes, "values": values, "unfinished": [], "from_loop": {}}

    def _set_by_loop(self, now: Look) -> Look:
        paths = sorted(self._from_loop & now.keys())
        return {path: now[path] for path in paths if now[path].is_storable and now[path].kind in PLAIN}

    def _plain(self, path: str, helper: Any) -> Iterator[tuple[str, Any]]:
        for name, value in attributes_of(helper).items():
            if type(value) in PLAIN:
                yield f"{path}.{name}", value
            elif f"{path}.{name}" in self._helpers:
                yield from self._plain(f"{path}.{name}", value)

    def _catch_up(self, stream: Any) -> Look:
        """A look at the stream, whose last pass the program may have left early."""
        now = look_at(stream)
        if not self._first:
            self._first = self._replayed = now
        if self._early:
            self._end_pass(now, self._samples)
        return now

    def _end_pass(self, now: Look, samples: int | None) -> None:
        start, early = self._start, self._early
        counts = collections.Counter(path for each in self._passes for path in each["paths"])
        # A pass that replaces something as it begins has no use for the old one, unless that was still open
        # or earlier passes went on from it.
        went_on = {
            path
            for path, seen in start.items()
            if seen.is_open or counts[path] > 1 or _is_kept(path, start, early)
        }
        # A table may be made from the last one, as by `self.table = self.table.sample(frac=1)`.
        went_on |= {path for path, seen in now.items() if _is_table(seen) and _is_kept(path, early, now)}
        paths = _unstorable_changes(start, now, went_on, counts)
        # A number that a pass sets as it begins may be one process's own, such as a rank or a descriptor.
        paths += [path for path in early if not counts[path] and _is_new_number(start.get(path), early[path])]
        if paths and len(self._passes) <= MOST_PASSES:
            is_early = not _unstorable_changes(early, now, set(early), counts)
            samples, self._replayed = (self._early_samples, early) if is_early else (samples, now)
            # A resumed program may have set these by itself, and the replay must not go on from that.
            found = {path: start[path] for path in paths if path in start and start[path].is_storable}
            values = self._so_far["values"] | {
                path: stored(seen, None)
                for path, seen in found.items()
                if seen.value is None or is_number(seen.value)
            }
            earlier = EarlierPass(paths=paths, values=values, samples=samples, draws=self._draws())
            self._passes = [*self._passes, earlier]
        self._early, self._draws = {}, dict

    def _is_advanced(self, path: str) -> bool:
        return self._start[path].is_moving and _is_kept(path, self._start, self._early)

    def _restore(
        self,
        stream: Any,
        remembered: Remembered,
        replaying: Callable[[EarlierPass], AbstractContextManager[None]],
    ) -> None:
        # Both runs may have begun alike, as with a look at one batch.
        if remembered["passes"][: len(self._passes)] != self._passes:
            self._undo_passes(stream)
        for earlier in remembered["passes"][len(self._passes) :]:
            _go_back(stream, self._replayed)
            # A number that the pass began without was still the class's.
            new = [path for path in earlier["paths"] if path not in earlier["values"]]
            remove(stream, [path for path in new if _is_own_number(path, self._replayed)])
            put(stream, earlier["values"])
            with replaying(earlier):
                self._passes, self._replayed = [*self._passes, earlier], look_at(stream)
        _go_back(stream, self._replayed)
        put(stream, remembered["values"])

    def _undo_passes(self, stream: Any) -> None:
        paths = {path for each in self._passes for path in each["paths"]}
        if stuck := sorted(path for path in paths & self._first.keys() if not self._first[path].is_storable):
            name = type(stream).__name__
            raise RuntimeError(
                f"Can't resume: this {name} has been read already, which has changed {name}{stuck[0]} for "
                f"good. Load the state into a loader over a new {name}."
            )
        _go_back(stream, self._first, paths)
        self._passes, self._replayed = [], self._first


def _is_kept(path: str, before: Look, after: Look) -> bool:
    return path in before and path in after and before[path].identity == after[path].identity


def _is_table(seen: Seen) -> bool:
    """Whether it is another library's collection, and no handle."""
    is_unseen = seen.contents is None and not seen.is_helper
    return is_unseen and hasattr(seen.kind, "__len__") and not hasattr(seen.kind, "close")


def _is_new_number(old: Seen | None, new: Seen) -> bool:
    return is_number(new.value) and not new.equals(old)


def _is_own_number(path: str, look: Look) -> bool:
    return path in look and is_number(look[path].value) and _is_attribute(path, look)


def _unstorable_changes(before: Look, after: Look, went_on: set[str], replayed: dict[str, int]) -> list[str]:
    """The paths that only a replay can take from one look to the other.

    Args:
        went_on: the paths whose object was in use, so that it counts if that has moved or been replaced.
        replayed: those for which earlier passes are replayed.
    """
    objects = {seen.identity for seen in before.values() if not seen.is_storable}
    paths = [path for path in before if path not in after and _is_attribute(path, after)]
    for path, seen in after.items():
        old = before.get(path)
        if seen.is_storable:
            needs_replay = not seen.equals(old) and _is_set_up(old, seen, path not in replayed)
        elif old is None or not seen.equals(old):
            needs_replay = True
        elif seen.identity == old.identity:
            needs_replay = old.is_moving or seen.is_moving
        elif old.is_spent and seen.is_spent:
            needs_replay = False
        else:
            needs_replay = path in went_on or seen.is_open or seen.identity in objects
        # What is inside a part that is named already would only make the state longer.
        if needs_replay and (old is not None or _is_attribute(path, before)):
            paths.append(path)
    return paths


def _is_set_up(old: Seen | None, new: Seen, is_first_change: bool) -> bool:
    """Whether a change that could be stored is better made by the stream itself."""
    if is_number(new.value):
        return False
    if isinstance(new.value, _MARKERS) and is_first_change:
        return True
    return is_mutable(new.value) and not _has_type_of(new, old)


def _is_attribute(path: str, look: Look) -> bool:
    """Whether the look has a helper that could hold it."""
    owner = look.get(path.rpartition(".")[0])
    return owner is not None and owner.is_helper


def _changed(before: Look, after: Look) -> list[str]:
    return [path for path, seen in after.items() if seen.is_storable and not seen.equals(before.get(path))]


def _changes(before: Look, after: Look) -> dict[str, Any]:
    """What to store. A container that no replay makes is from the program, which will set it again."""
    return {
        path: stored(after[path], before.get(path))
        for path in _changed(before, after)
        if not is_mutable(after[path].value) or _has_type_of(after[path], before.get(path))
    }


def _has_type_of(seen: Seen, other: Seen | None) -> bool:
    return other is not None and other.kind is seen.kind


def _go_back(stream: Any, look: Look, unstorable: set[str] | None = None) -> None:
    """Undo the changes since a look: those that could be stored, and those at the paths `unstorable`."""
    now = look_at(stream)
    paths = {path for path in now if now[path].is_storable or path in (unstorable or ())}
    remove(stream, [path for path in paths if path not in look and _is_attribute(path, look)])
    put_back(stream, {path: look[path] for path in _changed(now, look) if path in paths})
