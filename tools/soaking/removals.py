"""Each safety rule, as the patch that takes it out of the product."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.motion import avoidance, clearance
from robot_bridge.motion.clearance import ClearanceModel
from robot_bridge.motion.config import MAX_SPEED
from robot_bridge.motion.grip import Grip
from robot_bridge.motion.limiter import Limiter
from robot_bridge.runtime.easing import Easing
from robot_bridge.runtime.safety import arming, readiness, session_end
from robot_bridge.runtime.safety.blocked import BlockMonitor
from robot_bridge.runtime.safety.caretaker import Caretaker
from robot_bridge.runtime.safety.end_state import EndState
from robot_bridge.runtime.safety.monitors import BodyMonitor, ServoMonitor
from robot_bridge.runtime.safety.parking import Parking
from robot_bridge.runtime.safety.restarts import RestartMonitor
from robot_bridge.runtime.safety.stops import Outcome
from robot_bridge.types import Array
from tools.soaking.cases import Case
from tools.soaking.trials import try_case

FAR = 1.0  # m


class Removal(NamedTuple):
    """How to take one safety rule out.

    Attributes:
        patches: Gives the patch, which holds for the length of a `with` block.
        shows_as: The soak's rules that should then break, with spaces between. No other counts as a catch.
        tried_on: A pattern to look for in a case's `repr`, which saves trying cases that never need the rule.
    """

    patches: Callable[[], AbstractContextManager[Any]]
    shows_as: str
    tried_on: str


def _replace(owner: object, name: str, stand_in: object) -> Callable[[], AbstractContextManager[Any]]:
    return lambda: patch.object(owner, name, stand_in)


def _wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> Callable[[], AbstractContextManager[Any]]:
    """`wrapper` is given the original, and then its arguments."""
    original = getattr(owner, name)
    return _replace(owner, name, lambda *arguments: wrapper(original, *arguments))


def _nothing(*arguments: object) -> None:
    return None


def _no_stops(*arguments: object) -> Iterator[Any]:
    return iter(())


def _far_apart(between_pairs: Callable[..., Any], *arguments: object) -> Any:
    gaps, normals = between_pairs(*arguments)
    return gaps + FAR, normals


def _limp_duck(end: Callable[..., Any], parking: Parking) -> Any:
    return parking._go_limp() if parking._place.stands else end(parking)


def _never_locking(set_values: Callable[..., Any], bus: Bus, ids: Any, register: reg.Register, values: Any) -> None:
    if register is not reg.LOCK:
        set_values(bus, ids, register, values)


def _high_above(above_table: Callable[..., Any], *arguments: object) -> Any:
    return tuple(heights + FAR for heights in above_table(*arguments))


def _no_doubts(kinematics: object, bounds: Array, turntables: object) -> tuple[None, Array]:
    return None, np.zeros_like(bounds)


def _nothing_spins(doubts: Callable[..., Any], *arguments: object) -> tuple[None, Array]:
    return None, doubts(*arguments)[1]


def _longer_strides(limit: Callable[..., Any], *arguments: Any) -> Array:
    *others, seconds = arguments
    return limit(*others, 3 * seconds)


def _heedless_move(easing: Easing, goal: Array, speed: float, shortest: float = 0.0, wait_for_arm: bool = True) -> None:
    easing._glide(goal, speed, shortest, MAX_SPEED, wait_for_arm)


def _first(value: object, *others: object) -> object:
    return value


def _unchanged(owner: object, value: object, *others: object) -> object:
    return value


def _as_aimed(servos: object, aimed_at: Outcome) -> EndState:
    return EndState(aimed_at)


def _no_restart_checks() -> AbstractContextManager[Any]:
    return patch.multiple(RestartMonitor, check=_no_stops, audit=_no_stops, audit_all=_no_stops)


CONTACT, STOP = "table_contact self_contact", "stop_reason"
REMOVALS = {
    "table guard": Removal(_wrap(ClearanceModel, "_above_table", _high_above), "table_contact", "so101"),
    "self-collision check": Removal(_wrap(ClearanceModel, "_between_pairs", _far_apart), "self_contact", "so101"),
    "zero bounds": Removal(_replace(clearance, "_doubts", _no_doubts), CONTACT, "owner"),
    "unswept roll's shape": Removal(_wrap(clearance, "_doubts", _nothing_spins), CONTACT, "owner"),
    "allowance for sag": Removal(_replace(clearance, "MAX_SAG", 0.0), CONTACT, "so101"),
    "pacing": Removal(_replace(avoidance, "_paced", _first), CONTACT, "so101"),
    "speed limit": Removal(_wrap(Limiter, "limit", _longer_strides), "goal_speed", "so101"),
    "speed limit in easing": Removal(_replace(Easing, "move", _heedless_move), "goal_speed", "max_speed=0"),
    "grip limit": Removal(_replace(Grip, "limit", _unchanged), "pushing", "obstacle"),
    "blocked stop": Removal(_replace(BlockMonitor, "check", _no_stops), "pushing", "blocked"),
    "relief of a blocked joint": Removal(_replace(BlockMonitor, "relieved", _unchanged), "pushing", "blocked"),
    "servo monitor": Removal(_replace(ServoMonitor, "check", _no_stops), STOP, ""),
    "heat stop": Removal(_replace(ServoMonitor, "_heat", _no_stops), f"{STOP} heat", "temperature"),
    "supply stop": Removal(_replace(ServoMonitor, "_supply", _no_stops), STOP, "voltage|drain"),
    "silence stop": Removal(_replace(ServoMonitor, "_silence", _no_stops), STOP, "silent|cut"),
    "restart check": Removal(_no_restart_checks, STOP, "brownout|power_cycle"),
    "fall and IMU stops": Removal(_replace(BodyMonitor, "check", _no_stops), STOP, "shove|imu"),
    "watchdog": Removal(_replace(Caretaker, "_require_life", _nothing), STOP, "'stall'"),
    "standing a stalled walker": Removal(_replace(Caretaker, "_stand", _nothing), "fall", "'walk'.*'stall'"),
    "leader check": Removal(_replace(readiness, "_require_no_leader", _nothing), "refusal", "leader"),
    "Duck holding at a stop": Removal(_wrap(Parking, "_end", _limp_duck), "fall ending", "duck"),
    "parking before going limp": Removal(_replace(Parking, "_park", Parking._go_limp), "table_contact", "so101"),
    "reading the end state": Removal(
        _replace(session_end, "read_end_state", _as_aimed), "reported_state", "silent|cut"
    ),
    "check for a wound turn counter": Removal(_replace(arming, "PROBE_DRIFT", 10**6), "goal_range", "turns"),
    "Lock before settings": Removal(_wrap(Bus, "set", _never_locking), "bus_manners", "so101"),
}


def breaches_without(name: str, case: Case) -> dict[str, str]:
    """The breaches that the removal of one rule should bring, and that the whole product does not make on `case`."""
    removal = REMOVALS[name]
    if case.commands[0].name == "identify" or not re.search(removal.tried_on, repr(case)):
        return {}
    with removal.patches():
        trial = try_case(case)
    if "traceback" in trial.breaches:
        raise RuntimeError(f"the patch for {name} no longer fits the product: {trial.breaches['traceback']}")
    found = {rule: breach for rule, breach in trial.breaches.items() if rule in removal.shows_as.split()}
    anyway = try_case(case).breaches if found else {}
    return {rule: breach for rule, breach in found.items() if rule not in anyway}
