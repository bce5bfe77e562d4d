"""Runs unruly policies on imperfect emulated robots with random faults, and judges what really happened to them.

python tools/soak.py --count 1000        # Prints the seeds that broke a rule.
python tools/soak.py --first 17 --count 1 --verbose
"""

import argparse
from collections import Counter

from joblib import Parallel, delayed

from tools.soaking.cases import draw_case
from tools.soaking.trials import Trial, try_case


def show(trial: Trial) -> None:
    print(f"seed {trial.case.seed}: {', then '.join(trial.endings)}", trial.case.url, sep="\n    ")
    for command in trial.case.commands:
        print(f"    {command}")
    for rule, breach in trial.breaches.items():
        print(f"    BROKE {rule}: {breach}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--verbose", action="store_true", help="print every seed")
    options = parser.parse_args()
    cases = map(draw_case, range(options.first, options.first + options.count))
    endings, broken, cpu_seconds = Counter[str](), Counter[str](), 0.0
    for trial in Parallel(options.jobs, return_as="generator")(map(delayed(try_case), cases)):
        endings[trial.endings[0]] += 1
        broken.update(trial.breaches.keys())
        cpu_seconds += trial.cpu_seconds
        if trial.breaches or options.verbose:
            show(trial)
    print(f"{options.count} seeds in {cpu_seconds:.0f} CPU s. The first command ended:")
    print(*(f"{count:6} {ending}" for ending, count in endings.most_common()), sep="\n")
    print("Rules broken:", ", ".join(f"{rule} ({count})" for rule, count in broken.items()) or "none")
    return int(bool(broken))


if __name__ == "__main__":
    raise SystemExit(main())
