"""Notices a servo that has restarted, as after a brown-out. It comes back limp, with its saved gains."""

from collections.abc import Iterator, Sequence

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Wait
from robot_bridge.bus.poller import SLACK
from robot_bridge.runtime.safety.stops import Reason, Stop, named
from robot_bridge.runtime.servos import Reading, Servos
from robot_bridge.runtime.session_registers import RegisterValues
from robot_bridge.types import Array

FIRST = reg.P_GAIN.address  # Of the registers that a session sets.
AUDIT_PERIOD = 0.2
IDLE_ERROR = 0.02  # rad. A powered servo this far from its goal is seldom without duty.
BYTES_PER_REPLY = 10  # Of one servo's share of a sync read.
MOST_SINGLE_READS = 2
QUICKEST_RESTART = 0.02  # s
LEGS_SILENCE = 0.25  # s. A servo that has lost its power stays silent for longer.


class RestartMonitor:
    """Watches for servos that have restarted.

    A tick's reading does not show a restart, and the next goal would hide it by turning torque back on. So a servo
    that misses a reply, or has no duty though away from its goal, gets no goal until it confirms its torque.
    In case one slips through, each servo's settings are also read back in turn.

    Legs that wait for their goals make a walker fall, and a servo whose reply was lost still hears. So on a legged
    robot only a long silence withholds goals. After a short one, that servo's settings are the next to be read back.

    Attributes:
        restarted: The indices of the joints whose servos have restarted, and are not yet armed again.
        is_on_its_feet: Whether the robot is legged, and does not hang on a stand.
    """

    def __init__(self, servos: Servos, register_values: Sequence[RegisterValues]) -> None:
        self.restarted: set[int] = set()
        self.is_on_its_feet = servos.robot.kind == "legged"
        self._servos, self._register_values = servos, register_values
        self._sizes = [max(register.span.stop for register in values) - FIRST for values in register_values]
        # Acceleration is never saved, so a restart clears it. A gain may come back as it was.
        self._telltale = reg.ACCELERATION if all(own[reg.ACCELERATION] for own in register_values) else reg.P_GAIN
        self._turn, self._next_audit = 0, 0.0
        self._briefly_silent: dict[int, None] = {}  # The joints to read back first, in order.

    @property
    def _wait(self) -> Wait:
        return Wait(self._servos.latency + SLACK, self._servos.latency + SLACK)

    def check(self, reading: Reading, target: Array) -> Iterator[Stop]:
        """Call this between a tick's read and its write."""
        live, duties = self._servos.live, reading.duty.tolist()
        doubted = set()
        if not all(duties):
            errors = (target - reading.position).tolist()
            doubted = {joint for joint, duty in enumerate(duties) if not duty and abs(errors[joint]) > IDLE_ERROR}
        if not reading.complete or len(live) < len(duties):
            heard = set(np.flatnonzero(reading.fresh).tolist())
            just_lost, just_back = live - heard, heard - live
            if self.is_on_its_feet:
                brief = {joint for joint in just_lost if reading.t - reading.heard_at[joint] < LEGS_SILENCE}
                self._briefly_silent |= dict.fromkeys(sorted(brief))
                just_lost -= brief
            elif self._servos.bus.transport.now() - reading.t > QUICKEST_RESTART:  # It waited for a silent servo.
                doubted = heard
            doubted = (doubted & heard) | just_lost | just_back
        doubted -= self.restarted
        if doubted and self._any_limp(sorted(doubted)):
            yield self._stop_after_asking_all()

    def audit(self, now: float, spare_time: float) -> Iterator[Stop]:
        """Call this in a tick's idle time."""
        servos = self._servos
        is_due = self._briefly_silent or now >= self._next_audit
        if not is_due or spare_time < servos.bus.wire_time(2 * max(self._sizes)) + servos.latency:
            return
        if now >= self._next_audit:
            self._turn = (self._turn + 1) % len(servos.ids)
            joint = next(self._with_another_telltale(spare_time), self._turn)
            self._next_audit = now + (AUDIT_PERIOD if servos.uses_sync_read else AUDIT_PERIOD / len(servos.ids))
        else:
            joint = next(iter(self._briefly_silent))
        self._briefly_silent.pop(joint, None)
        if joint not in servos.live:
            return
        if (has_changed := self._has_changed(joint)) is None:  # It may be restarting at this moment.
            self._briefly_silent[joint] = None
        elif has_changed:
            yield self._stop_after_asking_all()

    def audit_all(self) -> Iterator[Stop]:
        """Read back every servo's settings now."""
        stop = self._stop_after_asking_all()
        if self.restarted:
            yield stop

    def stop(self) -> Stop:
        """The stop that names the restarted servos."""
        return Stop(
            Reason.BROWNOUT,
            f"{named(self._servos.robot, sorted(self.restarted))} lost its torque or its settings, as a servo does "
            "when its supply dips or its current trips.\nUse a stronger supply, and check the power leads.",
        )

    def _with_another_telltale(self, spare_time: float) -> Iterator[int]:
        """A servo's turn comes too seldom, so one short read asks all of them for a setting that a restart undoes."""
        servos = self._servos
        needed = servos.bus.wire_time(2 * max(self._sizes) + BYTES_PER_REPLY * len(servos.ids)) + 2 * servos.latency
        if spare_time < needed or not servos.uses_sync_read:
            return
        joints = sorted(servos.live)
        ids = [servos.ids[joint] for joint in joints]
        replies = servos.bus.sync_read(ids, self._telltale.address, 1, self._wait) if joints else {}
        for joint in joints:
            reply = replies.get(servos.ids[joint])
            if reply and reply.payload[0] != self._register_values[joint][self._telltale]:
                yield joint

    def _stop_after_asking_all(self) -> Stop:
        for joint in sorted(self._servos.live):  # They share a supply.
            if self._has_changed(joint) is None:
                self._servos.live.discard(joint)  # Until it confirms its torque.
        return self.stop()

    def _any_limp(self, joints: list[int]) -> bool:
        servos, address = self._servos, reg.TORQUE_ENABLE.address
        ids = [servos.ids[joint] for joint in joints]
        if len(ids) > MOST_SINGLE_READS:
            replies = servos.bus.sync_read(ids, address, 1, self._wait)
        else:
            replies = {servo: reply for servo in ids if (reply := servos.bus.read_once(servo, address, 1, self._wait))}
        torques = {
            joint: replies[servo].payload[0] for joint, servo in zip(joints, ids, strict=True) if servo in replies
        }
        servos.live -= set(joints)
        servos.live |= {joint for joint, torque in torques.items() if torque == 1}
        limp = [joint for joint, torque in torques.items() if torque != 1 and self._has_changed(joint)]
        return bool(limp)

    def _has_changed(self, joint: int) -> bool | None:
        """None if the servo does not answer. A change must show twice, as a garbled reply can pass its checksum."""
        servos = self._servos
        for _ in range(2):
            reply = servos.bus.read_once(servos.ids[joint], FIRST, self._sizes[joint], self._wait)
            if reply is None:
                return None
            if not reg.differences(self._register_values[joint] | {reg.TORQUE_ENABLE: 1}, bytes(FIRST) + reply.payload):
                return joint in self.restarted
        servos.live.discard(joint)
        self.restarted.add(joint)
        return True
