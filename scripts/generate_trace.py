"""Prints a made-up trace for `dovetail replay`: a shop's services over one swell of traffic, and
its Jobs.

    python3 scripts/generate_trace.py > examples/traces/shop.csv
"""

import argparse
import csv
import math
import random
import sys
from collections.abc import Iterator

Row = tuple[int, int | None, str, str, int, int, int]

# Name, millicores, MiB, and the replicas at the quietest and the busiest time.
SERVICES = [
    ("storefront", 500, 1024, 6, 30),
    ("checkout", 750, 1536, 4, 16),
    ("search", 1000, 3072, 3, 12),
    ("images", 2000, 2048, 2, 8),
    ("cart", 250, 512, 4, 14),
    ("mailer", 200, 512, 4, 4),
    ("cache", 500, 6144, 3, 3),
    ("admin", 100, 256, 1, 1),
]
# Name, millicores, MiB, the mean seconds between two, and the mean seconds that one runs.
JOBS = [("report", 2000, 4096, 900, 600), ("thumbnails", 1000, 1024, 240, 180)]
SCALING_INTERVAL = 60


def services(seconds: int, rng: random.Random) -> Iterator[Row]:
    for name, cpu, memory, least, most in SERVICES:
        starts: list[int] = []
        noise = 0.0
        for second in range(0, seconds, SCALING_INTERVAL):
            noise = 0.9 * noise + rng.gauss(0, 0.02)
            load = math.sin(math.pi * second / seconds) ** 2 + noise
            replicas = least + round((most - least) * min(1.0, max(0.0, load)))
            starts += [second] * (replicas - len(starts))
            while len(starts) > replicas:
                yield starts.pop(), second, name, "service", cpu, memory, 0
        yield from ((start, seconds, name, "service", cpu, memory, 0) for start in starts)


def jobs(seconds: int, rng: random.Random) -> Iterator[Row]:
    for name, cpu, memory, interval, duration in JOBS:
        start = 0
        while (start := start + round(rng.expovariate(1 / interval))) < seconds:
            end = start + round(duration * rng.uniform(0.5, 1.5))
            yield start, end if end <= seconds else None, name, "job", cpu, memory, 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=6)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    seconds, rng = round(args.hours * 3600), random.Random(args.seed)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["start", "end", "workload", "kind", "cpu", "memory", "gpu"])
    writer.writerows(sorted([*services(seconds, rng), *jobs(seconds, rng)], key=lambda row: row[0]))


if __name__ == "__main__":
    main()
