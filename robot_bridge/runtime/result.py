"""What a run comes to."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from robot_bridge.runtime.loop import PolicyLoop
from robot_bridge.runtime.safety.stops import Outcome, Reason
from robot_bridge.runtime.status import status_of


class JointReading(BaseModel):
    """One joint's angles, in rad."""

    position: float
    target: float
    start: float | None = Field(None, description="Where it was eased to before the policy began")


class RunSummary(BaseModel):
    """Counts and travel cover the policy's own ticks, without the easing before and the stop after."""

    model_config = ConfigDict(defer_build=True)

    policy: str = Field(description="Its name")
    robot: str = Field(description="Its name")
    port: str = Field(description="The serial port or sim:// URL")
    stop_reason: Reason = Field(description="Why the run ended")
    message: str = Field(description="What stopped it and what to do; empty if it finished")
    robot_state: Outcome = Field(description="What the servos reported afterwards")
    ticks: int = Field(description="How many the policy ran")
    late_ticks: int = Field(description="Those that started over a quarter of a period after their deadline")
    guarded_ticks: int = Field(description="Those whose target was kept from the table or the arm itself")
    lateness_p99_ms: float = Field(description="99 % of ticks started within this of their deadline")
    rate_hz: float = Field(description="The control rate that was kept")
    duration_s: float = Field(description="On the robot's clock, which is virtual on sim://")
    wall_s: float = Field(description="On this computer's clock")
    bus_errors: dict[str, int] = Field(description="Replies lost or corrupt, by joint")
    imu_spikes: int = Field(0, description="Samples of the IMU that could not be true, and were dropped")
    voltage: float = Field(description="The supply at the start, in V")
    temperature: float = Field(description="The hottest servo's, in degrees Celsius")
    joints: dict[str, JointReading] = Field(description="In radians, at the policy's last tick")
    cameras: list[str] = Field([], description="The names of those that the policy looks through")
    warnings: list[str] = Field(description="Those that were logged during the run")
    recording: Path | None = Field(description="The MCAP file, if one was written")
    distance_m: float | None = Field(None, description="In simulation: forward, along the starting heading")
    lateral_m: float | None = Field(None, description="In simulation: to the left")
    turned_rad: float | None = Field(None, description="In simulation: to the left")
    fell: bool | None = Field(None, description="In simulation")


def summary_of(loop: PolicyLoop) -> RunSummary:
    """Call this once the session and its recorder are closed."""
    session, status, summary = loop.session, status_of(loop), loop.summary
    recorder = session.recorder
    result = RunSummary(
        policy=loop.controller.policy.name,
        robot=session.robot.name,
        port=session.connection.name,
        stop_reason=session.reason or Reason.FINISHED,
        message=session.message,
        robot_state=session.outcome,
        ticks=loop.ticks,
        late_ticks=summary.late_ticks,
        guarded_ticks=session.targets.guarded_ticks,
        lateness_p99_ms=round(1000 * summary.lateness_p99, 2),
        rate_hz=summary.rate,
        duration_s=round(loop.elapsed, 6),
        wall_s=summary.wall_seconds,
        bus_errors=status.bus_errors,
        imu_spikes=session.connection.imu_spikes,
        voltage=session.voltage,
        temperature=status.temperature,
        joints={
            name: JointReading(
                position=summary.position[joint],
                target=summary.target[joint],
                start=None if loop.start_pose is None else loop.start_pose[joint],
            )
            for joint, name in enumerate(session.robot.joint_names)
        },
        cameras=list(loop.controller.cameras),
        warnings=session.messages.warnings,
        recording=recorder.path if recorder and recorder.rows else None,
    )
    if truth := summary.truth:
        result.distance_m, result.lateral_m, result.turned_rad = truth.distance_m, truth.lateral_m, truth.heading
    if final := loop.truth():
        result.fell = final.fell
    return result
