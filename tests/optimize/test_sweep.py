import numpy as np

from talweg.optimize.sweep import sweep


def test_each_matrix_loses_its_own_variables_as_in_a_schur_complement():
    random = np.random.default_rng(0)
    roots = random.normal(size=(40, 7, 5))
    matrices, wanted = roots.swapaxes(1, 2) @ roots, random.random((40, 5)) < 0.5
    found = sweep(matrices, wanted, 1e-12)
    for matrix, own, inverse, follow, complement in zip(matrices, wanted, *found[:3], strict=True):
        a, b, c = matrix[own][:, own], matrix[own][:, ~own], matrix[~own][:, ~own]
        np.testing.assert_allclose(inverse[own][:, own], np.linalg.inv(a), atol=1e-10)
        np.testing.assert_allclose(follow[own][:, ~own], -np.linalg.solve(a, b), atol=1e-10)
        expected = c - b.T @ np.linalg.solve(a, b)
        np.testing.assert_allclose(complement[~own][:, ~own], expected, atol=1e-10)
        np.testing.assert_allclose(follow.T @ matrix @ follow, complement, atol=1e-10)


def test_a_variable_that_repeats_another_is_left_out():
    root = np.array([[1.0, 3.0, 0.0], [2.0, 6.0, 1.0]])
    found = sweep((root.T @ root)[None], np.ones((1, 3), bool), 1e-12)
    assert found.swept.tolist() == [[True, False, True]]
