"""Faults of the bus as a whole: cables, IDs, baud rates and mixed servos."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

from robot_bridge.bus import registers as reg
from robot_bridge.bus.shared_ids import shared_among
from robot_bridge.maintenance.findings import Problem, command_on, listed, runs_of
from robot_bridge.maintenance.scan import USUAL_BAUD
from robot_bridge.maintenance.survey import SurveyedServo, ratings_by_id
from robot_bridge.robot.description import Robot
from robot_bridge.robot.supply import LABELS

NOISY = 0.02
LATE = 0.02  # Seconds.
CABLE_DROP = 0.8  # Volts.


def silent_bus(echo: bool) -> Problem:
    """The problem when nothing answers. An adapter with an `echo` shows that it works."""
    adapter = "The adapter hears its own bytes, so it works. " if echo else ""
    return Problem(
        servo=None,
        code="no_response",
        message=f"no servo answers at any ID or baud rate.\n{adapter}Check, in this order: that the servos' supply is "
        "plugged in and on, since USB does not power them; the cable from the board to the first servo; the board's "
        "jumpers (both on B for USB on a Waveshare board); and that this port is the servo adapter.",
    )


def shared_ids(servos: Sequence[SurveyedServo], robot: Robot | None) -> list[int]:
    """The IDs that two or more servos answer to."""
    complete = robot is not None and {servo.id for servo in servos} >= set(robot.ids)
    return shared_among({servo.id: servo.stats for servo in servos}, complete)


def bystanders(servos: Sequence[SurveyedServo], robot: Robot | None) -> list[SurveyedServo]:
    """Servos that share the wire without being the robot's, such as a LeKiwi's wheels.

    While one of the robot's is missing, a stranger in position mode may be that one under a wrong ID.
    """
    if robot is None:
        return []
    is_whole = {servo.id for servo in servos} >= set(robot.ids)
    return [servo for servo in servos if servo.joint is None and (is_whole or servo[reg.OPERATING_MODE])]


def check_wiring(servos: Sequence[SurveyedServo], robot: Robot | None, port: str) -> Iterator[Problem]:
    """Faults of the robot's own `servos` taken together."""
    shared, setup = shared_ids(servos, robot), command_on(port, robot, "setup")
    yield from _duplicates(servos, shared, setup)
    if robot:
        yield from _missing(servos, robot, shared, setup)
    for servo in servos:
        renumber = command_on(port, robot, "setup", "--joint", servo.joint or "NAME")
        if servo.address.baud != USUAL_BAUD:
            cause = f"{servo} answers at {servo.address.baud} baud, not {USUAL_BAUD}"
            yield Problem(servo=servo.id, code="baud", message=f"{cause}.\nAttach it alone and run: {renumber}")
        if robot and servo.joint is None:
            yield Problem(
                servo=servo.id,
                code="unexpected_id",
                message=f"{servo} answers, but the {robot.title} has no such ID.\n"
                f"If it is one of the robot's, attach it alone and run: {renumber}",
            )
    yield from _noise([servo for servo in servos if servo.id not in shared])
    yield from _lateness(servos)
    yield from _mixed_firmware(servos)
    yield from _mixed_types(servos)
    yield from _voltage_drop(servos)


def _duplicates(servos: Sequence[SurveyedServo], shared: list[int], setup: str) -> Iterator[Problem]:
    for servo in servos:
        if servo.id in shared:
            new = " Every new servo has ID 1." if servo.id == reg.ID.default else ""
            yield Problem(
                servo=servo.id,
                code="duplicate_id",
                message=f"two or more servos share ID {servo.id}: {servo.stats.collision_rate:.0%} of its replies "
                f"are garbled or doubled.{new}\nAttach them one at a time and run: {setup}",
            )


