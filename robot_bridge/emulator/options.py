"""Everything that a `sim://` URL can set, besides the robot's parameters and single registers."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from robot_bridge.bus.registers import MEMORY_SIZE, STATUS

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=4095)]
Angle = Annotated[float, Field(ge=-7, le=7)]


def _split(separator: str) -> BeforeValidator:
    def split(text: Any) -> Any:
        return [part for part in text.split(separator) if part] if isinstance(text, str) else text

    return BeforeValidator(split)


def _rising(ends: tuple[int, int]) -> tuple[int, int]:
    if ends[0] >= ends[1]:
        raise ValueError("write them as LOW:HIGH")
    return ends


class Options(BaseModel):
    """A group of settings. docs/emulator.md says what each means."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, validate_assignment=True)


class Build(Options):
    """Which robot it is, and how it is found. These cannot change later."""

    seed: int | None = Field(None, ge=0)
    profile: Path | None = None
    variant: str | None = None
    supply: float | None = Field(None, ge=4, le=14)
    task: Literal["lift"] | None = None
    stand: bool = False
    lying: bool = False
    torque: bool | None = None
    calibrated: bool = True
    calibration: Literal["careful", "owner"] = "careful"
    leader: bool = False
    table_height: float = Field(0.0, ge=-2, le=0.1)
    wheels: int = Field(0, ge=0, le=8)
    settings: Literal["usual", "factory"] = "usual"
    offsets: str | None = None
    imu_upside_down: bool = False
    servos: Annotated[tuple[str, ...] | None, _split(",")] = None


class JointCalibration(Options):
    """How the owner of an arm calibrated one joint. This cannot change later.

    Attributes:
        short_low: How far short of the low stop the sweep ended, in rad.
        short_high: The same at the high stop.
        held_at: The true angle at which the joint was held to be homed, in rad. By default, about its middle.
        stop_span: From one of this arm's hard stops to the other, in rad. By default, the description's.
        swept: Whether it was swept at all. By default every joint is, except one that turns freely.
    """

    short_low: float = Field(0.0, ge=0, le=7)
    short_high: float = Field(0.0, ge=0, le=7)
    held_at: float | None = Field(None, ge=-3.2, le=3.2)
    stop_span: float | None = Field(None, gt=0, le=6.2)
    swept: bool | None = None


class Conditions(Options):
    """The state of the wire, the supply and the sensors, and how the firmware behaves where sources disagree."""

    echo: bool = False
    noise: Share = 0.0
    request_loss: Share = 0.0
    late_by: float = Field(0.03, ge=0, le=10)
    cut: int | None = Field(None, ge=0)
    unplug: bool = False
    drain: float = Field(0.0, ge=0, le=100)
    imu: Literal["live", "frozen", "silent"] = "live"
    feet: Literal["live", "open", "closed"] = "live"
    torque_on: Literal["hold", "snap"] = "hold"
    locked_writes: Literal["apply", "drop"] = "apply"
    zero_acceleration: Literal["maximum", "50"] = "maximum"
    sync_read: Literal["gap", "stall"] = "gap"
    turn_counter: Literal["hidden", "wraps"] = "hidden"
    state_reset: Literal["limp", "powered"] = "limp"
    baud_ack: bool = True


class ServoConditions(Options):
    """The lasting faults of one servo."""

    loss: Share = 0.0
    corrupt: Share = 0.0
    late: Share = 0.0
    silent: bool = False
    bad_sync_read: bool = False
    blocked: bool = False
    obstacle: Angle | None = None
    stops: Annotated[tuple[Count, Count], _split(":"), AfterValidator(_rising)] | None = None
    heating: float = Field(1.0, ge=0, le=1000)
    spikes: Share = 0.0
    encoder_fault: bool = False
    registers: int = Field(MEMORY_SIZE, ge=STATUS.span.stop, le=MEMORY_SIZE)


class Events(Options):
    """Things that happen once: to one servo, or to each."""

    id: int = Field(1, ge=0, le=253)
    baud: int = 1_000_000
    firmware: str = Field("3.10", pattern=r"^\d{1,2}\.\d{1,2}$")
    angle: Angle = 0.0
    position: Count = 0
    turns: int = Field(0, ge=-7, le=7)
    temperature: float = Field(25.0, ge=0, le=150)
    power_cycle: bool = False
    brownout: bool = False
    shove: float = Field(0.0, ge=-10, le=10)
