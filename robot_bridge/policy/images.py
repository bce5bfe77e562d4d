"""Image terms at work: from cameras' pictures to one input of a network."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from robot_bridge.camera.pictures import Size, in_colours, is_picture, resized
from robot_bridge.errors import InputError
from robot_bridge.policy.contract import USUAL_RESOLUTION, Term
from robot_bridge.policy.image_format import CHANNEL_AXIS, ImageFormat
from robot_bridge.policy.observation import open_bounds
from robot_bridge.types import Array

BRIGHTEST = 255


class CameraNeeds(NamedTuple):
    """What a policy asks of one camera.

    Attributes:
        resolution: The height and width to set a device to.
        detail: The smallest size in those proportions that loses nothing, which is all that need be rendered.
    """

    resolution: Size = USUAL_RESOLUTION
    detail: Size = USUAL_RESOLUTION


class ImageInput:
    """The pictures of one input at one tick. They become the network's values only when indexed by a robot.

    That is most of the work, so it can happen on the network's thread, and a batch never holds all robots' floats.
    """

    def __init__(self, form: ImageFormat, stack: Sequence[tuple[Term, Array]]) -> None:
        self._form, self._stack = form, stack

    def __getitem__(self, robot: int) -> Array:
        """That robot's values, in the shape and type of the network's input."""
        form, axis = self._form, CHANNEL_AXIS[self._form.layout]
        planes = np.stack([self._values(term, pictures[robot]) for term, pictures in self._stack])
        if form.layout == "chw":
            planes = np.moveaxis(planes, -1, -3)
        sharing_an_axis = planes.reshape(-1, form.shape[axis] // form.channels, *planes.shape[1:])
        return np.ascontiguousarray(np.moveaxis(sharing_an_axis, 1, axis - 1), form.dtype).reshape(form.shape)

    def of_all_robots(self) -> Array:
        """The values of every robot, along a first axis."""
        values = np.stack([self[robot] for robot in range(len(self._stack[0][1]))])
        return values[:, 0] if values.ndim > 4 and values.shape[1] == 1 else values

    def _values(self, term: Term, picture: Array) -> Array:
        values = picture
        if np.issubdtype(self._form.dtype, np.floating):
            values = picture / np.float32(BRIGHTEST)
        if term.offset:
            values = values + np.asarray(term.offset, np.float32)
        if term.clip:
            values = values.clip(*open_bounds(term.clip))
        return values if term.scale == 1 else values * np.asarray(term.scale, np.float32)


class ImageObserver:
    """Crops and shrinks the pictures of one input's terms, and keeps their history.

    Attributes:
        has_history: Whether it must observe every tick. If not, it need only see those in which the network is asked.
    """

    def __init__(self, terms: Sequence[Term], form: ImageFormat, by_frame: bool, robots: int) -> None:
        self.terms, self.form, self._robots = terms, form, robots
        self.has_history = any(term.history + term.delay > 1 for term in terms)
        self._past: list[list[Array]] = [[] for _ in terms]  # Newest first; (robots, height, width, channels).
        self._clock = -1
        self._last: dict[Term, tuple[Array, Array]] = {}
        stacks = [[(index, age) for age in term.ages] for index, term in enumerate(terms)]
        self._order = [place for group in (zip(*stacks, strict=True) if by_frame else stacks) for place in group]

    def observe(self, images: Mapping[str, Array], count: int | Array, clock: int) -> None:
        """Take this tick's pictures. A robot's first after its reset, where `count` is 0, fills its whole history.

        `clock` counts ticks for the whole batch. A second call at the same `clock` replaces that tick's pictures.
        """
        is_new = np.broadcast_to(np.equal(count, 0), (self._robots, 1)).reshape(-1, 1, 1, 1)
        for term, past in zip(self.terms, self._past, strict=True):
            newest, depth = self._shrunk(term, images), term.history + term.delay
            if is_new.all() or not past:
                past[:] = [newest] * depth
                continue
            older = past[1:] if clock == self._clock else past[:-1]
            past[:] = [newest, *([np.where(is_new, newest, old) for old in older] if is_new.any() else older)]
        self._clock = clock

    def input(self) -> ImageInput:
        """What has been observed. Later ticks do not change it."""
        return ImageInput(self.form, [(self.terms[index], self._past[index][age]) for index, age in self._order])

    def blank(self) -> ImageInput:
        """Black pictures, to try a network with."""
        black = np.zeros((self._robots, *self.form.size, self.form.channels), np.uint8)
        return ImageInput(self.form, [(self.terms[index], black) for index, _ in self._order])

    def _shrunk(self, term: Term, images: Mapping[str, Array]) -> Array:
        given, size = np.asarray(images[str(term.camera)]), self.form.size
        if term in self._last and self._last[term][0] is given and not given.flags.writeable:
            return self._last[term][1]
        pictures = given if given.ndim > 3 else given[None]
        if len(pictures) not in (1, self._robots) or not is_picture(pictures[0]):
            raise InputError(
                f"the camera {term.camera} gave {given.dtype} of shape {given.shape}.\n"
                "Give uint8 RGB of shape (height, width, 3), or one such picture for each robot."
            )
        rows, columns = cropping(term, pictures.shape[1:3], size)
        shrunk = [in_colours(resized(one[rows, columns], size, term.resize), self.form.colours) for one in pictures]
        self._last[term] = given, np.broadcast_to(np.stack(shrunk), (self._robots, *shrunk[0].shape))
        return self._last[term][1]


def cropping(term: Term, whole: Sequence[int], size: Size) -> tuple[slice, slice]:
    """The rows and columns that the term keeps of a picture of the size `whole`, on its way to `size`."""
    top, left, height, width = term.crop if isinstance(term.crop, tuple) else (0.0, 0.0, 1.0, 1.0)
    if term.crop == "centre":
        zoom = min(whole[0] / size[0], whole[1] / size[1])
        height, width = zoom * size[0] / whole[0], zoom * size[1] / whole[1]
        top, left = (1 - height) / 2, (1 - width) / 2
    return _span(top, height, whole[0]), _span(left, width, whole[1])


def _span(start: float, length: float, pixels: int) -> slice:
    first = min(round(start * pixels), pixels - 1)
    return slice(first, min(first + max(round(length * pixels), 1), pixels))


def kept_size(term: Term, whole: Sequence[int], size: Size) -> Size:
    """The size of what `cropping` keeps."""
    rows, columns = cropping(term, whole, size)
    return rows.stop - rows.start, columns.stop - columns.start


def camera_needs(term: Term, size: Size) -> CameraNeeds:
    """What a term whose pictures end up at `size` asks of its camera."""
    is_a_cameras_size = size[0] != size[1] and size[1] >= USUAL_RESOLUTION[1] and not term.crop
    resolution = term.resolution or (size if is_a_cameras_size else USUAL_RESOLUTION)
    height, width = kept_size(term, resolution, size)
    share = min(max(size[0] / height, size[1] / width), 1.0)
    return CameraNeeds(resolution, (round(share * resolution[0]), round(share * resolution[1])))
