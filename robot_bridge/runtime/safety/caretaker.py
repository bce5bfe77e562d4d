"""What becomes of an armed robot while its program sends no targets, or cannot know which to send."""

import math
from collections.abc import Callable

from robot_bridge.logs.recording import Phase
from robot_bridge.runtime.control_cycle import ControlCycle
from robot_bridge.runtime.easing import SETTLING_TIME, Easing
from robot_bridge.runtime.safety.stops import Reason, Stop
from robot_bridge.runtime.safety.watchdog import Watchdog

PATIENCE = 1.0  # s between two targets, on the robot's clock
VIRTUAL_PATIENCE = 3.0  # The same on the wall clock, for a simulation whose own stands still meanwhile.
MISSED_TICKS, SHORTEST_STALL = 3, 0.06  # After both, a walker is brought to a stand.
LONGEST_UNWATCHED = 0.15  # s past a missed tick


class Caretaker:
    """Stands a walker up after a few missed ticks, watches over a deliberate hold, and tells when a program hangs.

    Args:
        cycle: The robot's.
        easing: Its moves.
        watchdog: Whose thread calls this.
        patience: Seconds without a target that count as a hang, if not the usual.
        stands: Whether the robot is on its own feet.

    Attributes:
        is_holding: Whether the program has said that it will send nothing for a while.
        stood_because: Why a walker has been stood up since the program's last target. Empty if it has not.
    """

    def __init__(
        self,
        cycle: ControlCycle,
        easing: Easing,
        watchdog: Watchdog,
        patience: float | None,
        stands: Callable[[], bool],
    ) -> None:
        self._cycle, self._easing, self._watchdog = cycle, easing, watchdog
        self._patience, self._stands = patience, stands
        self.is_holding, self.stood_because = False, ""

    def attend(self, away: float) -> None:
        """Call this, with the bus held, when no target has come for `away` seconds. Raises what must stop the robot."""
        cycle = self._cycle
        self._require_life(away, self._patience or PATIENCE)
        if self._is_excused() or self.stood_because:
            cycle.keep_watch(SHORTEST_STALL, self._easing.kept)
        elif away >= max(MISSED_TICKS * cycle.period, SHORTEST_STALL) and self._is_walking():
            self.stood_because = "The policy missed some ticks"
            self._stand()
        else:  # However patient the owner is with a slow policy, a blocked joint or a restarted servo cannot wait.
            cycle.keep_watch(cycle.period + LONGEST_UNWATCHED, self._easing.kept, repeat=False)

    def attend_off_the_clock(self, away: float) -> None:
        """`attend` for a simulated robot whose time has stood still, so that only a hang matters."""
        self._require_life(away, self._patience or VIRTUAL_PATIENCE)

    def attend_to_imu(self) -> None:
        """Call this before each target. A walker must not go on blind until its IMU counts as dead."""
        if self._cycle.monitors.body.imu_has_lapsed and self._is_walking():
            self.stood_because = "The IMU gave nothing new for some ticks"
            self._stand()

    def hold(self) -> None:
        """Begin a deliberate hold."""
        if self._is_walking():
            self._stand()
        self.is_holding = True

    def _require_life(self, away: float, patience: float) -> None:
        if self._watchdog.signals:
            raise self._watchdog.interruption()
        if away == math.inf or (away >= patience and not self._is_excused()):
            advice = "Find what hangs in the policy or callback. If it is merely slow, give it more `patience`."
            raise Stop(Reason.HUNG, f"no new target came for {patience:g} s.\n{advice}")

    def _is_excused(self) -> bool:
        return self.is_holding or self._watchdog.driver_moves_another_robot

    def _is_walking(self) -> bool:
        return self._stands() and self._cycle.is_stepping

    def _stand(self) -> None:
        """A walker that is frozen in mid-stride falls over."""
        cycle, easing = self._cycle, self._easing
        phase = cycle.enter_phase(Phase.EASING)
        cycle.ticker.resume()
        cycle.read()
        easing.stand()
        easing.rest(SETTLING_TIME)
        cycle.enter_phase(phase)
