"""The time of a default `train` on the public data sets.

    python -m benchmarks.training [newyork] [hangzhou] [hangzhou-live] [shanghai] [beijing] [--command PATH | --stages]

`--command` times another release's `odpredict` on the same files, and `--stages` shows where this one's time goes.
Set ONEDNN_MAX_CPU_ISA=AVX2, ATEN_CPU_CAPABILITY=avx2 and MKL_ENABLE_INSTRUCTIONS=AVX2 to time it as on an older
processor, and OMP_NUM_THREADS=1 for one thread. Each set is trained up to its test days.
"""

import argparse
import os
import time
from collections import Counter
from pathlib import Path

from benchmarks.datasets import DATA, DATASETS
from benchmarks.sites import COMMAND, KINDS, Sections, command_site, load_folder, temporary_site
from benchmarks.special_days.cities import CITIES
from benchmarks.special_days.product import SETTINGS
from odpredict.jobs.train import retrain
from odpredict.settings.training import TrainingSettings


class Stopwatch:
    """A progress callback. The time between two reports goes to the stage that made the later one."""

    def __init__(self) -> None:
        self.seconds, self._since = Counter[str](), time.process_time()

    def __call__(self, stage: str, share: float) -> None:
        before, self._since = self._since, time.process_time()
        self.seconds[stage] += self._since - before


def _case(name: str) -> tuple[Path, str, Sections | str]:
    """The data, the end of the training, and the settings."""
    if city := CITIES.get(name):
        return DATA / name, city.trainings[0].isoformat(), SETTINGS.format(city, TrainingSettings().max_minutes)
    dataset = DATASETS[name]
    return DATA / dataset.folder, dataset.test[0], dataset.sections()


def time_command(name: str, command: str) -> None:
    data, until, settings = _case(name)
    with command_site(command, settings) as site:
        for kind in (*KINDS, "events"):
            for path in data.glob(f"{kind}.*"):
                site.run("ingest", kind, path)
        before = os.times()
        verdicts = site.run("train", "--until", until)
        *_, user, system, elapsed = (after - then for after, then in zip(os.times(), before, strict=True))
    print(f"{name}: {user + system:.0f} s of processor time in {elapsed:.0f} s\n{verdicts}", flush=True)


def time_stages(name: str) -> None:
    data, until, settings = _case(name)
    with temporary_site(settings) as site:
        load_folder(site, data, (*KINDS, "events"))
        started, stopwatch = time.perf_counter(), Stopwatch()
        trained = retrain(site, site.clock.issue_at(until), progress=stopwatch)
        stopwatch("storing", 1)
        print(f"{name}: {stopwatch.seconds.total():.0f} s of processor time in {time.perf_counter() - started:.0f} s")
    for stage, seconds in stopwatch.seconds.items():
        print(f"  {seconds:5.1f}  {stage}")
    for version in trained.versions:
        print(f"  {version.model}, {version.task}: {version.note}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*", default=["newyork", "hangzhou-live", "shanghai"])
    way = parser.add_mutually_exclusive_group()
    way.add_argument("--command", default=COMMAND, metavar="PATH")
    way.add_argument("--stages", action="store_true")
    options = parser.parse_args()
    for name in options.sets:
        if options.stages:
            time_stages(name)
        else:
            time_command(name, options.command)


if __name__ == "__main__":
    main()
