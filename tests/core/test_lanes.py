import numba
import numpy as np
import pytest

from ads6311_core.jit import lanes as v


@numba.njit
def apply_all(x, counts, out):
    a = v.load(x, (1,))
    v.store(out, (0, 0), v.decay(a))
    v.store(out, (1, 0), v.log(a))
    v.store(out, (2, 0), v.where((a > 1.0) & (a < 9) | (a >= 14), v.sqrt(a), v.absolute(2 - a) / 3))
    v.store(out, (3, 0), v.where(~(a > 1.0), v.floor(a * 7.0), v.ramp(2)))
    v.store(out, (4, 0), v.clip(v.load(counts, (0,)), 2, v.splat(60000)))
    return v.total(a), v.largest(a), v.lane(a, 9), v.first_of(a > 5.0), v.anywhere(a < 0.0), v.anywhere(a > 14.0)


def test_each_operation_is_that_of_numpy():
    x = np.random.default_rng(0).permutation(np.geomspace(1e-6, 15, 17)).astype(np.float32)
    x[0], x[5] = -1, 15
    counts, out = np.linspace(0, 65535, 16).astype(np.uint16), np.empty((5, 16), np.float32)
    scalars, a = apply_all(x, counts, out), x[1:].astype(float)
    np.testing.assert_allclose(out[0], np.exp(-a), rtol=2e-6)
    np.testing.assert_allclose(out[1], np.log(a), atol=3e-6)
    np.testing.assert_allclose(out[2], np.where((a > 1) & (a < 9) | (a >= 14), a**0.5, abs(2 - a) / 3), rtol=1e-6)
    np.testing.assert_allclose(out[3], np.where(a > 1, np.arange(2, 18), np.floor(a * 7)), rtol=1e-5)
    np.testing.assert_array_equal(out[4], np.clip(counts, 2, 60000))
    np.testing.assert_allclose(scalars, (a.sum(), a.max(), a[9], (a > 5).argmax(), False, True), rtol=1e-6)


@numba.njit
def take_all(array, indices, out):
    runs = v.vectors()
    v.take_runs(array, v.load(indices, (0,)), 12, runs)
    runs[12] = v.take(array, v.clip(v.load(indices, (0,)) + np.nan, 5, 9))
    for n in range(13):
        v.store(out, (n, 0), runs[n])


@pytest.mark.parametrize("dtype", [np.float32, np.uint16, np.int16])
def test_each_lane_takes_from_its_own_place(dtype):
    rng, out = np.random.default_rng(0), np.empty((13, 16), np.float32)
    array, indices = rng.integers(-30000, 30000, (10, 20)).astype(dtype), rng.integers(0, 188, 16)
    take_all(array, indices.astype(np.float32), out)
    np.testing.assert_array_equal(out[:12], array.flat[indices + np.arange(12)[:, None]])
    assert (out[12] == array.flat[5]).all()


@numba.njit
def put_and_compress(indices, out):
    places = v.load(indices, (0,))
    v.put(out[0], places, v.ramp(1))
    return v.compress(out, (1, 2), places > 9.0, places)


@pytest.mark.parametrize("indices", [np.arange(3, 19), np.random.default_rng(0).permutation(20)[:16]])
def test_each_lane_puts_to_its_own_place_and_chosen_lanes_close_up(indices):
    out, expected, chosen = np.zeros((2, 20), np.float32), np.zeros((2, 20)), indices[indices > 9]
    expected[0, indices], expected[1, 2 : 2 + len(chosen)] = np.arange(1, 17), chosen
    assert put_and_compress(indices.astype(np.float32), out) == len(chosen)
    np.testing.assert_array_equal(out, expected)
