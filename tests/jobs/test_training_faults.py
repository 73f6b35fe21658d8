import json
from datetime import date

import numpy as np
import pytest
import torch

from odpredict.models import devices
from odpredict.models.base import Prediction
from odpredict.models.residual.model import Residual
from odpredict.simulation import Simulator

BRIEF = '[training]\nmodels = ["residual"]\n{}\n[training.residual]\nmembers = 1\nsteps = 20'


def training_faults(command):
    return json.loads(command("status", "--json").out)["training_faults"]


def test_a_file_with_no_rows_for_the_closed_hours_trains_with_the_default_service_hours(
    make_site, load, command, query
):
    site = make_site(f"interval_minutes = 60\n[forecast]\nhorizons = 4\n{BRIEF.format('')}")
    simulator = Simulator(site.settings, stations=5)
    load(site, "stations", simulator.frame("stations", date(2024, 3, 4), date(2024, 3, 14)))
    rows = simulator.frame("counts", date(2024, 3, 4), date(2024, 3, 14))
    load(site, "counts", rows[rows.interval_start.astype(str).str[11:13].between("07", "20")])
    trained = command("train", "--until", "2024-03-14T06:00")
    assert (trained.status, training_faults(command)) == (0, []), trained.err
    assert query(site, "select validation_rmse > 0 from model_versions where model = 'residual'") == [(True,)]
    assert command("forecast", "--at", "2024-03-14T06:00").status == 0
    assert query(site, "select status, reason from forecast_runs") == [("ok", None)]


def test_train_and_status_name_a_model_that_fails(simulated_site, command, monkeypatch):
    simulated_site(BRIEF.format(""), kinds=["counts"], days=6)
    monkeypatch.setattr(Residual, "predict", lambda *_: Prediction(stations=np.full((2, 5, 2), np.nan)))
    trained = command("train", "--until", "2024-03-10T06:00")
    assert trained.status == 1 and "residual" in trained.err and "not a number" in trained.err
    attention = json.loads(command("status", "--json").out)["attention"]
    assert any("training of residual broke down" in line and "not a number" in line for line in attention)


@pytest.mark.parametrize("model", ["residual", "hybrid_glm"])
def test_train_and_status_name_a_model_that_its_budget_cut_short(simulated_site, command, model):
    simulated_site(BRIEF.format("max_minutes = 1e-6").replace("residual", model, 1), kinds=["counts"], days=6)
    trained, message = command("train", "--until", "2024-03-10T06:00"), f"{model}: [training] max_minutes = 1e-06 cut"
    assert trained.status == 0 and message in trained.err
    assert message in command("status").out


def test_a_gpu_that_torch_cannot_use_is_named_and_training_goes_on(
    simulated_site, command, query, monkeypatch, request
):
    def refuse(device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(devices, "_has_gpu", lambda: True)
    monkeypatch.setattr(devices, "_try_layers", refuse)
    devices.training_device.cache_clear()
    request.addfinalizer(devices.training_device.cache_clear)
    site, _ = simulated_site(BRIEF.format(""), kinds=["counts"], days=6)
    trained = command("train", "--until", "2024-03-10T06:00")
    assert trained.status == 0 and "cannot use the GPU (CUDA error: no kernel image" in trained.err
    assert "no kernel image" in command("status").out
    assert query(site, "select device, validation_rmse > 0 from model_versions where model = 'residual'") == [
        ("cpu", True)
    ]


def test_the_layers_that_try_a_gpu_run_on_a_working_device():
    devices._try_layers(torch.device("cpu"))
    assert devices.training_device().fault is None or not torch.cuda.is_available()
