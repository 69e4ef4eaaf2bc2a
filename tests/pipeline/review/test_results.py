import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.review.rating.results import cohens_kappa
from pipeline.review.rating.scales import adequacy


def test_adequacy_maps_the_levels_as_the_paper_does():
    assert [adequacy(total) for total in range(5)] == [0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        # 70% agree, where chance gives 0.5 * 0.6 + 0.5 * 0.4 = 50%.
        ([(1, 1)] * 20 + [(1, 0)] * 5 + [(0, 1)] * 10 + [(0, 0)] * 15, 0.4),
        ([(0, 0), (4, 4)], 1),
        ([(0, 4), (4, 0)], -1),
        ([(2, 2), (2, 2)], None),
        ([], None),
    ],
)
def test_kappa_is_agreement_beyond_chance(pairs, expected):
    first, second = ({n: pair[side] for n, pair in enumerate(pairs)} for side in (0, 1))
    assert cohens_kappa(first | {"only one rated it": 3}, second) == pytest.approx(expected)


@given(*[st.dictionaries(st.integers(0, 9), st.integers(0, 4))] * 2)
def test_kappa_is_symmetric_and_bounded(first, second):
    kappa = cohens_kappa(first, second)
    assert kappa == cohens_kappa(second, first)
    assert kappa is None or -1 <= kappa <= 1
