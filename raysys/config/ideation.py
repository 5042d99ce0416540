"""Settings of the stages from papers to a reward model."""

from typing import ClassVar, Literal

from pydantic import Field

from raysys.config.section import MINILM, Period, Section


class SampleSettings(Section):
    """The balanced sample of papers that the reward model and the policy learn from."""

    size: int = Field(10_000, ge=40)
    """Papers in all: half for the reward model, and half for the generator."""
    since: Period | None = None
    """The first year, month or day of publication."""
    until: Period | None = None
    """The last year, month or day of publication."""
    fields: tuple[str, ...] = ()
    """Keep papers that have one of these as a field of study or as their venue."""
    open_access: bool = False
    """Keep only papers that are known to be open access."""
    min_age_years: float = Field(1.0, ge=0.05)
    """A younger paper has had too little time to be cited."""
    keep_surveys: bool = False
    """Surveys propose no idea, so are left out unless this is set."""
    classes: Literal["fixed", "quantile"] = "fixed"
    """The paper's bounds on citations a year, or five equal shares of the corpus."""
    near_duplicate: float | None = Field(0.6, ge=0.3, le=1)
    """Of papers that share this much of their three-word phrases, one is kept. Unset: all."""
    split: Literal["auto", "random", "time"] = "auto"
    """By `time`, the held-out papers are the latest. `auto` is by time if the dates allow it."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the sample and its split."""


class ExtractSettings(Section):
    """How each sampled paper becomes a goal and an idea."""

    prompt: str = "mechanism"
    """A shipped prompt, or a name in `prompts`."""
    prompts: dict[str, str] = {}
    """Your own instructions, by name. `pick-prompt` tries them too."""
    full_text: bool = True
    """Give the language model a paper's full text where there is one."""
    pairs: str | None = None
    """A file of your own pairs, to use in place of sampling and extraction."""


class PickSettings(Section):
    """The comparison of extraction prompts in `pick-prompt`."""

    papers: int = Field(15, ge=2, le=1000)
    """Papers that each prompt is tried on."""
    prompts: tuple[str, ...] = ()
    """The prompts to compare. Unset: all."""
    judges: tuple[str, ...] = ()
    """Language models. Unset: the one that extracts."""


class RewardSettings(Section):
    """The reward model, which scores an idea for a goal."""

    placement: ClassVar[set[str]] = {"workers", "micro_batch_tokens", "checkpoint_seconds"}

    model: str = MINILM
    """A Hugging Face encoder or decoder: a hub name or a folder."""
    data: Literal["all", "sample"] = "all"
    """All pairs, by their rank within the year; or, as in the paper, the sample's, by class."""
    half_life_years: float | None = Field(3.0, ge=0.1)
    """With all pairs, one this much older counts half as much. Unset: all count alike."""
    most_pairs: int = Field(250_000, ge=100)
    """The word and vector features learn from this many pairs at most, newest first."""
    network_pairs: int | None = Field(10_000, ge=2)
    """The network reads this many of them, drawn in favour of new ones. Unset: all."""
    word_weight: float = Field(1.3, ge=0)
    """The weight of the word and vector features' score in the head's logits."""
    head_weight: float = Field(0.1, ge=0)
    """The weight of the network's own logits beside them. Raise it for a larger model."""
    altered_share: float = Field(0.8, ge=0, le=1)
    """The share of ideas that are altered, to teach what filler is. With 0, filler is free."""
    same_goal_share: float = Field(0.2, ge=0, le=1)
    """The share of ideas that are read with the nearest other paper's goal."""
    goal_encoder: str = MINILM
    """The sentence encoder of the vector features. It also finds like goals and stray ideas."""
    max_tokens: int = Field(256, ge=16)
    """A longer pair is cut."""
    lora_rank: int = Field(16, ge=1)
    """The rank of the LoRA adapter."""
    lora_alpha: float = Field(32, gt=0)
    """The adapter's output is scaled by this over its rank."""
    lora_dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout on the adapter's input."""
    learning_rate: float = Field(7e-4, ge=0)
    """AdamW's rate, which rises over the first 6% of steps, then falls to zero."""
    head_learning_rate: float | None = Field(2e-4, ge=0)
    """The rate of the head. Unset: `learning_rate`."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's weight decay."""
    epochs: int | None = Field(None, ge=1, le=1000)
    """Passes over the network's pairs. Unset: up to four, as fit in `network_pairs`."""
    batch_size: int = Field(16, ge=1)
    """Pairs in one step, over all workers."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """In training. `auto` is bf16 where it is fast, and else fp32 on a CPU or fp16 on a GPU."""
    class_rule: Literal["shares", "corn"] = "shares"
    """Cut the expected class where validation classes get their true shares, or use CORN's rule."""
    discrete: bool = False
    """Reward the predicted class, as the paper does, in place of the expected class."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the training."""
    workers: int | None = Field(None, ge=1, le=1024)
    """Data-parallel workers. Unset: one for each GPU, or else one."""
    micro_batch_tokens: int = Field(1024, ge=16)
    """Tokens in one forward pass, with padding. Lower it if memory runs out."""
    checkpoint_seconds: float = Field(60, ge=0)
    """Seconds between checkpoints. There is also one after each epoch."""

    @property
    def uses_vectors(self) -> bool:
        return bool(self.word_weight or self.altered_share or self.same_goal_share)

    def passes(self, pairs: int) -> int:
        return self.epochs or min(max((self.network_pairs or 0) // pairs, 1), 4)

    def steps(self, pairs: int) -> int:
        return self.passes(pairs) * -(-pairs // self.batch_size)


class EvaluationSettings(Section):
    """The test of the reward model beside its baselines."""

    zero_shot: tuple[str, ...] = ()
    """Language models that are asked for the class of each test pair."""
    probe_pairs: int = Field(200, ge=2)
    """Test pairs that the audit alters, to see how the reward moves."""
    baseline_pairs: int = Field(50_000, ge=100)
    """The TF-IDF baselines train on at most this many."""
