import pytest
from pytest import approx

from robot_bridge.profile.profile import Estimate, Profile, assumed_profile
from robot_bridge.profile.ranges import Ranges, all_ranges, ranges_for, training_ranges
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import load_robot

DUCK, ARM = (assumed_profile(typical_params(load_robot(name))) for name in ("open-duck", "so101"))


def by_name(ranges):
    return {entry.parameter: entry for entry in ranges}


@pytest.mark.parametrize("form", ["law", "mjcf", "portable"])
def test_a_duck_trains_on_no_less_than_upstreams_recipe_and_on_all_that_it_is_judged_on(form):
    judged, trained = ranges_for(DUCK, form), training_ranges(DUCK, form)
    assert all(wide.low <= own.low <= own.high <= wide.high for own, wide in zip(judged, trained, strict=True))
    wide = by_name(trained)
    upstream = {"push": 1, "position_noise": 0.08 / 3**0.5, "speed_noise": 2.5, "zero_offset": 0.03, "com_x": 0.05}
    assert all(wide[name].high >= least for name, least in upstream.items())
    assert wide["loop_latency"].high + wide["loop_jitter"].high >= 0.04
    assert {entry.measured for entry in trained} == {False}


def test_a_measurement_replaces_the_guess_but_not_of_a_floor_that_may_change():
    def fitted(value):
        return Estimate(value=value, low=value - 0.01, high=value + 0.01, source="fitted")

    profile = DUCK.model_copy(update={"world": {"imu_pitch": fitted(-0.25), "floor_friction": fitted(0.2)}})
    assert Profile.model_validate_json(profile.model_dump_json()).params().world["imu_pitch"] == -0.25
    ranges = by_name(training_ranges(profile))
    tilt, floor = ranges["imu_pitch"], ranges["floor_friction"]
    assert tilt.measured and (tilt.low, tilt.centre, tilt.high) == approx((-0.28, -0.25, -0.22))
    assert (floor.low, floor.high) == approx((0.19, 1))
    with pytest.raises(ValueError, match=r"world\.imu_pich is none of"):
        Profile.model_validate(DUCK.model_dump() | {"world": {"imu_pich": fitted(0).model_dump()}})


def test_an_arm_and_a_file_without_margins_train_on_their_ranges_as_they_are():
    assert training_ranges(ARM) == ranges_for(ARM)
    old = all_ranges(DUCK).model_dump(exclude={"training"})
    assert Ranges.model_validate(old).for_training() == ranges_for(DUCK)
