"""Prints a made-up half hour of a busy cluster, for `dovetail replay` and the `living` scenario.

A third of the services follow one swell of traffic, and one is rolled out every 90 s or so.

    python3 scripts/generate_busy_trace.py --services 42 --job-interval 15 > both.csv
"""

import argparse
import csv
import math
import random
import sys
from collections.abc import Iterator

Row = tuple[int, int | None, str, str, int, int, int]

SECONDS = 1800
STEP = 30
ROLLOUT_INTERVAL = 90
# How long a rollout runs a new pod beside the one that it replaces.
OVERLAP = 15
# Millicores and MiB.
SERVICE_SIZES = [(100, 256), (250, 512), (500, 512), (500, 1024), (1000, 2048), (1000, 4096)]
JOB_SIZES = [(500, 1024), (1000, 2048), (2000, 4096), (2000, 8192), (4000, 8192)]


def service(index: int, count: int, rng: random.Random) -> Iterator[Row]:
    """A trace has no rollouts, so each version is a workload of its own."""
    cpu, memory = rng.choice(SERVICE_SIZES)
    least = rng.randint(2, 5)
    most = least * 4 if index % 3 == 0 else least
    version, offset = 0, rng.randrange(STEP)
    pods: list[tuple[int, int]] = []

    def row(pod: tuple[int, int], end: int) -> Row:
        return pod[0], min(end, SECONDS), f"app{index}-v{pod[1]}", "service", cpu, memory, 0

    for second in [0, *range(STEP + offset, SECONDS, STEP)]:
        old = [pod for pod in pods if pod[1] < version][: math.ceil(len(pods) / 2)]
        for pod in old:
            pods.remove(pod)
            yield row(pod, second + OVERLAP)
        replicas = least + round((most - least) * math.sin(math.pi * second / SECONDS) ** 2)
        pods += [(second, version)] * (replicas - len(pods))
        while len(pods) > replicas:
            yield row(pods.pop(), second)
        version += rng.random() < STEP / ROLLOUT_INTERVAL / count
    yield from (row(pod, SECONDS) for pod in pods)


def jobs(interval: float, rng: random.Random) -> Iterator[Row]:
    start = 0
    while (start := start + round(rng.expovariate(1 / interval))) < SECONDS:
        cpu, memory = rng.choice(JOB_SIZES)
        end = start + round(rng.lognormvariate(math.log(240), 0.6))
        yield start, end if end <= SECONDS else None, f"job-{cpu}-{memory}", "job", cpu, memory, 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--services", type=int, default=0)
    parser.add_argument("--job-interval", type=float, help="mean seconds between two Jobs")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = random.Random(args.seed)
    rows = [row for index in range(args.services) for row in service(index, args.services, rng)]
    rows += jobs(args.job_interval, rng) if args.job_interval else []
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["start", "end", "workload", "kind", "cpu", "memory", "gpu"])
    writer.writerows(sorted(rows, key=lambda row: row[0]))


if __name__ == "__main__":
    main()
