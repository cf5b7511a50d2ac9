"""A generator's state, and the bytes in which torch saves it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_WORDS = 624
_LAYOUT = np.dtype(
    {
        "names": ["seed", "left", "seeded", "next", "words", "spare_normal", "has_spare_normal"],
        "formats": ["u8", "i4", "i4", "u8", ("u8", _WORDS), "f8", "i4"],
        "offsets": [0, 8, 12, 16, 24, 5024, 5040],
        "itemsize": 5056,
    }
)


class State(NamedTuple):
    """The state of a Mersenne Twister, with the extra fields that torch keeps."""

    seed: int
    words: list[int]
    # The next word to use. Past the last one, the twister first makes a new set.
    position: int
    # Normals are made in pairs, and the second waits here for the next draw.
    spare_normal: float | None

    def to_bytes(self) -> np.ndarray:
        """The uint8 array that `torch.get_rng_state()` holds."""
        record = np.zeros(1, _LAYOUT)
        unused = self.position == _WORDS and self.words[0] == self.seed & 0xFFFFFFFF
        record[0] = (
            self.seed,
            _WORDS + 1 - self.position,
            1,
            0 if unused else self.position,
            self.words,
            self.spare_normal or 0.0,
            self.spare_normal is not None,
        )
        return record.view(np.uint8)

    @staticmethod
    def from_bytes(data: np.ndarray) -> State:
        if data.size != _LAYOUT.itemsize:
            raise RuntimeError(
                f"A CPU generator's state has {_LAYOUT.itemsize} bytes, but this one has {data.size}. "
                "Pass what get_rng_state() or Generator.get_state() returned."
            )
        record = np.frombuffer(data.tobytes(), _LAYOUT)[0]
        if not (record["seeded"] and 0 < record["left"] <= _WORDS):
            raise RuntimeError(
                "These bytes are not a generator's state. "
                "Pass what get_rng_state() or Generator.get_state() returned."
            )
        return State(
            int(record["seed"]),
            record["words"].astype(np.uint32).tolist(),
            _WORDS + 1 - int(record["left"]),
            float(record["spare_normal"]) if record["has_spare_normal"] else None,
        )