def _missing(servos: Sequence[SurveyedServo], robot: Robot, shared: list[int], setup: str) -> Iterator[Problem]:
    names = dict(zip(robot.ids, robot.joint_names, strict=True))
    heard = {servo.id for servo in servos}
    verb = "answers" if len(heard) == 1 else "answer"
    answering = f"{listed(heard)} {verb} at {median(servo.voltage for servo in servos):.1f} V"
    misnumbered = sorted({*shared, *(heard - names.keys())})
    for chain in runs_of(robot.ids):
        last_heard = max((index for index, servo in enumerate(chain) if servo in heard), default=-1)
        for index, servo in enumerate(chain):
            if servo in heard:
                continue
            cause = f"{names[servo]} (ID {servo}) is silent"
            if misnumbered:
                cure = f"It may be the servo on {listed(misnumbered)}. Number it with: {setup}"
            elif index < last_heard:
                cause += f", while servos after it answer; {answering}"
                cure = "The chain is whole, so the servo is dead or was never numbered. Attach it alone and run doctor."
            else:
                first = chain[last_heard + 1]
                before = names[chain[last_heard]] if last_heard >= 0 else "the board"
                cure = f"Check the cable between {before} and {names[first]}, at both of its plugs."
                if servo == first:
                    cause += (
                        f", and so is every servo after it; {answering}" if chain[index + 1 :] else f"; {answering}"
                    )
            yield Problem(servo=servo, code="missing", message=f"{cause}.\n{cure}")


def _noise(servos: Sequence[SurveyedServo]) -> Iterator[Problem]:
    noisy = [servo for servo in servos if servo.stats.errors > NOISY * servo.stats.reads]
    errors, reads = sum(s.stats.errors for s in servos), sum(s.stats.reads for s in servos)
    if len(noisy) > max(1, len(servos) / 3) or (not noisy and errors > 3):
        yield Problem(
            servo=None,
            code="noise",
            message=f"{errors} of {reads} replies were lost or corrupt, across the bus.\nReseat the first cable and "
            "the USB cable, keep them away from the power leads, and check that no other program uses the port.",
        )
        return
    for servo in noisy:
        yield Problem(
            servo=servo.id,
            code="noise",
            message=f"{servo.stats.errors} of {servo.stats.reads} replies from {servo} were lost or corrupt.\n"
            "Reseat or replace the cable that leads to it. A new servo rarely helps.",
        )


def _lateness(servos: Sequence[SurveyedServo]) -> Iterator[Problem]:
    trips = [trip for servo in servos if servo.address.baud == USUAL_BAUD for trip in servo.stats.round_trips]
    late = sum(trip > LATE for trip in trips)
    if late > max(4, 2 * NOISY * len(trips)):
        yield Problem(
            servo=None,
            code="latency",
            message=f"{late} of {len(trips)} replies took over {LATE * 1e3:.0f} ms, a whole control tick.\n"
            "Plug the adapter straight into the computer, with no hub or virtual machine, and close busy programs.",
        )


def _mixed_firmware(servos: Sequence[SurveyedServo]) -> Iterator[Problem]:
    usual = Counter(servo.firmware for servo in servos).most_common(1)[0][0]
    for servo in servos:
        if servo.firmware != usual:
            yield Problem(
                servo=servo.id,
                code="firmware",
                message=f"{servo} has firmware {servo.firmware}, and most others have {usual}.\nrobot-bridge runs "
                "with the mix, but LeRobot refuses it. Feetech's FD program for Windows updates the firmware.",
            )


def _mixed_types(servos: Sequence[SurveyedServo]) -> Iterator[Problem]:
    """Only servos whose types are known can be said to differ."""
    types = {servo: rating.rated for servo, rating in ratings_by_id(servos).items() if rating.rated}
    if not types:
        return
    usual = Counter(types.values()).most_common(1)[0][0]
    for servo in servos:
        if (rated := types.get(servo.id, usual)) != usual:
            yield Problem(
                servo=servo.id,
                code="servo_type",
                message=f"{servo} is a {rated:g} V servo among {usual:g} V ones, going by its voltage limit.\n"
                f"The leader's and the follower's servos are easily mixed up. Check the labels: {LABELS}.",
            )


def _voltage_drop(servos: Sequence[SurveyedServo]) -> Iterator[Problem]:
    highest = max(servo.voltage for servo in servos)
    if starved := next((servo for servo in servos if servo.voltage < highest - CABLE_DROP), None):
        yield Problem(
            servo=starved.id,
            code="voltage",
            message=f"{starved} gets {starved.voltage:.1f} V where another servo gets {highest:.1f} V.\n"
            "Reseat or replace the cable that leads to it.",
        )
