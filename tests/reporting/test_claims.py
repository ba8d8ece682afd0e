import numpy as np
import pytest

from recutils.data.ratings import Source
from recutils.evaluation.intervals import DRAWS, Estimate, exact
from recutils.reporting.claims import judge, verdict
from recutils.reporting.findings import versus


def between(low, high):
    return Estimate(np.append((low + high) / 2, np.repeat([low, high], DRAWS // 2)))


@pytest.mark.parametrize(
    "test, published, margin, ours, wanted",
    [
        ("value", "0.72", 0.02, between(0.72, 0.75), "reproduced"),
        ("value", "0.72", 0.02, between(0.6, 1.8), "undecided"),
        ("value", "0.72", 0.02, between(0.75, 0.77), "not reproduced"),
        ("above", "", 0, between(0.01, 0.2), "reproduced"),
        ("above", "", 0, between(-0.01, 0.2), "cannot be told apart"),
        ("above", "", 0, between(-0.2, -0.1), "not reproduced"),
        ("below", "", 0.05, between(0, 0.04), "reproduced"),
        ("below", "", 0.05, between(0, 0.06), "undecided"),
        ("below", "", 0.05, between(0.06, 0.07), "not reproduced"),
        ("alike", "", 0.05, between(-0.04, 0.04), "reproduced"),
        ("alike", "", 0.05, between(-0.06, 0.04), "undecided"),
        ("alike", "", 0.05, between(-0.2, -0.1), "not reproduced"),
        # A value is judged alike from either side, and its interval is widened by the margin.
        ("value", "0.72", 0.02, between(0.67, 0.69), "not reproduced"),
        ("value", "0.72", 0.02, between(0.65, 0.71), "undecided"),
        ("value", "0.72", 0.02, between(0.73, 0.79), "undecided"),
        ("value", "2", 0, exact(2), "reproduced"),
        ("value", "2", 0, exact(3), "not reproduced"),
        # A margin moves the bar, and an interval that touches the bar decides nothing.
        ("above", "", 0.05, between(0.06, 0.2), "reproduced"),
        ("above", "", 0.05, between(0.04, 0.2), "undecided"),
        ("above", "", 0.05, between(0.01, 0.04), "not reproduced"),
        ("above", "", 0, between(0, 0), "cannot be told apart"),
        ("below", "", 0, between(0, 0), "undecided"),
        ("alike", "", 0.05, between(-0.04, 0.06), "undecided"),
        ("alike", "", 0.05, between(0.1, 0.2), "not reproduced"),
        # Nor does a number with no interval.
        ("above", "", 0, exact(1), "cannot be told apart"),
        ("alike", "", 0.05, exact(0), "undecided"),
        ("equal", "split", 0, "split", "reproduced"),
        ("equal", "split", 0, "one cluster", "not reproduced"),
    ],
)
def test_verdicts(test, published, margin, ours, wanted):
    assert verdict(test, published, margin, ours) == wanted


@pytest.mark.parametrize(
    "source, number, order_data",
    [
        (Source("ml-100k", True), "reproduced", "label"),
        (Source("ml-100k", False), "not comparable", "label (stand-in)"),
        (Source("ml-small", True), "not comparable", "label (stand-in)"),
    ],
)
def test_a_number_needs_the_published_data_and_an_order_does_not(source, number, order_data):
    measured = {"label": {"mae": between(0.71, 0.73), "wider_search": between(0.1, 0.2)}}
    table = judge(1, measured, {"label": source})
    ran = table[table.verdict != "not run"]
    assert ran.verdict.tolist() == [number, "reproduced"]
    assert ran.data.iloc[1] == order_data
    assert ran.claim.str.startswith("MovieLens").all()


def test_an_unknown_claim_is_refused():
    with pytest.raises(ValueError, match="typo"):
        judge(1, {"label": {"typo": between(0, 1)}}, {"label": Source()})


def test_sentences_claim_only_what_the_interval_allows():
    assert versus("A", "B", between(0.1, 0.3), "MAE").startswith("A beats B by 0.200")
    assert versus("A", "B", between(-0.3, -0.1), "MAE").startswith("B beats A by 0.200")
    assert "cannot be told apart" in versus("A", "B", between(-0.1, 0.3), "MAE")
