"""The whole identification motion. An arm first shows its zeros, and the rest is planned with what that taught."""

import logging
from dataclasses import replace

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.identify.excitation.duty import DutyEstimate
from robot_bridge.identify.excitation.plan import Plan, make_plan, plan_leans
from robot_bridge.identify.excitation.playing import STAGE, Player
from robot_bridge.identify.excitation.stances import Workspace
from robot_bridge.identify.excitation.stand import Stand
from robot_bridge.identify.zeros.measure import measure_zeros
from robot_bridge.identify.zeros.model import GravityModel
from robot_bridge.motion.guard import Guard
from robot_bridge.profile.profile import MeasuredZero
from robot_bridge.profile.zeros import describe_zeros, with_zeros
from robot_bridge.runtime.safety.stops import Reason, Stop
from robot_bridge.runtime.session import Session
from robot_bridge.types import Array, Progress

logger = logging.getLogger(__name__)

USUAL_BOUND = np.radians(5)  # What the leans usually leave of a zero's bound.


class Routine:
    """Making one plans the motion, and raises InputError if there is no room for it. Nothing moves until `play`.

    Args:
        session: Entered and recorded, but not yet armed.
        duty: How hard the robot's servos would work.
        seed: Changes the signals, but not the stances.

    Attributes:
        zeros: By joint, those that gravity has shown so far.
    """

    def __init__(self, session: Session, duty: DutyEstimate, seed: int) -> None:
        self._session, self._duty, self._seed = session, duty, seed
        self._stand = Stand(session) if session.robot.kind == "legged" else None
        self.zeros: dict[str, MeasuredZero] = {}
        calibration, start = session.calibration, session.state.position
        as_calibrated, self._planned_bounds = np.zeros(len(start)), calibration.zero_bounds
        self._leans = None
        if session.robot.kind == "arm" and (model := GravityModel(calibration, session.safety.payload)).loaded.any():
            self._leans = plan_leans(self._workspace(as_calibrated, calibration.zero_bounds), model, start)
            start = self._leans.stretches[-1].goals[-1]
            # A plan for the bounds that are hoped for gives its length, and any refusal before there is torque.
            hoped = np.minimum(calibration.zero_bounds, USUAL_BOUND)
            self._planned_bounds = np.where(model.loaded, hoped, calibration.zero_bounds)
        self._plan = make_plan(self._workspace(as_calibrated, self._planned_bounds), start, seed)

    @property
    def seconds(self) -> float:
        """About how long the robot will move, without leaving its rest and returning to it."""
        return self._plan.seconds + (self._leans.seconds if self._leans else 0)

    def play(self, progress: Progress) -> None:
        """Arm the robot and take it through the motion. Raises Stop."""
        player = Player(self._session, self._stand, self.seconds, progress)
        player.arm()
        if self._leans:
            self._learn_zeros(player, self._leans)
        player.play(self._plan)
        progress(STAGE, 1.0)

    def _learn_zeros(self, player: Player, leans: Plan) -> None:
        session, calibration = self._session, self._session.calibration
        motion = player.play_and_watch(leans)
        with session.holding():
            self.zeros = measure_zeros(calibration, [motion], session.safety.payload).measured
            known = with_zeros(calibration, self.zeros)
            offsets = known.zero_corrections - calibration.zero_corrections
            if not self.zeros:
                logger.warning("Gravity did not show the zeros, so the motion allows for all that they may be off.")
            elif offsets.any():
                logger.info(describe_zeros(self.zeros))
                session.learn_zeros(offsets, known.zero_bounds)
            if offsets.any() or not np.array_equal(known.zero_bounds, self._planned_bounds):
                try:
                    self._plan = make_plan(self._workspace(offsets, known.zero_bounds), session.target, self._seed)
                except InputError as error:
                    raise Stop(Reason.REFUSED, str(error)) from None

    def _workspace(self, offsets: Array, bounds: Array) -> Workspace:
        """For joints that read `offsets` at their true zeros, give or take `bounds`."""
        session = self._session
        doubted = replace(session.calibration, zero_bounds=bounds)
        guard = Guard(doubted, session.safety, voltage=session.voltage, settings=session.settings, offsets=offsets)
        return Workspace(guard, self._duty.with_zeros(offsets, bounds), session.limits)
