"""An hour of walking on sim://open-duck while recording, with the process's memory every ten minutes. Linux only.

python tools/long_walk.py POLICY.onnx [--minutes 60]
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

from robot_bridge import api
from robot_bridge.emulator.emulator import Emulator

SAMPLES = 6
LARGEST_GROWTH = 5.0  # MB from the first sample to the last.


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("policy", type=Path)
    parser.add_argument("--minutes", type=float, default=60)
    options, emulator, memory = parser.parse_args(), Emulator.from_url("sim://open-duck"), list[float]()

    def sample(emulator: Emulator) -> None:
        if emulator.time >= (len(memory) + 1) * 60 * options.minutes / SAMPLES:
            memory.append(resident_megabytes())
            truth = emulator.truth()
            print(f"{truth.time / 60:5.1f} min {memory[-1]:7.1f} MB {max(truth.temperatures):4.0f} °C", flush=True)

    emulator.watchers.append(sample)
    with tempfile.TemporaryDirectory() as folder:
        path, started = Path(folder, "walk.mcap"), time.process_time()
        result = api.run(options.policy, emulator, command={"vx": 0.15}, duration=60 * options.minutes, record=path)
        speed, size = result.duration_s / (time.process_time() - started), path.stat().st_size / 1e6
    print(f"{result.stop_reason} after {result.ticks} ticks, at {speed:.0f}x real time; fell: {result.fell}")
    growth = memory[-1] - memory[0] if memory else 0.0
    print(f"The recording holds {size:.0f} MB. Memory grew by {growth:.1f} MB.")
    return int(result.stop_reason != "finished" or growth > LARGEST_GROWTH)


if __name__ == "__main__":
    raise SystemExit(main())
