"""Every setting, with its bounds and its meaning. The defaults are the `laptop` preset."""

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
from raysys.config.forecasting import (
    BacktestSettings,
    BaselineSettings,
    BoostingSettings,
    FameSettings,
    FitSettings,
    ImpactSettings,
    KernelSettings,
    NetworkSettings,
    PromptedSettings,
    StackSettings,
    StudySettings,
    SweepSettings,
    TopicSettings,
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
from raysys.config.sources import Selection, ServiceSettings, ShardSettings, SignalSettings
from raysys.config.trends import TrendSettings


class IngestSettings(Section):
    """How files of papers are read."""

    columns: dict[str, str] = {}
    """Field to column name, for columns that are not found by their usual names."""
    counted_on: date | None = None
    """When citations were counted. Unset: from the source, else the day of ingest."""
    date_order: Literal["dmy", "mdy"] | None = None
    """How to read 01/02/2024. Unset: as the file's other dates show."""
    exclude_surveys: bool = False
    """Leave out surveys and reviews, which are cited for other reasons."""


class EmbedSettings(Section):
    """The encoder, which turns a title and abstract into a vector."""

    model: str = MINILM
    """A sentence-transformers model by hub name or folder, `openai:MODEL`, or a name in `llms`."""
    runtime: Literal["auto", "torch", "int8", "int8-brief"] = "auto"
    """`auto` is `torch`, but for the default model with no GPU it is `int8`, or `int8-brief` for
    a corpus of over 20,000 papers. `int8-brief` embeds only the first 96 tokens of a text."""
    batch_size: int = Field(64, ge=1)
    """Texts in one GPU batch."""
    precomputed: bool = True
    """Use the corpus's own `embedding` column if it has one."""
    knowledge_cutoff: date | None = None
    """The end of the model's training data, for flagging windows that it may have seen."""


class GraphSettings(Section):
    """The graph of which earlier papers inspired each paper."""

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


class RaySettings(Section):
    """Where the work runs."""

    address: str | None = None
    """An existing cluster. Unset: `RAY_ADDRESS`, else a local Ray on loopback."""
    cpus: int | None = Field(None, ge=1)
    """CPUs for local Ray. Unset: all."""
    min_cpus: int = Field(1, ge=1, le=100_000)
    """A stage asks the autoscaler for this many CPUs, and waits for them."""
    min_gpus: int = Field(0, ge=0, le=10_000)
    """A stage that runs a model asks for this many GPUs, and waits for them."""
    wait_seconds: float = Field(1800, ge=0)
    """The longest wait for CPUs or GPUs: for new nodes, or for other work to let them go."""
    gpu_memory: float | None = Field(None, gt=0)
    """GiB of each GPU that the autoscaler will add, so that a plan is checked before it does."""


class ServeSettings(Section):
    """The server that `serve` starts."""

    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs a token in `RAYSYS_TOKEN`."""
    port: int = Field(8000, ge=1, le=65_535)
    """The port to listen on."""
    min_replicas: int = Field(1, ge=1, le=1000)
    """The fewest replicas of each trained model."""
    max_replicas: int | None = Field(None, ge=1, le=1000)
    """The most replicas. Unset: half of the GPUs; or half of the CPUs, up to 8."""
    max_waiting: int = Field(1024, ge=256)
    """Texts, or ideas to sample, that may wait for one model. More get 503."""
    poll_seconds: float = Field(2, ge=0.1)
    """How often the workspace is checked for retrained models."""


class Settings(Section):
    ingest: IngestSettings = IngestSettings()
    select: Selection = Selection()
    shards: ShardSettings = ShardSettings()
    services: ServiceSettings = ServiceSettings()
    signals: SignalSettings = SignalSettings()
    embed: EmbedSettings = EmbedSettings()
    graph: GraphSettings = GraphSettings()
    impact: ImpactSettings = ImpactSettings()
    topics: TopicSettings = TopicSettings()
    fame: FameSettings = FameSettings()
    kernel: KernelSettings = KernelSettings()
    stack: StackSettings = StackSettings()
    baselines: BaselineSettings = BaselineSettings()
    networks: NetworkSettings = NetworkSettings()
    boosting: BoostingSettings = BoostingSettings()
    prompted: PromptedSettings = PromptedSettings()
    fit: FitSettings = FitSettings()
    backtest: BacktestSettings = BacktestSettings()
    trends: TrendSettings = TrendSettings()
    sweep: SweepSettings = SweepSettings()
    study: StudySettings = StudySettings()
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
    """More language models, each under a name of your own and with the settings of `llm`."""
    calls: CallSettings = CallSettings()
    ray: RaySettings = RaySettings()
    serve: ServeSettings = ServeSettings()

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def sections(self, *names: str) -> dict[str, Any]:
        """The named sections as JSON, for a manifest."""
        return {name: section.recorded() for name, section in self if name in names}
