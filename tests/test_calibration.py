"""A quick sample of the calibration study. Its bounds allow 3.5 errors of so few repetitions."""

import numpy as np
import pytest

from benchmarks.calibration.experiments import EXPERIMENTS
from benchmarks.calibration.hypotheses import HYPOTHESES, SIZE
from benchmarks.calibration.study import LEVELS, calibrate, rejections

pytestmark = pytest.mark.study

REPETITIONS = 60


def margin(share, count):
    return 3.5 * np.sqrt(share * (1 - share) / count)


@pytest.mark.parametrize("experiment", EXPERIMENTS, ids=lambda each: each.label)
def test_intervals_cover(experiment):
    found = calibrate(experiment, experiment.sizes[0], REPETITIONS, seed=1)
    for level, coverage in zip(LEVELS, found.coverage, strict=True):
        assert coverage == pytest.approx(level, abs=margin(level, REPETITIONS))
    assert abs(found.bias).max() < 0.2 + 3.5 / REPETITIONS**0.5
    assert found.uniformity is None or found.uniformity > 1e-3
    assert found.notes + found.warned < 0.03 + margin(0.03, REPETITIONS)


def test_the_study_notices_errors_that_are_too_small():
    def overconfident(random, size):
        cost = EXPERIMENTS[0].draw(random, size)
        return type(cost)(cost.model, cost.points.x, cost.points.y, cost.noise.yerr[0].size / 2)

    found = calibrate(EXPERIMENTS[0]._replace(draw=overconfident), 12, REPETITIONS)
    assert found.coverage[1].max() < 0.95 - margin(0.95, REPETITIONS)
    assert found.uniformity < 1e-3


@pytest.mark.parametrize(
    "hypothesis", [each for each in HYPOTHESES if each.effort == 1], ids=lambda each: each.label
)
def test_true_hypotheses_are_rarely_rejected(hypothesis):
    share, count = rejections(hypothesis, 40, seed=1)
    assert share < SIZE + margin(SIZE, count)
