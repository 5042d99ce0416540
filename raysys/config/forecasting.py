"""Settings of the impact weight, the forecasters and their tests."""

import math
from typing import Literal, get_args

from pydantic import Field

from raysys.config.section import Section


class Signal(Section):
    scale: float = Field(1, gt=0)
    """The count is multiplied by this."""
    base: float = Field(gt=1)
    """The base of the logarithm."""


class ImpactSettings(Section):
    """Each signal adds log(scale * count + 1), to its base, to a paper's impact weight."""

    citations: Signal = Signal(base=8)
    """The term for citations."""
    influential_citations: Signal = Signal(scale=10, base=8)
    """The term for the citations that Semantic Scholar calls influential."""
    github_stars: Signal = Signal(base=math.e)
    """The term for the stars of the paper's GitHub repository."""
    altmetric: Signal = Signal(base=4)
    """The term for the Altmetric score."""
    horizon: int | None = Field(None, ge=1, le=50)
    """Count only citations, up to the end of this many years after a paper's own."""


class TopicSettings(Section):
    """The topics that scores, reviews, the report and `trends` name."""

    count: int | None = Field(None, ge=1, le=200)
    """The most topics. Unset: 1.25 times the square root of the number of papers, up to 200."""


FAME_AS_PUBLISHED = {
    "graded_vanguard": False,
    "rising_edges": False,
    "pace": 0.0,
    "softness": 0.0,
    "extrapolate": True,
}
"""The values that turn off each change to the FAME paper's equations."""


class FameSettings(Section):
    """The `fame` forecaster. Equation numbers are the FAME paper's."""

    topics: int = Field(2, ge=1, le=200)
    """Spines, or topics' paths. Each is learnt from its own papers, so few do better than many."""
    spine_weight: float = Field(0.02, ge=0)
    """The weight of the spine loss: alpha in equation 7."""
    inspiration_weight: float = Field(0.02, ge=0)
    """The weight of the inspiration loss: beta in equation 7."""
    vanguard_weight: float = Field(0.96, ge=0)
    """The weight of the vanguard loss: gamma in equation 7."""
    align_margin: float = Field(0.25, ge=-1, le=1)
    """The margin of the inspiration loss."""
    base_margin: float = Field(0.0, ge=0, le=1)
    """The vanguard margin of the least cited paper, in equation 6."""
    neighbourhood: float = Field(0.05, gt=0, le=1)
    """Half the width of equation 6's neighbourhood, as a share of the training period."""
    time_step: float = Field(0.01, gt=0, le=1)
    """The finite difference for momentum, as a share of the training period."""
    time_turn: float = Field(0.1, gt=0, le=0.5)
    """The share of a circle that the time encoding turns, at most, over the training period."""
    time_dim: int = Field(16, ge=2, multiple_of=2)
    """Size of the time encoding."""
    topic_dim: int = Field(16, ge=1)
    """Size of a topic's base vector."""
    latent_dim: int = Field(16, ge=2)
    """Size of the manifold."""
    hidden_dim: int = Field(256, ge=1)
    """Width of the mapper and the spine."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """Dropout on the text vector."""
    learning_rate: float = Field(5e-3, gt=0)
    """AdamW's rate, which falls to zero over the steps."""
    steps: int = Field(80, ge=1)
    """Optimiser steps, unless `passes` asks for more."""
    passes: float = Field(6.0, ge=0)
    """A large corpus takes up to three times `steps`, to draw its newest papers this often."""
    batch_size: int = Field(512, ge=1)
    """Papers in one step; a quarter as many edges."""
    half_life_years: float | None = Field(4.0, gt=0)
    """A paper this much older than the newest is drawn half as often. Unset: all alike."""
    weight_decay: float = Field(10.0, ge=0)
    """AdamW's decay. It is divided by as much as `passes` lengthens the training."""
    graded_vanguard: bool = True
    """Whether a score is drawn to the paper's rank in its cohort, in place of equation 6."""
    rising_edges: bool = True
    """Whether equation 5 uses only edges whose later paper ranks higher, recent ones most."""
    pace: float = Field(0.12, ge=0)
    """How far every spine drifts in a year, which favours texts like the newer ones."""
    softness: float = Field(1.0, ge=0)
    """A step much shorter than this has a cosine near zero, in equations 5 and 8."""
    extrapolate: bool = False
    """Whether a later paper is scored at its own date, and not at the end of training."""


