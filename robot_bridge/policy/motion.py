"""A periodic motion that a policy means to follow, so that `evaluate` can score its tracking."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from robot_bridge.files import Document
from robot_bridge.types import Array


class Wave(Document):
    """One cosine of a motion."""

    period: float = Field(gt=0, description="Seconds")
    amplitude: tuple[float, ...] = Field(description="Radians for each of the robot's joints, in its order")


class Motion(Document):
    """A periodic motion in rad: `angle = centre + sum(amplitude * cos(2 pi t / period))`, from the first tick."""

    centre: tuple[float, ...]
    waves: tuple[Wave, ...] = Field((), max_length=64)

    @model_validator(mode="after")
    def _covers_the_same_joints(self) -> Self:
        if any(len(wave.amplitude) != len(self.centre) for wave in self.waves):
            raise ValueError("each wave needs as many amplitudes as there are centres")
        return self

    def angles(self, t: Array) -> Array:
        """The angles at the times `t`, in s. Shape (times, joints)."""
        waves = (np.outer(np.cos(2 * np.pi * t / wave.period), wave.amplitude) for wave in self.waves)
        return sum(waves, np.tile(self.centre, (len(t), 1)))
