import numpy as np
import pytest
from scipy import stats

from odpredict.ensemble import bands
from odpredict.ensemble.blend import best_weights

POISSON = [1.01] * len(bands.SIZES)


def test_small_counts_get_the_whole_number_quantiles_of_their_distribution():
    means = np.array([0, 0.05, 0.3, 1, 3, 12], np.float32)
    low, high = bands.bounds(means, POISSON)
    assert low.tolist() == [0, 0, 0, 0, 1, 8]
    assert high.tolist() == [0, 0, 1, 2, 5, 17]


def test_a_missing_forecast_has_no_band():
    assert np.isnan(bands.bounds(np.array([np.nan], np.float32), POISSON)).all()


@pytest.mark.parametrize("seed", range(3))
def test_bands_are_never_crossed_or_negative(seed):
    random = np.random.default_rng(seed)
    means = np.exp(random.uniform(-8, 13, 5000)).astype(np.float32)
    low, high = bands.bounds(means, np.exp(random.uniform(0.01, 5.7, len(bands.SIZES))).tolist())
    assert (low >= 0).all() and (low <= high).all()


@pytest.mark.parametrize("dispersion", [1.5, 12])
def test_calibrated_bands_hold_four_fifths_of_new_counts(dispersion):
    random = np.random.default_rng(0)
    means = np.exp(random.uniform(4, 7, 8000)).astype(np.float32)
    seen, new = stats.nbinom.rvs(means / (dispersion - 1), 1 / dispersion, size=(2, 8000), random_state=random)
    low, high = bands.bounds(means, bands.calibrate(means, seen))
    assert ((low <= new) & (new <= high)).mean() == pytest.approx(0.81, abs=0.025)


def test_independent_models_are_weighted_by_their_precision():
    errors = np.random.default_rng(0).normal(size=(2, 20_000)) * [[1], [2]]
    np.testing.assert_allclose(best_weights(errors), [0.8, 0.2], atol=0.02)


def test_a_model_that_adds_next_to_nothing_gets_no_weight():
    errors = np.random.default_rng(0).normal(size=(2, 20_000)) * [[1], [9]]
    assert best_weights(errors).tolist() == [1, 0]


def test_a_slight_gain_on_the_validation_days_is_only_partly_believed():
    shared, first, second = np.random.default_rng(0).normal(size=(3, 200_000))
    errors = np.stack([shared + 0.1 * first, shared + 0.15 * second])  # least squares would give the second 0.31
    assert 0.05 < best_weights(errors)[1] < 0.15


def test_few_cells_never_calibrate_to_an_absurdly_wide_band():
    for seed in range(40):
        random = np.random.default_rng(seed)
        mean = random.uniform(8, 14, 70)
        assert max(bands.calibrate(mean, random.poisson(mean).astype(float))) < 3
