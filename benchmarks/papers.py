"""The papers' own forms and their baselines, trained to the end and scored one interval ahead on the test days.

    python -m benchmarks.papers --checkpoints DIR [NAME...] [--epochs N] [--minutes M] [--validation]

The literal forms take hours on a CPU. A run that was stopped, or that used up its minutes, goes on from its last epoch
when it is started again with the same folder. `pianet` and `hybrid_glm` are the default forms.
"""

import argparse
import logging
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import paper_baselines as baselines
from benchmarks.ablations import DATA, Bench
from benchmarks.paper_attention import LiteralGlm
from odpredict.ensemble.validation import split_days
from odpredict.jobs.memory import LARGE_NETWORK, reuse_freed_memory
from odpredict.models.base import Training
from odpredict.models.hybrid_glm.model import HybridGlm
from odpredict.models.pianet.model import Pianet

LITERAL = {"literal": True}
# By name: whose paper it belongs to, its class and its settings.
RUNS = {
    "linear": ("hybrid_glm", baselines.LinearRegression, LITERAL),
    "knn": ("hybrid_glm", baselines.NearestNeighbours, LITERAL),
    "lstm": ("hybrid_glm", baselines.Lstm, LITERAL | {"batch_size": 32, "learning_rate": 0.001}),
    "stgcn": ("hybrid_glm", baselines.Stgcn, LITERAL | {"learning_rate": 0.001}),
    "hybrid_glm": ("hybrid_glm", HybridGlm, {}),
    "convlstm": ("pianet", baselines.ConvLstm, LITERAL),
    "st-resnet": ("pianet", baselines.StResNet, LITERAL | {"batch_size": 32}),
    "pianet": ("pianet", Pianet, {}),
    "literal-pianet": ("pianet", Pianet, LITERAL),
    "literal-glm": ("hybrid_glm", LiteralGlm, LITERAL),
}


def run(name: str, span: str, epochs: int, minutes: float, checkpoints: Path) -> None:
    paper, kind, options = RUNS[name]
    dataset, folder = replace(DATA[paper], horizons=1), checkpoints / f"{name}-{span}"
    bench = Bench(paper, dataset, getattr(dataset, span))
    settings = dataset.settings(**{paper: options | {"epochs": epochs}}).training
    folder.mkdir(parents=True, exist_ok=True)
    started = time.process_time()
    training = Training(bench.known, split_days(bench.known), settings.of(paper), max_minutes=minutes)
    model = kind.fit(replace(training, checkpoints=folder))
    seconds, unfinished = time.process_time() - started, getattr(model, "shortfall", None)
    label = f"{name}, NOT FINISHED: {unfinished}" if unfinished else name
    for shown, forecasts, spent in (("profile", bench.profile(), 0), (label, bench.forecasts(model), seconds)):
        bench.report(shown, forecasts, spent)
        bench.report_days(forecasts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(RUNS), help=", ".join(RUNS))
    parser.add_argument("--checkpoints", type=Path, required=True, metavar="DIR")
    parser.add_argument("--epochs", type=int, default=200, help="at most; a later run may go on to more")
    parser.add_argument("--minutes", type=float, default=24 * 60, help="for each")
    parser.add_argument("--validation", action="store_const", const="validation", default="test", dest="span")
    options = parser.parse_args()
    if unknown := set(options.names) - set(RUNS):
        parser.error(f"no run is named {unknown.pop()}")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("odpredict.models.training").setLevel(logging.DEBUG)  # each epoch's validation RMSE
    reuse_freed_memory(LARGE_NETWORK)  # the literal GLM's gradients are as large as such a network's arrays
    for name in options.names:
        run(name, options.span, options.epochs, options.minutes, options.checkpoints)


if __name__ == "__main__":
    main()
