"""Where a default `train` spends its processor time, on the public data sets.

    python -m benchmarks.training [newyork] [hangzhou] [hangzhou-live] [shanghai] [beijing]

Set ONEDNN_MAX_CPU_ISA=AVX2, ATEN_CPU_CAPABILITY=avx2 and MKL_ENABLE_INSTRUCTIONS=AVX2 to time it as on an older
processor, and OMP_NUM_THREADS=1 for one thread. Each set is trained up to its test days.
"""

import argparse
import time
from collections import Counter

from benchmarks.datasets import DATA, DATASETS
from benchmarks.sites import KINDS, load_folder, temporary_site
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


def time_training(name: str) -> None:
    if city := CITIES.get(name):
        data, until = name, city.trainings[0].isoformat()
        settings = SETTINGS.format(city, TrainingSettings().max_minutes)
    else:
        dataset = DATASETS[name]
        data, until, settings = dataset.folder, dataset.test[0], dataset.sections()
    with temporary_site(settings) as site:
        load_folder(site, DATA / data, (*KINDS, "events"))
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
    for name in parser.parse_args().sets:
        time_training(name)


if __name__ == "__main__":
    main()
