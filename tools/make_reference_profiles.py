"""Remakes the reference profiles in calibration/ from the public logs under ROBOT_BRIDGE_DATA."""

import os
from pathlib import Path

from robot_bridge import api
from robot_bridge.files import shipped
from robot_bridge.outputs import write_result

SOURCES = {
    "so101-12v": ("so101-lerobot/train", "github.com/isaac-sim2real/sage at adb3f2f (Apache-2.0)"),
    "pendulum-sts3215-12v": ("pendulum-12v/train", "github.com/kscalelabs/sysid at ca1ecb1"),
    "pendulum-sts3250": ("pendulum-sts3250", "github.com/Rhoban/bam at b53408c (Apache-2.0)"),
}


def main():
    for name, (logs, origin) in SOURCES.items():
        profile = api.identify(logs=Path(os.environ["ROBOT_BRIDGE_DATA"], logs), out=False).profile
        notes = (f"Fitted to logs from {origin}.", *profile.provenance.notes)
        provenance = profile.provenance.model_copy(update={"notes": notes})
        credited = profile.model_copy(update={"provenance": provenance})
        write_result(shipped("calibration", f"{name}.json"), credited, overwrite=True)
        print(f"{name}: {profile.scores['stock'].rms_deg:.2f}° stock, {profile.scores['law'].rms_deg:.2f}° fitted")


if __name__ == "__main__":
    main()
