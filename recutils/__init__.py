"""Recommender models, data and evaluation behind the five studies."""

from recutils.data.datasets import load_dataset, load_split
from recutils.data.items import read_items
from recutils.data.ratings import Ratings
from recutils.data.reading import read_ratings
from recutils.data.splits import Split, k_folds, per_user_split, random_split, time_split
from recutils.errors import DataError, NotApplicable
from recutils.evaluation.comparing import compare, cross_validate, tune
from recutils.evaluation.evaluator import Evaluator
from recutils.models.base import Model
from recutils.models.baselines import Baseline, GlobalMean, ItemMean, TopPop, UserMean
from recutils.models.bayesian import BayesianMF
from recutils.models.coclustering import CoClustering
from recutils.models.content import ContentBased
from recutils.models.descent import AsySVD, BiasedMF, SVDpp
from recutils.models.ease import EASE
from recutils.models.ials import IALS
from recutils.models.knowledge import KnowledgeBased
from recutils.models.neighbours import ItemKNN, NNCosNgbr, UserKNN
from recutils.models.personality import PersonalityDiagnosis
from recutils.models.scorer import Scorer
from recutils.models.slope_one import SlopeOne
from recutils.models.svd import FilledSVD, PureSVD
from recutils.privacy import perturb
from recutils.sweeps import cluster
