"""How the image terms of one input fit its tensor: the size, the layout, the colours and the type."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_bridge.camera.pictures import Size
from robot_bridge.errors import InputError
from robot_bridge.policy.contract import LARGEST_SIDE, USUAL_RESOLUTION, Term
from robot_bridge.policy.network import Tensor

CHANNEL_AXIS = {"chw": -3, "hwc": -1}
MOST_VALUES = 50_000_000  # In one input.


@dataclass(frozen=True)
class ImageFormat:
    """What a network takes at an input of pictures.

    Attributes:
        shape: The input's for one robot, with no size left open.
        dtype: Its type.
        size: Each picture's height and width.
        layout: chw or hwc.
        colours: rgb, bgr or gray.
    """

    shape: tuple[int, ...]
    dtype: Any
    size: Size
    layout: str
    colours: str

    @property
    def channels(self) -> int:
        """Of one picture."""
        return _channels(self.colours)

    def __str__(self) -> str:
        height, width = self.size
        return f"{self.colours} {width} wide and {height} high, {self.layout}, {np.dtype(self.dtype)}"


def image_format(terms: Sequence[Term], tensor: Tensor | None, by_frame: bool) -> ImageFormat:
    """The one way in which the terms' pictures fill `tensor`. Raises InputError if there is none, or several.

    Args:
        terms: All of one input. They agree in their size, layout and colours.
        tensor: The network's input, or None for a Python function, which takes what the terms state.
        by_frame: Whether the pictures are stacked tick by tick, and not camera by camera.
    """
    first, pictures = terms[0], sum(term.history for term in terms)
    if tensor is None:
        size = first.size or first.resolution or USUAL_RESOLUTION
        anything = Tensor("", (1, None, None, None), np.float32)
        return _checked(_filled_in(anything, size, first.layout or "chw", first.colours or "rgb", pictures), terms)
    if tensor.dtype is None:
        raise InputError("a type that holds no pictures.\nExport the network with floats or uint8 there.")
    if len(tensor.shape) < 3:
        raise InputError("no axes for a picture.\nExport the network with an input such as [1, 3, 480, 640].")
    choices = [first.colours] if first.colours else ["rgb", "gray"] if pictures == 1 else ["rgb"]
    layouts = [first.layout] if first.layout else list(CHANNEL_AXIS)
    # An open axis could hold the channels of any picture, so one that states them comes first.
    stated = [layout for layout in layouts if tensor.shape[CHANNEL_AXIS[layout]]]
    for candidates in (stated, layouts):
        for colours in choices:
            fitting = [layout for layout in candidates if _holds(tensor, layout, pictures, _channels(colours))]
            if len(fitting) > 1:
                raise InputError('channels either first or last.\nGive the term a "layout": "chw" or "hwc".')
            if fitting:
                found = _filled_in(tensor, first.size, fitting[0], colours, pictures)
                _require_stacking_order(found, terms, by_frame)
                return _checked(found, terms)
    raise InputError(
        f"no axis for the channels of {pictures} {choices[0]} picture{'s' * (pictures > 1)}.\n"
        'Give the input an image term for each camera, with its "history", and "colours": "gray" if it has none.'
    )


def _channels(colours: str) -> int:
    return 1 if colours == "gray" else 3


def _stacks(shape: Sequence[int | None]) -> int:
    """The places along the axes between the batch's and a picture's."""
    return math.prod(size or 1 for size in shape[:-3])


def _holds(tensor: Tensor, layout: str, pictures: int, channels: int) -> bool:
    each, left_over = divmod(pictures, _stacks(tensor.shape))
    return not left_over and tensor.shape[CHANNEL_AXIS[layout]] in (None, each * channels)


def _filled_in(tensor: Tensor, stated: Size | None, layout: str, colours: str, pictures: int) -> ImageFormat:
    own = tensor.shape[-2:] if layout == "chw" else tensor.shape[-3:-1]
    if stated is None and None in own:
        raise InputError('an open size.\nGive the term the "size" that it was trained at, as [height, width].')
    size = stated or (own[0] or 0, own[1] or 0)
    if any(side not in (None, wanted) for side, wanted in zip(own, size, strict=True)):
        raise InputError(f'another size than {list(size)}.\nLeave out "size", or give it as [height, width].')
    depth = pictures // _stacks(tensor.shape) * _channels(colours)
    picture = (depth, *size) if layout == "chw" else (*size, depth)
    return ImageFormat((*(side or 1 for side in tensor.shape[:-3]), *picture), tensor.dtype, size, layout, colours)


def _require_stacking_order(found: ImageFormat, terms: Sequence[Term], by_frame: bool) -> None:
    """An axis for time must not be filled with cameras, nor one for cameras with ticks."""
    outermost = next((size for size in found.shape[:-3] if size > 1), None)
    cameras, ticks = len(terms), terms[0].history
    if cameras != ticks and min(cameras, ticks) > 1 and outermost == (cameras if by_frame else ticks):
        other = "by_term" if by_frame else "by_frame"
        raise InputError(f'its cameras and ticks in the other order.\nGive the contract "history_layout": "{other}".')


def _checked(found: ImageFormat, terms: Sequence[Term]) -> ImageFormat:
    if max(found.size) > LARGEST_SIDE or math.prod(found.shape) > MOST_VALUES:
        raise InputError(f"over {LARGEST_SIDE} pixels a side or {MOST_VALUES:,} values.\nUse smaller pictures.")
    for term in terms:
        if any(isinstance(given, tuple) and len(given) != found.channels for given in (term.scale, term.offset)):
            raise InputError(f'{found.channels} channels.\nGive "scale" and "offset" one number, or one a channel.')
        if np.issubdtype(found.dtype, np.integer) and (term.scale != 1 or term.offset != 0):
            raise InputError('whole numbers, which get 0 to 255.\nLeave out the term\'s "scale" and "offset".')
    return found
