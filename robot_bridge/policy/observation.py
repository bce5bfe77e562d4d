"""The one observation builder, for one robot or a thousand."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.errors import InputError
from robot_bridge.policy.contract import IMAGE, Bounds, Term
from robot_bridge.policy.joints import JointMap
from robot_bridge.policy.terms import KINDS, Tick
from robot_bridge.types import Array


def open_bounds(bounds: Bounds | None) -> tuple[float, float]:
    """Low and high, with infinity for an open side."""
    low, high = bounds or (None, None)
    return -np.inf if low is None else low, np.inf if high is None else high


class Observer:
    """Builds a contract's observation from each tick, and keeps its history.

    Terms are compiled into index and coefficient arrays, so a tick costs a few NumPy calls however many there are.
    Readings go side by side into one row. A gather, an affine map and a clip make a frame of it. Frames go into a
    ring, and a second gather lays the ring out as the network's inputs, one after another.

    Attributes:
        widths: The number of values in each of the network's inputs, other than those of images.
        terms: The term that each of those values comes from.
    """

    def __init__(self, joints: JointMap, robots: int) -> None:
        inputs = [terms for terms in joints.contract.inputs.values() if terms[0].kind != IMAGE]
        distinct = {_without_delay(term): term for group in inputs for term in group}
        terms = list(distinct.values())
        signals = [KINDS[term.kind].signal(term, joints) for term in terms]
        edges = np.cumsum([0, *(signal.width for signal in signals)])
        self._readings = np.zeros((robots, edges[-1]))
        self._readers = [
            (self._readings[:, start:end], signal.read, term.sensor or term.kind)
            for term, signal, (start, end) in zip(terms, signals, pairwise(edges), strict=True)
        ]
        self._unchecked = True  # Users write terms and sensors, so their first readings are checked.

        columns = [np.arange(s.width) if s.columns is None else s.columns for s in signals]
        self._columns = np.concatenate([start + own for start, own in zip(edges, columns, strict=False)])
        coefficients = [
            np.broadcast_arrays(own, s.gain, s.bias + np.asarray(term.offset), *open_bounds(term.clip), term.scale)[1:]
            for term, s, own in zip(terms, signals, columns, strict=True)
        ]
        self._gain, self._bias, self._low, self._high, self._scale = np.hstack(coefficients)[:, None]
        self._clips = any(term.clip for term in terms)

        ends = np.cumsum([len(own) for own in columns])
        places = dict(zip(distinct, np.split(np.arange(len(self._columns)), ends), strict=False))
        by_frame = joints.contract.history_layout == "by_frame"
        layouts = [_layout([(term, places[_without_delay(term)]) for term in group], by_frame) for group in inputs]
        self.widths = [sum(len(block.places) for block in layout) for layout in layouts]
        blocks = [block for layout in layouts for block in layout]
        self.terms = [block.term for block in blocks for _ in block.places]
        self._depth = max(block.age for block in blocks) + 1
        # Each frame is stored twice, so that the newest `depth` frames always lie together, newest first.
        self._ring = np.zeros((robots, 2 * self._depth, len(self._columns)), np.float32)
        self._flat_ring = self._ring.reshape(robots, -1)
        self._picks = np.concatenate([block.age * len(self._columns) + block.places for block in blocks])
        self._whole_clip = joints.contract.observation_clip
        self._normalisation = joints.contract.normalisation
        if self._normalisation:
            self._mean, self._std = np.array(self._normalisation.mean), np.array(self._normalisation.std)

    def observe(self, tick: Tick, clock: int) -> Array:
        """Shape (robots, sum of `widths`). A robot's first frame after its reset fills its whole history.

        `clock` counts ticks for the whole batch. A second call at the same `clock` replaces that tick's frame.
        """
        for slot, read, kind in self._readers:
            values = read(tick)
            if self._unchecked:
                _require_width(values, slot.shape, kind)
            slot[...] = values
        self._unchecked = False
        frame = self._readings.take(self._columns, axis=1)
        frame *= self._gain
        frame += self._bias
        if self._clips:
            np.minimum(np.maximum(frame, self._low, out=frame), self._high, out=frame)
        frame *= self._scale
        newest = -clock % self._depth
        self._ring[:, newest :: self._depth] = frame[:, None]
        if not isinstance(tick.count, int) or tick.count == 0:
            starting = np.broadcast_to(np.ravel(tick.count) == 0, len(frame))
            self._ring[starting] = frame[starting, None]
        observation = self._flat_ring.take(self._picks + newest * frame.shape[1], axis=1)
        if self._whole_clip:
            observation.clip(*open_bounds(self._whole_clip), out=observation)
        if self._normalisation:
            observation[...] = ((observation - self._mean) / self._std).clip(*open_bounds(self._normalisation.clip))
        return observation


def _require_width(values: ArrayLike | None, wanted: tuple[int, ...], name: str) -> None:
    """One number stands for all of a term's values, and one row for all robots."""
    if values is None or np.shape(values) not in ((), wanted, wanted[1:], (1, wanted[1])):
        found = "nothing" if values is None else f"the shape {np.shape(values)}"
        raise InputError(
            f"{name} gave {found}, and its term has {wanted[1]} values.\n"
            "Correct its width, or give one row of that many for each robot."
        )


def _without_delay(term: Term) -> str:
    """Terms that differ only in their delay share their place in a frame."""
    return repr(term.model_copy(update={"delay": 0}))


class _Block(NamedTuple):
    """A term's values of `age` ticks ago, which lie at `places` in that frame."""

    term: Term
    age: int
    places: Array


def _layout(terms: list[tuple[Term, Array]], by_frame: bool) -> list[_Block]:
    """One input's values, in order."""
    stacks = [[_Block(term, age, places) for age in term.ages] for term, places in terms]
    return [block for blocks in (zip(*stacks, strict=True) if by_frame else stacks) for block in blocks]
