import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from analysis.stats.uncertainty import UnpairedDifference, paired_differences


@given(st.integers(0, 10**6), st.integers(2, 8))
def test_the_interval_over_seeds_is_that_of_a_paired_t_test(seed, count):
    first, second = np.random.default_rng(seed).normal(size=(2, count))
    gap = paired_differences(dict(enumerate([*first, 9.0])), dict(enumerate(second)))
    assert gap.interval == pytest.approx(
        tuple(stats.ttest_rel(first, second).confidence_interval())
    )


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(2, 8), st.integers(2, 8))
def test_an_unpaired_interval_is_welchs(seed, count, other_count):
    generator = np.random.default_rng(seed)
    first, second = generator.normal(size=count), 3 * generator.normal(size=other_count)
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert UnpairedDifference(tuple(first), tuple(second)).interval == pytest.approx(
        tuple(expected)
    )


def test_an_unpaired_interval_needs_two_seeds_but_no_spread():
    assert UnpairedDifference((2.0,), (1.0, 3.0)).interval is None
    assert UnpairedDifference((2.0, 2.0), (1.0, 1.0)).interval == (1, 1)
