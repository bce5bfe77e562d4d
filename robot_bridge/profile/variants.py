"""What is known of each servo type before measuring it.

Stall torques are Feetech's datasheets'. The 7.4 V motor constants and armatures follow the fits of Rhoban's BAM and of
chrisking1981/so101-bam-pendulum, and their other values that project's tracking tables, which
tools/bench_servo_types.py holds them to. The STS3250's are from our fits of Rhoban's and K-Scale's logs.
"""

from typing import NamedTuple

from robot_bridge.errors import InputError
from robot_bridge.motion.servo_batch import DUTY_PER_RADIAN
from robot_bridge.robot.settings import ServoSettings

FULL_DUTY = 0.97  # What the firmware really gives when asked for everything.
HIGH_VOLTAGE = 9.0  # V: between the 7.4 V types and the 12 V ones.


class Variant(NamedTuple):
    """A type of servo. Its values hold at the output shaft.

    Attributes:
        rated_voltage: In V.
        torque_constant: In N m/A.
        resistance: The winding's, in ohm.
        friction: Dry friction with no load, in N m.
        armature: The rotor's inertia, in kg m².
        speed_limit: The setpoint's top speed, in rad/s.
        catalogue_torque: The datasheet's stall torque, in N m.
        gain: Its torque for each unit of duty, over what the motor's constants give.
        coast_damping: Viscous drag apart from back-EMF, in N m s/rad.
    """

    rated_voltage: float
    torque_constant: float
    resistance: float
    friction: float
    armature: float
    speed_limit: float
    catalogue_torque: float
    gain: float = 1.0
    coast_damping: float = 0.05


VARIANTS = {
    "sts3215-7.4v": Variant(7.4, 1.275, 2.75, 0.04, 0.0216, 4.96, 1.91, gain=1.16),
    "sts3215-7.4v-1:191": Variant(7.4, 0.62, 1.9, 0.04, 0.0077, 8.9, 2.69, coast_damping=0.07),
    "sts3215-7.4v-1:147": Variant(7.4, 0.59, 2.24, 0.035, 0.0056, 11.1, 1.41, coast_damping=0.015),
    "sts3215-12v": Variant(12.0, 2.2, 4.44, 0.12, 0.028, 5.0, 2.94),
    "sts3250": Variant(12.0, 1.45, 2.1, 0.03, 0.007, 8.3, 4.9, gain=1.08, coast_damping=0.01),
}


def find_variant(name: str) -> Variant:
    """The servo type called `name`. Raises InputError."""
    if name not in VARIANTS:
        raise InputError(f"unknown servo type {name!r}.\nUse one of {', '.join(VARIANTS)}.")
    return VARIANTS[name]


def usual_variant(default: str, voltage: float) -> str:
    """The servo type that a supply implies: no 7.4 V servo runs above 9 V, and kits give 12 V servos 12 V."""
    if (find_variant(default).rated_voltage > HIGH_VOLTAGE) == (voltage > HIGH_VOLTAGE):
        return default
    return "sts3215-12v" if voltage > HIGH_VOLTAGE else "sts3215-7.4v"


def typical_values(variant: str, settings: ServoSettings, voltage: float) -> dict[str, float]:
    """Every servo parameter for a typical servo of this type, at `settings` and `voltage` V."""
    motor = find_variant(variant)
    torque_at_unit_duty = motor.gain * voltage * motor.torque_constant / motor.resistance
    duty_droop = 0.03
    return {
        "stiffness": torque_at_unit_duty * DUTY_PER_RADIAN * settings.p,
        "damping": motor.torque_constant**2 / motor.resistance + motor.coast_damping,
        "friction": motor.friction,
        "armature": motor.armature,
        "delay": 0.0,
        "torque_limit": torque_at_unit_duty * FULL_DUTY * (1 - duty_droop),
        "stall_torque": motor.catalogue_torque * voltage / motor.rated_voltage,
        "speed_limit": motor.speed_limit,
        "acceleration_limit": settings.acceleration_limit,
        "load_friction": 0.1,
        "drive_friction": 0.05,
        "bearing_friction": 0.0,
        "bearing_damping": 0.0,
        "breakaway": 0.3,
        "load_breakaway": 0.3,
        "stribeck_speed": 0.25,
        "breakaway_time": 0.0,
        "duty_droop": duty_droop,
        "torque_bias": 0.0,
        "coast_damping": motor.coast_damping,
        "derivative_gain": 1.0,
        "feedback_lag": 0.0,
        "backlash": 0.003,
        "play_friction": 0.0,
        "sample_lag": 0.0,
        "release_lead": 0.0,
        "zero_offset": 0.0,
    }


def torque_share(duty_cap: int) -> float:
    """How much of the law's torque limit a servo has under this setting."""
    return min(duty_cap / 1000 / FULL_DUTY, 1)
