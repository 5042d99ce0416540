"""Every setting, with its bounds and its meaning. The defaults are the `laptop` preset."""

import math
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import Field

from raysys.config.alignment import (
    IdeateSettings,
    JudgeSettings,
    PolicySettings,
    RlSettings,
    SamplingSettings,
    SftSettings,
)
from raysys.config.ideation import (
    EvaluationSettings,
    ExtractSettings,
    PickSettings,
    RewardSettings,
    SampleSettings,
)
from raysys.config.llms import CallSettings, LlmSettings
from raysys.config.section import MINILM, Section


class IngestSettings(Section):
    columns: dict[str, str] = {}
    """Field to column name, for columns that are not found by their usual names."""
    counted_on: date | None = None
    """When citations were counted. Unset: from the source, else the day of ingest."""
    date_order: Literal["dmy", "mdy"] | None = None
    """How to read 01/02/2024. Unset: as the file's other dates show."""
    exclude_surveys: bool = False
    """Leave out surveys and reviews, which are cited for other reasons."""


class EmbedSettings(Section):
    model: str = MINILM
    """A sentence-transformers model by hub name or folder, `openai:MODEL`, or a name in `llms`."""
    runtime: Literal["auto", "torch", "int8"] = "auto"
    """`auto` is `int8` for the default model when there is no GPU, and otherwise `torch`."""
    batch_size: int = Field(64, ge=1)
    """Texts in one GPU batch."""
    precomputed: bool = True
    """Use the corpus's own `embedding` column if it has one."""
    knowledge_cutoff: date | None = None
    """The end of the model's training data, for flagging windows that it may have seen."""


class GraphSettings(Section):
    added = ("candidates", "min_confidence")

    candidates: Literal["references", "neighbours"] = "references"
    """The papers that each paper cites, or, for a corpus without references, its nearest."""
    min_similarity: float = Field(0.6, ge=-1, le=1)
    """A candidate's cosine similarity must be above this."""
    min_days: int = Field(60, ge=0)
    """A candidate must be older than the citing paper by more than this."""
    top_k: int = Field(12, ge=1)
    """Candidates kept for each paper."""
    min_confidence: float = Field(0.6, ge=0, le=1)
    """A verified edge needs this confidence. Changing it makes no call."""


class Signal(Section):
    scale: float = Field(1, gt=0)
    base: float = Field(gt=1)


class ImpactSettings(Section):
    """Each signal adds log(scale * count + 1), to its base, to a paper's impact weight."""

    citations: Signal = Signal(base=8)
    influential_citations: Signal = Signal(scale=10, base=8)
    github_stars: Signal = Signal(base=math.e)
    altmetric: Signal = Signal(base=4)


class TopicSettings(Section):
    count: int | None = Field(None, ge=1, le=200)
    """Topics shown to people. Unset: from the number of papers, between 3 and 24."""


