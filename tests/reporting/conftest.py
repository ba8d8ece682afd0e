import shutil

import pytest

from recutils import bundle
from recutils.reporting.claims import published_claims

CLAIMS = """study,key,part,headline,claim,measure,test,published,margin,data,stands_in_for,scope,note
1,mae,errors,,The MAE is as published.,,value,0.72,0.02,ml-100k,,own,
1,order,errors,yes,A beats B.,Its lead.,above,,0,ml-100k,a private set,any,
1,f1,errors,,F1 is as published.,,value,0.6,0.02,ml-100k,,never,It is not defined.
1,mae,errors,,The MAE is as published.,,value,0.88,0.02,epinions,,own,
"""
RECORDED = """data,study,key,judged on,claim,published,ours,low,high,verdict,reason
ml-100k,1,mae,ml-100k,The MAE is as published.,0.72 ± 0.02,0.725,0.71,0.74,reproduced,
ml-100k,1,order,ml-100k,A beats B.,over 0,-0.25,-0.3,-0.2,not reproduced,
ml-100k,1,f1,ml-100k,F1 is as published.,0.6 ± 0.02,0.5,0.4,0.6,not comparable,
"""


@pytest.fixture
def claims(tmp_path, monkeypatch):
    """Invented claims of study 1, with recorded verdicts, in place of the real ones."""
    folder = tmp_path / "bundle"
    for name in ("published", "results/paper"):
        (folder / name).mkdir(parents=True)
    shutil.copytree(bundle.DATA / "ml-small", folder / "ml-small")
    (folder / "published/claims.csv").write_text(CLAIMS)
    (folder / "results/paper/01_claims.csv").write_text(RECORDED)
    monkeypatch.setattr(bundle, "DATA", folder)
    return published_claims(1)
