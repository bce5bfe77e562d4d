"""Whether a legged robot really hangs on a stand.

Open foot switches alone prove nothing: an unplugged or a fallen robot shows them too.
"""

import math

import numpy as np

from robot_bridge.identify.excitation.signals import glide
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.robot.state import State
from robot_bridge.runtime.safety.monitors import Lasting
from robot_bridge.runtime.safety.stops import Reason, Stop
from robot_bridge.runtime.session import Session
from robot_bridge.types import Array

MOST_LEAN = math.radians(25)
PROBE, PROBE_SECONDS = 0.06, 0.7  # rad at the ankles: too little to topple a robot that stands.
PROBE_TILT, MOST_TILT = 0.02, 0.12  # rad that the trunk may turn. A stand gives a little under the whole motion.
ADVICE = "Hang it upright on a firm stand, with its legs and head free to swing."


class Stand:
    """Watches that a session's robot hangs freely, and raises Stop if not. Making one checks without moving."""

    def __init__(self, session: Session) -> None:
        self._session, self._title = session, session.robot.title
        self._touching, self._tilted = Lasting(0.1, samples=3), Lasting(0.06, samples=3)
        self._hung_at = self._upright()

    def probe(self) -> None:
        """Tip both feet a little each way. On a floor, the trunk tips instead."""
        session = self._session
        self._hung_at, start = self._upright(), session.target
        tipped = _tipping(session)
        for begin, end in ((0, 1), (1, -1), (-1, 0)):
            for goal in glide(start + begin * tipped, start + end * tipped, PROBE_SECONDS, session.rate):
                self.watch(session.step(goal), PROBE_TILT)
        session.set_on_stand(True)

    def watch(self, state: State, most_tilt: float = MOST_TILT) -> None:
        """Check one tick: no foot may touch, and the trunk may have turned by `most_tilt` rad."""
        if self._touching(_feet_touch(state), state.t):
            raise self._refusal("a foot touched something")
        if self._tilted(state.gravity is not None and math.dist(state.gravity, self._hung_at) > most_tilt, state.t):
            raise self._refusal("its trunk moved with its legs")

    def _upright(self) -> Array:
        state = self._session.state
        if _feet_touch(state):
            raise self._refusal("its feet are on the ground")
        if state.gravity is None:
            raise self._refusal("it has no IMU to show that it is")
        if (lean := math.acos(np.clip(-state.gravity[2], -1, 1))) > MOST_LEAN:
            raise self._refusal(f"its trunk leans by {math.degrees(lean):.0f}°")
        return state.gravity.copy()

    def _refusal(self, evidence: str) -> Stop:
        # One that was found powered may be standing, and would fall if it were let go.
        self._session.set_on_stand(self._session.was_limp)
        return Stop(Reason.REFUSED, f"the {self._title} must be on a stand, but {evidence}.\n{ADVICE}")


def _feet_touch(state: State) -> bool:
    return state.contacts is not None and bool(state.contacts.any())


def _tipping(session: Session) -> Array:
    """A move of each foot's own joint, such that all the feet turn the same way."""
    kinematics = kinematics_of(session.robot)
    frames = [geom.place.frame for geom in kinematics.tree.geoms if geom.name in session.robot.foot_geoms]
    axes = kinematics.frames(session.target)[frames, :3, 2]
    move = np.zeros(len(session.target))
    move[np.array(frames, int) - 1] = PROBE * np.where((axes * axes[:1]).sum(axis=1) < 0, -1, 1)
    return move