class FameSettings(Section):
    topics: int = Field(4, ge=1, le=200)
    """Spines. Each must be learnt from its own papers, so few do better than many."""
    spine_weight: float = Field(1.0, ge=0)
    """Alpha in equation 7."""
    inspiration_weight: float = Field(0.1, ge=0)
    """Beta in equation 7."""
    vanguard_weight: float = Field(1.0, ge=0)
    """Gamma in equation 7."""
    align_margin: float = Field(0.5, ge=-1, le=1)
    """The margin of the inspiration loss."""
    base_margin: float = Field(0.0, ge=0, le=1)
    """The vanguard margin of the least cited paper."""
    neighbourhood: float = Field(0.05, gt=0, le=1)
    """Half the width of a paper's neighbourhood, as a share of the training period."""
    time_step: float = Field(0.01, gt=0, le=1)
    """The finite difference for momentum, as a share of the training period."""
    time_dim: int = Field(64, ge=2, multiple_of=2)
    """Size of the time encoding."""
    topic_dim: int = Field(128, ge=1)
    """Size of a topic's base vector."""
    latent_dim: int = Field(128, ge=2)
    """Size of the manifold."""
    hidden_dim: int = Field(256, ge=1)
    """Width of the mapper and the spine."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """Dropout on the text vector."""
    learning_rate: float = Field(5e-4, gt=0)
    """For Adam; it falls to zero over the steps."""
    steps: int = Field(300, ge=1)
    """Optimiser steps, whatever the size of the corpus."""
    batch_size: int = Field(256, ge=1)
    """Papers in one step; a quarter as many edges."""


class KernelSettings(Section):
    penalty: float = Field(2.0, gt=0)
    """The ridge penalty."""
    gamma: float = Field(1.5, gt=0)
    """The RBF kernel's gamma, on unit vectors."""
    text_weight: float = Field(1.0, ge=0)
    """The TF-IDF kernel's weight beside the RBF kernel."""
    half_life_years: float = Field(3.0, gt=0)
    """A paper this much older than the newest counts half as much."""
    landmarks: int = Field(1024, ge=1)
    """Papers that span the RBF features."""
    max_papers: int = Field(100_000, ge=100)
    """A larger corpus is sampled to this size, in favour of recent papers."""
    steps: int = Field(100, ge=1)
    """The most solver steps."""


class BaselineSettings(Section):
    ridge_penalty: float = Field(1.0, gt=0)
    """The penalty of `ridge`."""
    svr_max_papers: int = Field(10_000, ge=100)
    """`svr` takes quadratic time, so it trains on at most this many of the newest papers."""


class PromptedSettings(Section):
    """For the forecasters that ask a language model."""

    hints: int = Field(30, ge=0, le=500)
    """Earlier papers shown with their weights, for `llm` and `llm+fame`."""
    opponents: int | None = Field(16, ge=2, multiple_of=2)
    """Papers that each meets in the `tournament`, in both orders. Unset: all."""
    reasoning_words: int = Field(60, ge=5, le=2000)
    """How long the model may argue before it answers."""


class FitSettings(Section):
    forecaster: str = "default"
    """The forecaster that scores drafts."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the fit; the backtest's seeds count up from it."""


class BacktestSettings(Section):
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


class RaySettings(Section):
    address: str | None = None
    """An existing cluster. Unset: `RAY_ADDRESS`, else a local Ray on loopback."""
    cpus: int | None = Field(None, ge=1)
    """CPUs for local Ray. Unset: all."""


class Settings(Section):
    ingest: IngestSettings = IngestSettings()
    embed: EmbedSettings = EmbedSettings()
    graph: GraphSettings = GraphSettings()
    impact: ImpactSettings = ImpactSettings()
    topics: TopicSettings = TopicSettings()
    fame: FameSettings = FameSettings()
    kernel: KernelSettings = KernelSettings()
    baselines: BaselineSettings = BaselineSettings()
    prompted: PromptedSettings = PromptedSettings()
    fit: FitSettings = FitSettings()
    backtest: BacktestSettings = BacktestSettings()
    sample: SampleSettings = SampleSettings()
    extract: ExtractSettings = ExtractSettings()
    pick: PickSettings = PickSettings()
    reward: RewardSettings = RewardSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    policy: PolicySettings = PolicySettings()
    sampling: SamplingSettings = SamplingSettings()
    sft: SftSettings = SftSettings()
    rl: RlSettings = RlSettings()
    judge: JudgeSettings = JudgeSettings()
    ideate: IdeateSettings = IdeateSettings()
    llm: LlmSettings = LlmSettings()
    llms: dict[Annotated[str, Field(pattern=r"^[a-z0-9_-]+$")], LlmSettings] = {}
    calls: CallSettings = CallSettings()
    ray: RaySettings = RaySettings()

    def sections(self, *names: str) -> dict[str, Any]:
        """The named sections as JSON, for a manifest."""
        return {name: section.recorded() for name, section in self if name in names}
