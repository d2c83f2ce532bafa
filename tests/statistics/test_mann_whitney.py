import math
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import compare_one, compared, reference, tasks
from scipy import stats

from webmcp_stats.stats import rank_sum_tail
from webmcp_stats.stats.mann_whitney import pooled_ranks
from webmcp_stats.stats.tie_groups import Halves

tied_sample = st.lists(st.integers(0, 4), min_size=1, max_size=6)


def close(value):
    return pytest.approx(value, rel=1e-9, abs=0)


@pytest.mark.parametrize("case", reference("mann_whitney"), ids=lambda case: case["name"])
def test_matches_big_integer_enumeration(case):
    # The reference's sides speak of the baseline; ours speak of the treatment.
    sides = {"two-sided": "p_two_sided_doubled", "greater": "p_less", "less": "p_greater"}
    for alternative, key in sides.items():
        row = compare_one(case["x"], case["y"], alternative=alternative, resamples=10)
        assert (row.u, row.p) == (case["u_x"], close(case[key]))
        assert row.method.startswith("exact")


@given(tied_sample, tied_sample)
def test_p_and_its_least_value_match_every_split(x, y):
    sums = np.array([sum(pick) for pick in combinations(stats.rankdata(x + y), len(x))])
    every_p = [min(1, 2 * min((sums <= each).mean(), (sums >= each).mean())) for each in sums]
    row = compare_one(x, y)
    assert (row.p, row.p_min) == (close(every_p[0]), close(min(every_p)))


def big_integer_lower_tail(x, y):
    ranks = [round(2 * rank) for rank in stats.rankdata([*x, *y])]
    observed, ways, remaining = sum(ranks[: len(x)]), Counter({(0, 0): 1}), len(ranks)
    for rank, ties in sorted(Counter(ranks).items(), key=lambda group: group[1]):
        grown, choices = Counter(), [math.comb(ties, taken) for taken in range(ties + 1)]
        remaining -= ties
        for (members, total), count in ways.items():
            wanted = len(x) - members
            for taken in range(max(wanted - remaining, 0), min(ties, wanted) + 1):
                if total + taken * rank <= observed:
                    grown[members + taken, total + taken * rank] += count * choices[taken]
        ways = grown
    return sum(count for (members, _), count in ways.items() if members == len(x)) / math.comb(len(ranks), len(x))


@pytest.mark.parametrize(
    ("x_counts", "y_counts"),
    [
        ([400, 90, 10], [380, 100, 20]),
        ([450, 40, 10], [100, 300, 100]),
        ([990, 6, 3, 1], [975, 15, 6, 4]),
        ([30, 8, 2], [900, 700, 360]),
        ([440, 50, 10], [5, 45, 450]),
        ([3000, 12], [2500, 40]),
    ],
)
def test_large_tied_samples_match_big_integers(x_counts, y_counts):
    x, y = (np.repeat(np.arange(len(counts)), counts) for counts in (x_counts, y_counts))
    row = compare_one(x, y, alternative="greater", resamples=10)
    assert row.p == close(big_integer_lower_tail(x, y))
    assert row.method.startswith("exact")


@pytest.mark.parametrize("seed", range(12))
def test_counting_and_inversion_agree(seed):
    generator = np.random.default_rng(seed)
    x, y = (
        np.round((generator.lognormal(size=size) + shift) * (1 + seed)) for size, shift in ((70, 0), (90, seed / 8))
    )
    ranks, observed = pooled_ranks(x, y)
    if observed > len(x) * (len(ranks) + 1):
        x, (ranks, observed) = y, pooled_ranks(y, x)
    counted = rank_sum_tail._Swaps.of(ranks, len(x), int(observed)).tail()
    assert rank_sum_tail._invert(ranks, len(x), int(observed), math.inf) == pytest.approx(counted, rel=1e-10, abs=0)


@pytest.mark.parametrize("seed", range(20))
def test_listing_groups_of_ties_matches_big_integers(seed):
    generator = np.random.default_rng(seed)
    x, y = (generator.binomial(4, chance, generator.integers(1, 60)) for chance in (0.2, 0.15 + seed / 25))
    ranks, observed = pooled_ranks(x, y)
    at_most, exactly = Halves.of(*np.unique(ranks, return_counts=True)).tail(len(x), int(observed))
    assert at_most == close(big_integer_lower_tail(x, y))
    assert 1 - at_most + exactly == pytest.approx(big_integer_lower_tail(y, x), abs=1e-12)


def test_untied_samples_match_scipys_table():
    x, y = np.random.default_rng(0).normal([[0], [0.4]], size=(2, 200))
    assert compare_one(x, y).p == close(stats.mannwhitneyu(x, y, method="exact").pvalue)


def test_an_approximation_is_named():
    x, y = np.random.default_rng(0).integers(50, size=(2, 1001))
    row = compare_one(x, y)
    assert row.method.startswith("normal approximation")
    assert row.p == close(stats.mannwhitneyu(x, y, method="asymptotic").pvalue)


@pytest.mark.parametrize("size", [1000, 5000])
def test_p_is_never_zero(size):
    row = compare_one(np.arange(size), np.arange(size) + size)
    assert 0 < row.p_min <= row.p < 1e-300
    assert "upper bound" in row.notes


@pytest.mark.parametrize(
    ("x", "y", "p"),
    [
        ([1, 1, 1], [0, 0, 0], 0.1),
        ([1] * 5, [2] * 5, 2 / 252),
        ([1] * 5, [1, 0, 0, 0, 0], 12 / 252),
        ([7] * 5, [7] * 5, 1),
        ([1] * 30, [2] * 30, 2 / math.comb(60, 30)),
    ],
)
def test_inputs_that_other_tools_get_wrong(x, y, p):
    assert compare_one(x, y).p == close(p)


def test_a_tied_cell_does_not_change_its_neighbour():
    y = [4, 7, 8, 9, 10]
    assert compared(tasks([([1, 2, 3, 5, 6], y), ([1, 1, 2, 3, 4], y)])).p[0] == close(8 / 252)


def test_an_unknown_value_is_dropped_and_counted():
    row = compare_one([1, 2, np.nan], [3, 4, 5])
    assert (row.p, row.n_baseline, row.n_excluded) == (close(0.2), 2, 1)
    assert "1 run was excluded (tokens unknown)" in row.notes


def test_the_effect_is_positive_where_the_treatment_is_higher():
    assert compare_one([1, 2, 3], [5, 6, 7]).rank_biserial == 1


def test_p_equal_to_alpha_is_significant():
    assert compare_one([1, 2, 3], [4, 5, 6], alternative="greater").significant


@pytest.mark.parametrize("case", reference("other")["fisher_exact"], ids=lambda case: case["name"])
def test_outcomes_get_fishers_test(case):
    x, y = ([True] * passes + [False] * failures for passes, failures in case["table"])
    row = compare_one(x, y, "passed")
    assert row.p == close(case["p_two_sided_doubled"])
    assert row.method.startswith("Fisher's exact test")
    assert compare_one(x, y, "passed", alternative="less").p == close(case["p_greater"])
