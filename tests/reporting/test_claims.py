import numpy as np
import pandas as pd
import pytest

from recutils import bundle
from recutils.data.ratings import Source
from recutils.evaluation.intervals import DRAWS, Estimate, exact, not_measured
from recutils.reporting.claims import judge, published_claims, verdict
from recutils.reporting.overview import judged_on
from recutils.reporting.sentences import advice, versus, winner
from recutils.reporting.verdicts import judged_claims
from recutils.studies.registry import STUDIES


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
        ("above", "", 0, between(0, 0), "not reproduced"),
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
        ("below", "", 0, between(0, 0), "undecided"),
        ("alike", "", 0.05, between(-0.04, 0.06), "undecided"),
        ("alike", "", 0.05, between(0.1, 0.2), "not reproduced"),
        # Nor does a number with no interval.
        ("above", "", 0, exact(1), "undecided"),
        ("alike", "", 0.05, exact(0), "undecided"),
        ("within", "29", 0, between(10, 30), "reproduced"),
        ("within", "29", 0, between(30, 50), "not reproduced"),
        ("within", "29", 0, exact(29), "undecided"),
        ("equal", "split", 0, "split", "reproduced"),
        ("equal", "split", 0, "one cluster", "not reproduced"),
    ],
)
def test_verdicts(test, published, margin, ours, wanted):
    assert verdict(test, published, margin, ours) == wanted


@pytest.mark.parametrize(
    "source, wanted",
    [
        (Source("ml-100k", True), {"mae": "reproduced", "order": "reproduced", "f1": "not comparable"}),
        (Source("ml-100k", False), {"mae": "not comparable", "order": "reproduced", "f1": "not comparable"}),
        (Source("epinions", True), {"mae": "not reproduced", "order": "reproduced"}),
        (Source("ml-small", True), {"order": "reproduced"}),
    ],
)
def test_a_number_needs_its_published_data_and_an_order_does_not(claims, source, wanted):
    measured = {"mae": between(0.71, 0.73), "order": between(0.1, 0.2), "f1": between(0.6, 0.6)}
    table = judge(claims, source, measured, {})
    assert sorted(zip(table.key, table.verdict, strict=True)) == sorted(wanted.items())


def test_a_claim_that_was_not_measured_is_not_run_and_says_why(claims):
    table = judge(claims, Source("ml-100k", True), {"order": not_measured()}, {"errors": "Too few users."})
    assert set(table.verdict) == {"not run"}
    assert set(table.reason) == {"Too few users."}


@pytest.mark.parametrize("study", STUDIES, ids=lambda study: study.notebook)
def test_every_claim_is_on_data_that_the_paper_profile_runs_and_has_a_recorded_verdict(study):
    claims = published_claims(study.number)
    assert not claims.duplicated(["key", "data"]).any()
    assert set(claims.data) <= set(study.profiles["paper"]["data"])
    assert claims.headline.any() and claims.claim.str.endswith(".").all()
    recorded = pd.read_csv(bundle.DATA / "results" / "paper" / f"{study.number:02}_claims.csv")
    recorded = recorded[recorded["data"] == recorded["judged on"]]
    wanted = claims.loc[claims.data != "netflix", ["key", "data", "claim"]]
    assert sorted(recorded[["key", "data", "claim"]].values.tolist()) == sorted(wanted.values.tolist())
    shown = judged_claims(study.number, pd.DataFrame())
    assert all(one.result.recorded for one in shown if one.claim.data != "netflix")


def test_a_recorded_verdict_stands_unless_it_is_measured_anew_or_its_claim_is_edited(claims):
    def on_order(fresh):
        return next(one for one in judged_claims(1, fresh) if one.claim.key == "order")

    def fresh(measured):
        return judge(claims, Source("ml-100k", published=True), measured, {}).assign(data="ml-100k")

    unmeasured, measured = on_order(fresh({})), on_order(fresh({"order": between(1, 2)}))
    assert (unmeasured.result.verdict, measured.result.verdict) == ("not reproduced", "reproduced")
    place = "ml-100k (in place of a private set)"
    assert judged_on([measured, unmeasured]) == f"This run, on {place}. Recorded on {place}."

    path = bundle.DATA / "published" / "claims.csv"
    path.write_text(path.read_text().replace("above,,0,", "above,,-0.5,"))
    assert on_order(pd.DataFrame()).result.verdict == "not run"


def test_sentences_claim_only_what_the_interval_allows():
    assert versus("A", "B", between(0.1, 0.3), "MAE").startswith("A beats B by 0.200")
    assert versus("A", "B", between(-0.3, -0.1), "MAE").startswith("B beats A by 0.200")
    assert "cannot be told apart" in versus("A", "B", between(-0.1, 0.3), "MAE")
    assert "not both measured" in versus("A", "B", not_measured(), "MAE")
    assert "too few users" in versus("A", "B", exact(0.9), "MAE")
    assert verdict("above", "", 0, exact(-0.9)) == "undecided"
    assert versus("A", "B", between(0.0002, 0.0006), "MAE").endswith("0.0004 [0.0002, 0.0006] in MAE")


def test_advice_says_how_sure_it_is():
    def on(**scores):
        return advice("To predict", pd.Series(scores), "RMSE", "mean", "the mean")

    mean, best = between(1.0, 1.1), between(0.5, 0.6)
    assert "use a. " in on(mean=mean, a=best) and "surely beats mean by 0.500" in on(mean=mean, a=best)
    assert "all the others: the next, b," in on(mean=mean, a=best, b=between(0.8, 0.9))
    assert "b may be as good" in on(mean=mean, a=best, b=between(0.8, 0.4))
    assert "no model surely beats the mean" in on(mean=mean, a=between(1.2, 0.5))
    assert "too few users" in on(mean=exact(1), a=exact(0.5))
    assert winner(pd.Series({"mean": mean, "a": best}), "nDCG").startswith("mean has the best nDCG")
