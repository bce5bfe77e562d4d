"""Reading everything that `doctor` wants to know from the servos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median, median_low
from typing import Self

from pydantic import BaseModel, Field

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.bus.errors import NoReplyError
from robot_bridge.bus.packets import OVERHEAD, Status
from robot_bridge.bus.poller import Poller
from robot_bridge.bus.registers import Register
from robot_bridge.bus.shared_ids import ReplyStats, sample_replies
from robot_bridge.maintenance.scan import Address, at_baud
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import ACCELERATION_UNIT
from robot_bridge.robot.supply import Rating, ratings_of

TIMED_TICKS = 30


class ServoReport(BaseModel):
    """One servo as `doctor` found it, in V, °C and, for its gains, duty cap and dead zone, register units."""

    id: int
    joint: str | None
    baud: int
    model: int
    firmware: str
    rated_voltage: float | None = Field(description="Its type: 7.4 or 12, or null if its registers do not tell")
    voltage: float
    temperature: float
    position: int = Field(description="Counts")
    powered: bool
    locked: bool
    flags: list[str]
    error_rate: float
    round_trip_ms: float
    p: int
    i: int
    d: int
    acceleration_limit: float = Field(description="In effect, in rad/s^2; 0 for none")
    duty_cap: int
    dead_zone: int


@dataclass(frozen=True)
class SurveyedServo:
    """One servo as found. Live values are medians, since voltage and temperature spike."""

    address: Address
    joint: str | None
    memory: bytes
    stats: ReplyStats

    def __getitem__(self, register: Register) -> int:
        if reg.PRESENT_POSITION.address <= register.address <= reg.PRESENT_CURRENT.address and self.stats.memories:
            return median_low(register.get(memory) for memory in self.stats.memories)
        return register.get(self.memory)

    def __str__(self) -> str:
        return f"{self.joint} (ID {self.id})" if self.joint else f"ID {self.id}"

    def named_for(self, robot: Robot | None) -> Self:
        """The same, with the name of its joint if it is one of the robot's."""
        return (
            replace(self, joint=robot.joint_names[robot.ids.index(self.id)]) if robot and self.id in robot.ids else self
        )

    @property
    def id(self) -> int:
        """Its ID on the bus."""
        return self.address.id

    @property
    def firmware(self) -> str:
        """The version, such as 3.10."""
        return f"{self[reg.FIRMWARE_MAJOR]}.{self[reg.FIRMWARE_MINOR]}"

    @property
    def voltage(self) -> float:
        """Of its supply, in V."""
        return self[reg.PRESENT_VOLTAGE] / 10

    @property
    def status(self) -> Status:
        """Its fault flags."""
        return Status(self[reg.STATUS])

    @property
    def acceleration_limit(self) -> float:
        """In rad/s², or 0 for none. Maximum_Acceleration stands in for an Acceleration of 0, and caps any other."""
        wanted, ceiling = self[reg.ACCELERATION], self[reg.MAXIMUM_ACCELERATION]
        steps = min(wanted, ceiling or wanted) or ceiling * self[reg.ACCELERATION_MULTIPLIER]
        return steps * ACCELERATION_UNIT

    def report(self, rating: Rating) -> ServoReport:
        """What the user is shown."""
        return ServoReport(
            id=self.id,
            joint=self.joint,
            baud=self.address.baud,
            model=self[reg.MODEL_NUMBER],
            firmware=self.firmware,
            rated_voltage=rating.rated,
            voltage=self.voltage,
            temperature=self[reg.PRESENT_TEMPERATURE],
            position=self[reg.PRESENT_POSITION],
            powered=self[reg.TORQUE_ENABLE] == 1,
            locked=self[reg.LOCK] == 1,
            flags=[str(flag.name).lower() for flag in self.status],
            error_rate=self.stats.errors / self.stats.reads,
            round_trip_ms=1e3 * median(self.stats.round_trips or [0.0]),
            p=self[reg.P_GAIN],
            i=self[reg.I_GAIN],
            d=self[reg.D_GAIN],
            acceleration_limit=self.acceleration_limit,
            duty_cap=self[reg.TORQUE_LIMIT],
            dead_zone=self[reg.CW_DEAD_ZONE],
        )


def ratings_by_id(servos: Sequence[SurveyedServo]) -> dict[int, Rating]:
    """The supply that each servo takes."""
    return dict(zip((servo.id for servo in servos), ratings_of([servo.memory for servo in servos]), strict=True))


def survey(bus: Bus, addresses: Sequence[Address], robot: Robot | None) -> list[SurveyedServo]:
    """Read each servo. One that falls silent meanwhile is left out, and so counts as missing."""
    servos = []
    for address in addresses:
        with at_baud(bus, address.baud):
            try:
                (memory,) = bus.read_tables([address.id])
            except NoReplyError:
                continue
            servos.append(SurveyedServo(address, None, memory, sample_replies(bus, address.id)).named_for(robot))
    return servos


def sustainable_rate(poller: Poller) -> float:
    """Ticks a second that the bus allows nine times in ten: the block read as timed, plus the goals' wire time."""
    transport, durations = poller.bus.transport, []
    for _ in range(TIMED_TICKS):
        start = transport.now()
        poller.poll()
        durations.append(transport.now() - start)
    goals = poller.bus.wire_time(OVERHEAD + 2 + 3 * len(poller.ids))
    return 1 / (sorted(durations)[TIMED_TICKS * 9 // 10] + goals)
