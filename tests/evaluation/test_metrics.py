import numpy as np
import pytest

from odpredict.evaluation.metrics import Errors


def test_the_measures_match_a_case_worked_by_hand():
    metrics = Errors.of(np.array([2.4, 0.4, 6.0]), np.array([2.0, 0.0, 8.0])).metrics()
    assert metrics == pytest.approx(
        {
            "rmse": 1.2,
            "mae": 2.8 / 3,
            "wmape": 0.28,
            "mape": (0.2 + 0.25) / 2,
            "smape": (0.4 / 2.2 + 2 + 2 / 7) / 3,
            "bias": -0.4,
            "coverage": None,
            "rmse_rounded": (4 / 3) ** 0.5,
            "mae_rounded": 2 / 3,
            "smape_rounded": 2 / 7 / 3,
            "pinball": None,
        }
    )


def test_a_missing_actual_is_not_scored_as_zero():
    errors = Errors.of(np.array([5.0, 100.0]), np.array([4.0, np.nan]))
    assert (errors.cells, errors.metrics()["rmse"]) == (1, 1)


def test_coverage_counts_only_busy_cells_and_includes_the_ends_of_the_band():
    forecast, actual = np.array([30.0, 30.0, 1.0]), np.array([35.0, 36.0, 1.0])
    assert Errors.of(forecast, actual, forecast - 5, forecast + 5).metrics()["coverage"] == 0.5


def test_pooling_parts_equals_scoring_the_whole():
    forecast, actual = np.random.default_rng(0).poisson(3, (2, 100)).astype(float)
    pooled = Errors.of(forecast[:30], actual[:30])
    pooled += Errors.of(forecast[30:], actual[30:])
    assert pooled.metrics() == pytest.approx(Errors.of(forecast, actual).metrics())


def test_pinball_loss_charges_nine_times_as_much_for_a_count_outside_the_band():
    forecast, actual = np.full(3, 15.0), np.array([15.0, 30.0, np.nan])
    inside, above = (0.1 * 5 + 0.1 * 5) / 2, (0.1 * 20 + 0.9 * 10) / 2
    pinball = Errors.of(forecast, actual, forecast - 5, forecast + 5).metrics()["pinball"]
    assert pinball == pytest.approx((inside + above) / 2)
