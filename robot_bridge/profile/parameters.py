"""The names, units and bounds of everything that can differ between two robots of one design."""

from typing import NamedTuple


class Parameter(NamedTuple):
    """One way in which robots differ.

    Attributes:
        unit: Its SI unit, or "" for a ratio.
        meaning: What it is, in a few words.
        lowest: The least value that a simulation accepts.
        highest: The greatest.
    """

    unit: str
    meaning: str
    lowest: float
    highest: float

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest values."""
        return self.lowest, self.highest


MAX_DELAY = 0.25  # s
FIRST_PUSH, PUSH_PERIOD = 1.0, 2.0  # Seconds
BUMP_SPACING = 0.08  # m between the random heights of a rough floor, as in Open Duck Playground's rough terrain.

CORE_PARAMETERS = ("stiffness", "damping", "friction", "armature", "delay", "torque_limit")

SERVO_PARAMETERS = {
    "stiffness": Parameter("N m/rad", "torque per radian of error", 0, 2000),
    "damping": Parameter("N m s/rad", "back-EMF and viscous drag", 0, 20),
    "friction": Parameter("N m", "dry friction with no load", 0, 20),
    "armature": Parameter("kg m²", "the rotor's inertia at the output shaft", 0.001, 1),
    "delay": Parameter("s", "from a goal's arrival to the servo acting on it", 0, MAX_DELAY),
    "torque_limit": Parameter("N m", "the motor's torque at full duty, before friction", 0, 100),
    "stall_torque": Parameter("N m", "where the shaft's torque levels off under a heavy load; 0 is nowhere", 0, 100),
    "speed_limit": Parameter("rad/s", "the setpoint's top speed", 0.05, 1000),
    "acceleration_limit": Parameter("rad/s²", "the setpoint's acceleration; 0 is no limit", 0, 10000),
    "load_friction": Parameter("", "dry friction per N m of load on the shaft", 0, 0.9),
    "drive_friction": Parameter("", "dry friction per N m of motor torque", 0, 0.9),
    "bearing_friction": Parameter("N m/kg", "dry friction per kg hung on a bench servo", 0, 1),
    "bearing_damping": Parameter("1/s", "viscous drag per kg m² swung by a bench servo", 0, 50),
    "breakaway": Parameter("", "extra share of the no-load friction at standstill", 0, 5),
    "load_breakaway": Parameter("", "extra share of the load-dependent friction at standstill", 0, 5),
    "stribeck_speed": Parameter("rad/s", "the speed at which those extras have halved", 0.02, 3),
    "breakaway_time": Parameter("s", "how long those extras take to come back after a fast move", 0, 10),
    "duty_droop": Parameter("", "share of torque per duty that is lost at full duty", 0, 0.45),
    "torque_bias": Parameter("N m", "steady pull of cables, and of rounded goals", -1, 1),
    "coast_damping": Parameter("N m s/rad", "viscous drag with torque off", 0, 20),
    "derivative_gain": Parameter("", "the D term's strength against the firmware's formula", 0, 10),
    "feedback_lag": Parameter("s", "how late the servo's own loop sees the shaft's motion", 0, 0.02),
    "backlash": Parameter("rad", "total play in the gears", 0, 0.2),
    "play_friction": Parameter("N m", "the least load that moves the shaft across that play", 0, 1),
    "sample_lag": Parameter("s", "how long after a log row's time the joint was read", 0, 0.05),
    "release_lead": Parameter("s", "how much sooner than a goal a log's torque-off took effect", 0, 0.05),
    "zero_offset": Parameter("rad", "what the encoder reads at the model's zero", -3.2, 3.2),
}

LOGGER_PARAMETERS = ("sample_lag", "release_lead")
"""Those that belong to the program that made a log, so that only a replay uses them."""

LATER_PARAMETERS = (
    "stall_torque",
    "bearing_damping",
    "breakaway_time",
    "release_lead",
    "feedback_lag",
    "play_friction",
)
"""Those that the profiles of 0.2.0 lack. At 0, each leaves the law as it was then."""

CENTRE_OF_MASS = ("com_x", "com_y", "com_z")
GYRO_BIAS = ("gyro_bias_x", "gyro_bias_y", "gyro_bias_z")
ACCELEROMETER_BIAS = ("accelerometer_bias_x", "accelerometer_bias_y", "accelerometer_bias_z")
SLOPES = ("slope", "side_slope")

IMU_PARAMETERS = {
    "imu_roll": Parameter("rad", "the IMU's tilt on the trunk, left side up", -0.6, 0.6),
    "imu_pitch": Parameter("rad", "the IMU's tilt on the trunk, nose down", -0.6, 0.6),
    "imu_delay": Parameter("s", "how old the IMU's readings are", 0, MAX_DELAY),
    **dict.fromkeys(GYRO_BIAS, Parameter("rad/s", "what the gyro reads at rest", -2, 2)),
    **dict.fromkeys(ACCELEROMETER_BIAS, Parameter("m/s²", "what the accelerometer reads in free fall", -5, 5)),
}

WALKER_PARAMETERS = {
    **dict.fromkeys(CENTRE_OF_MASS, Parameter("m", "shift of the trunk's centre of mass: ahead, left, up", -0.2, 0.2)),
    "slope": Parameter("rad", "the floor's rise ahead of where the robot starts", -0.5, 0.5),
    "side_slope": Parameter("rad", "the floor's rise to the left of it", -0.5, 0.5),
    "floor_roughness": Parameter("m", "from the floor's lowest dip to its highest bump", 0, 0.03),
}

WORLD_PARAMETERS = {
    "voltage": Parameter("V", "the supply with no load", 0, 30),
    "supply_resistance": Parameter("ohm", "sag of the supply and wiring", 0, 20),
    "payload": Parameter("kg", "mass at the robot's payload site", 0, 5),
    "object_mass": Parameter("kg", "of the object that is lifted, in place of the scene's", 0.001, 5),
    "object_friction": Parameter("", "sliding friction of that object, in place of the scene's", 0.001, 10),
    "floor_friction": Parameter("", "sliding friction of the floor", 0, 10),
    "loop_latency": Parameter("s", "from a reading to the arrival of the goal that answers it", 0, MAX_DELAY),
    "position_noise": Parameter("rad", "standard deviation of joint readings", 0, 1),
    "speed_noise": Parameter("rad/s", "standard deviation of joint speeds", 0, 20),
    "gyro_noise": Parameter("rad/s", "standard deviation of the gyro", 0, 20),
    "accelerometer_noise": Parameter("m/s²", "standard deviation of the accelerometer", 0, 50),
    "action_noise": Parameter("rad", "standard deviation of joint targets", 0, 1),
    "push": Parameter("m/s", "the speed that a push adds to a walking robot", 0, 10),
    "loop_jitter": Parameter("s", "the most that a goal comes later than `loop_latency`, anew on each tick", 0, 0.05),
    **IMU_PARAMETERS,
    **WALKER_PARAMETERS,
}

OPTIONAL_PARAMETERS = ("floor_friction", "loop_jitter", *IMU_PARAMETERS, *WALKER_PARAMETERS)
"""What a profile's `world` may state."""

MASS = "mass"

PARAMETERS = {**SERVO_PARAMETERS, **WORLD_PARAMETERS, MASS: Parameter("", "factor on link mass and inertia", 0.05, 20)}


def require_possible(parameter: str, value: float, label: str) -> None:
    """For a file's validator: raises ValueError, which calls the value `label`."""
    lowest, highest = PARAMETERS[parameter].bounds
    if not lowest <= value <= highest:
        raise ValueError(f"{label} must be from {lowest:g} to {highest:g}")