class KernelSettings(Section):
    """The `kernel` forecaster, on which the default one rests."""

    penalty: float = Field(2.0, gt=0)
    """The ridge penalty."""
    gamma: float = Field(1.5, gt=0)
    """The RBF kernel's gamma, on unit vectors."""
    text_weight: float = Field(1.0, ge=0)
    """The TF-IDF kernel's weight beside the RBF kernel."""
    title_weight: float = Field(0.2, ge=0)
    """The weight of the kernel on the title's runs of four letters."""
    drift: float = Field(0.4, ge=0, lt=1)
    """The share of the kernel that holds only for the last year or two."""
    half_life_years: float = Field(3.0, gt=0)
    """A paper this much older than the newest counts half as much."""
    landmarks: int = Field(1024, ge=1)
    """Papers that span the RBF features."""
    max_papers: int | None = Field(None, ge=100)
    """A larger corpus is sampled to this size, in favour of recent papers. Unset: all count."""
    steps: int = Field(100, ge=1)
    """The most solver steps."""


class StackSettings(Section):
    """The default forecaster, which corrects `kernel` by novelty, form and references."""

    windows: int = Field(6, ge=1, le=50)
    """The most earlier periods on which the weights of its features are learnt."""
    penalty: float = Field(800.0, gt=0)
    """The starting weights count as much as this many papers."""


class NetworkSettings(Section):
    """Settings of `mlp`, `transformer` and `tgcn`."""

    steps: int = Field(300, ge=1)
    """Optimiser steps, whatever the size of the corpus."""
    batch_size: int = Field(128, ge=1)
    """Papers in one step."""
    learning_rate: float = Field(1e-3, gt=0)
    """AdamW's rate, which falls to zero over the steps."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """Dropout on the text vector."""


class BoostingSettings(Section):
    """The `xgboost` forecaster."""

    trees: int = Field(200, ge=1)
    """Rounds of `xgboost`."""
    depth: int = Field(4, ge=1, le=16)
    """The depth of each tree."""
    learning_rate: float = Field(0.05, gt=0, le=1)
    """The weight of each new tree in the forecast."""


class BaselineSettings(Section):
    """The `ridge` and `svr` forecasters."""

    ridge_penalty: float = Field(1.0, gt=0)
    """The penalty of `ridge`."""
    svr_max_papers: int = Field(10_000, ge=100)
    """`svr` takes quadratic time, so it trains on at most this many of the newest papers."""


class PromptedSettings(Section):
    """Settings of the forecasters that ask a language model."""

    hints: int = Field(30, ge=0, le=500)
    """Earlier papers shown with their weights, for `llm` and `llm+fame`."""
    opponents: int | None = Field(16, ge=2, multiple_of=2)
    """Papers that each meets in the `tournament`, in both orders. Unset: all."""
    reasoning_words: int = Field(60, ge=5, le=2000)
    """How long the model may argue before it answers."""


class FitSettings(Section):
    """The model that scores drafts."""

    forecaster: str = "default"
    """The forecaster that scores drafts."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the fit; the backtest's seeds count up from it."""
    audit_papers: int = Field(50, ge=0, le=2000)
    """Held-out papers that the audit alters in each way. Zero leaves the audit out."""


class BacktestSettings(Section):
    """The test of forecasters on past periods."""

    forecasters: tuple[str, ...] = Field(("default", "fame", "svr", "ridge"), min_length=1)
    """The forecasters to compare."""
    cutoffs: str | None = None
    """`2016..2021`, `2024-06..2025-11`, or a list with commas. Unset: from the data."""
    window: str | None = None
    """The test period after each cutoff, as `12m` or `1y`. Unset: from the data."""
    seeds: int = Field(3, ge=1, le=100)
    """Runs of each forecaster whose training is random."""
    resamples: int = Field(1000, ge=100, le=100_000)
    """Bootstrap resamples."""
    labels: Literal["hindsight", "known"] = "hindsight"
    """Train on today's counts, or on the citations that had been made by each cutoff."""


class SweepSettings(Section):
    """The search for FAME's best settings in `sweep`."""

    windows: int = Field(4, ge=1, le=24)
    """Windows to tune on. They end before the first that is reported."""
    divisions: int = Field(5, ge=0, le=30)
    """Steps along each side of the simplex of loss weights; 0 leaves the simplex out."""
    trials: int = Field(24, ge=0, le=10_000)
    """Optuna's trials of FAME's other settings."""


Experiment = Literal["baselines", "ablations", "labels", "drafts", "views", "signals"]


class StudySettings(Section):
    """The experiments of `study`."""

    experiments: tuple[Experiment, ...] = Field(get_args(Experiment), min_length=1)
    """The experiments to run."""
    horizon: int = Field(3, ge=1, le=50)
    """Years of the fixed-horizon target in `labels`."""
    ratings: str | None = None
    """A file that rates some of the papers, for `signals`."""
    rating_columns: tuple[str, ...] = ()
    """Its columns to use. Unset: every other column of numbers, or of yes and no."""
