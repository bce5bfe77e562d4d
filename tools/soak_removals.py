"""Removes each safety rule in turn, and soaks until the first seed shows it. Exits with 1 if a removal goes unseen.

python tools/soak_removals.py
python tools/soak_removals.py "table guard" watchdog
"""

import argparse
import itertools

from joblib import Parallel, delayed

from tools.soaking.cases import draw_case
from tools.soaking.removals import REMOVALS, breaches_without


def first_catch(name: str, seeds: range) -> tuple[int, str] | None:
    """The first seed that shows the removal, with its breach."""
    for seed in seeds:
        for rule, breach in itertools.islice(breaches_without(name, draw_case(seed)).items(), 1):
            return seed, f"{rule}: {breach}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="RULE", help=f"default all: {', '.join(REMOVALS)}")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="the most seeds to try for each")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    if unknown := set(options.names) - REMOVALS.keys():
        parser.error(f"no such rule: {', '.join(unknown)}")
    names, seeds = options.names or list(REMOVALS), range(options.first, options.first + options.count)
    catches = Parallel(options.jobs, return_as="generator")(delayed(first_catch)(name, seeds) for name in names)
    caught = 0
    for name, catch in zip(names, catches, strict=True):
        print(f"{name}:", "NOT CAUGHT" if catch is None else f"seed {catch[0]}, {catch[1]}", flush=True)
        caught += catch is not None
    print(f"Caught {caught} of {len(names)}.")
    return int(caught < len(names))


if __name__ == "__main__":
    raise SystemExit(main())
