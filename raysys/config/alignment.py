"""Settings of the stages that train, judge and use a generator of ideas."""

from typing import ClassVar, Literal

from pydantic import Field

from raysys.config.section import E5, Section

_TOKENS_A_PAPER = 100


class PolicySettings(Section):
    """The language model that is trained to propose ideas, and its prompt."""

    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """An instruction-tuned Hugging Face decoder: a hub name or a folder."""
    instructions: str = Field(
        "Propose a method for this research goal, in two or three sentences. Claim no results.",
        min_length=1,
    )
    """The system message in training, rollouts and evaluation. The goal is the user's message."""
    goal_tokens: int = Field(128, ge=4)
    """A longer goal is cut."""
    context_papers: int = Field(0, ge=0, le=20)
    """Earlier papers of the corpus that the policy reads after the goal, in training and in use."""

    @property
    def context_tokens(self) -> int:
        return _TOKENS_A_PAPER * self.context_papers

    @property
    def prompt_tokens(self) -> int:
        """About the most tokens of a prompt, with its template."""
        return self.goal_tokens + self.context_tokens + len(self.instructions) // 4 + 24


class SamplingSettings(Section):
    """How a policy generates text, in RL, in judging and in `ideate`."""

    placement: ClassVar[set[str]] = {"engine", "batch_size", "vllm"}

    temperature: float = Field(0.9, ge=0.01, le=2)
    """The sampling temperature. A higher one gives more varied ideas."""
    top_p: float = Field(0.95, ge=0.1, le=1)
    """Each token is drawn from the likeliest ones that hold this much probability."""
    repetition_penalty: float = Field(1.05, ge=1, le=2)
    """Above 1, tokens that have already appeared become less likely."""
    engine: Literal["auto", "vllm", "transformers"] = "auto"
    """`auto` is vLLM on a GPU if it is installed, and otherwise transformers."""
    batch_size: int = Field(32, ge=1)
    """Ideas that one engine generates at once."""
    vllm: dict[str, bool | int | float | str] = {}
    """Further arguments of vLLM's `LLM`."""


class SftSettings(Section):
    """Supervised fine-tuning of the policy on real goals and ideas."""

    placement: ClassVar[set[str]] = {"workers", "checkpoint_seconds"}

    pairs: int | None = Field(400, ge=2)
    """The most training pairs to learn from. Unset: all."""
    idea_tokens: int = Field(64, ge=2)
    """A pair with a longer idea is left out, since half an idea would teach the wrong thing."""
    validation_pairs: int = Field(16, ge=1)
    """The loss on these is measured before and after."""
    lora_rank: int = Field(16, ge=1, le=512)
    """The rank of the LoRA adapter."""
    lora_alpha: float = Field(32, gt=0)
    """The adapter's output is scaled by this over its rank."""
    lora_dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout on the adapter's input."""
    learning_rate: float = Field(5e-4, ge=0)
    """AdamW's rate, on a cosine schedule."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's weight decay."""
    epochs: int = Field(1, ge=1, le=1000)
    """Passes over the training pairs."""
    batch_size: int = Field(8, ge=1)
    """Pairs in one step, rounded up to whole passes on every worker."""
    micro_batch_size: int = Field(4, ge=1)
    """Pairs in one forward pass. Lower it if memory runs out."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the training."""
    workers: int | None = Field(None, ge=1, le=1024)
    """Data-parallel workers. Unset: one for each GPU, or else one."""
    checkpoint_seconds: float = Field(60, ge=0)
    """Seconds between checkpoints."""


class RewardWeights(Section):
    """The guards but `length` are penalties from 0 to -1. A weight of 0 turns a reward off."""

    model: float = Field(1.0, ge=0)
    """The reward model, from 0 to 5."""
    forecaster: float = Field(0.25, ge=0)
    """The field's forecaster, in standard deviations of recent papers, or -3 if it warns."""
    repetition: float = Field(2.0, ge=0)
    """The guard against phrases that the idea has already used."""
    off_goal: float = Field(1.0, ge=0)
    """The guard against ideas that stray from the goal."""
    cut_off: float = Field(0.5, ge=0)
    """The guard against ideas that near or reach `rl.max_tokens`."""
    copying: float = Field(1.0, ge=0)
    """The guard against phrases copied from the goal or a known paper."""
    stock_words: float = Field(3.0, ge=0)
    """Words that recent rollouts use for more goals than real ideas do. It applies in RL alone."""
    length: float = Field(1.0, ge=0)
    """Cancels what length earns, and pulls it back to SFT's. It applies in RL with checks alone."""


class RlSettings(Section):
    """Reinforcement learning of the policy."""

    placement: ClassVar[set[str]] = {
        "learners",
        "samplers",
        "scorers",
        "colocate",
        "micro_batch_tokens",
        "checkpoint_seconds",
        "min_useful_share",
    }

    steps: int | None = Field(50, ge=1)
    """Updates. Unset: one pass over the training goals. Raising it continues a finished run."""
    goals: int = Field(2, ge=1)
    """Goals in one step."""
    group_size: int = Field(6, ge=2, le=1024)
    """Ideas sampled for each goal."""
    max_tokens: int = Field(80, ge=2)
    """An idea that has not ended by then is cut off."""
    mask_cut_off: bool = True
    """Leave ideas that were cut off out of the loss, which is DAPO's overlong filtering."""
    min_useful_share: float = Field(0.05, ge=0, le=1)
    """A run stops if it learns from a smaller share of its recent rollouts. With 0 it goes on."""
    check_every: int = Field(20, ge=0)
    """Steps between checks on held-out goals. With 0, nothing is checked and the last is kept."""
    check_goals: int = Field(48, ge=2)
    """Validation goals in each check."""
    rewards: RewardWeights = RewardWeights()
    """The weight of each reward."""
    learning_rate: float = Field(2e-4, ge=0)
    """Adam's rate, which is constant."""
    kl_weight: float = Field(0.01, ge=0)
    """Beta, on the divergence from the SFT policy. More keeps ideas nearer to that policy's."""
    clip_low: float = Field(0.2, ge=0, le=1)
    """The importance ratio is clipped at 1 minus this."""
    clip_high: float = Field(0.28, ge=0, le=1)
    """The importance ratio is clipped at 1 plus this."""
    ratio_cap: float = Field(3.0, ge=2)
    """Bounds the importance ratio where the advantage is negative, which clipping does not."""
    refills: int = Field(2, ge=0, le=100)
    """The most times in a step that tied groups are replaced with new goals."""
    staleness: int = Field(1, ge=0, le=64)
    """Updates by which a rollout may lag the learner. With 0, generation waits for learning."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the training."""
    colocate: bool = True
    """Each learner shares its device with a rollout engine and a scorer. If not, all are apart."""
    learners: int | None = Field(1, ge=1, le=1024)
    """Data-parallel learners. Unset: one for each GPU that is left, or else one."""
    samplers: int = Field(1, ge=1, le=1024)
    """Rollout engines, when apart."""
    scorers: int = Field(1, ge=1, le=1024)
    """Reward scorers, when apart."""
    micro_batch_tokens: int = Field(640, ge=16)
    """Tokens in one forward pass. Lower it if memory runs out."""
    checkpoint_seconds: float = Field(60, ge=0)
    """Seconds between checkpoints."""


class JudgeSettings(Section):
    """The comparison of policies, or other sources of ideas, on held-out goals."""

    sources: tuple[str, ...] = ()
    """Whose ideas to compare: real, base, sft, rl, a language model, or that with `+literature`."""
    judges: tuple[str, ...] = ()
    """Language models. Unset: the one that `llm` names, if any."""
    goals: int | None = Field(50, ge=2)
    """Held-out goals that each policy writes an idea for. Unset: all."""
    max_tokens: int = Field(96, ge=2)
    """The most tokens of each idea."""
    encoder: str = E5
    """The sentence encoder that matches ideas with later papers. No reward may use it."""
    judged_goals: int | None = Field(None, ge=2)
    """How many of those goals go to the judges. Unset: all."""
    audit_goals: int = Field(30, ge=0)
    """Goals for which each judge is also shown ideas that it should fail."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the ideas that are written for the comparison."""


class IdeateSettings(Section):
    """How `ideate` proposes, checks and chooses ideas."""

    samples: int | None = Field(None, ge=1, le=4096)
    """Ideas to choose from. Unset: four for each that is wanted, and at least 16."""
    max_tokens: int = Field(128, ge=2)
    """The most tokens of each idea from a policy."""
    near_duplicate: float = Field(0.9, gt=0, le=1)
    """An idea with at least this cosine similarity to a better one is dropped."""
    forecast: bool = True
    """Give each idea its forecast and nearest papers. It runs `fit` if nothing is fitted."""
    literature: bool = True
    """Show a language model the corpus's papers, and check and revise what it writes."""
    papers: int = Field(5, ge=1, le=20)
    """Papers that it is shown for each idea."""
    rounds: int = Field(0, ge=0, le=10)
    """Times that the best ideas are revised against their prior work."""
    verdicts: bool = True
    """Ask it whether a paper has done each idea that would be shown, at one call each."""
    variety: float = Field(2.0, ge=0)
    """The score that an idea gives up for each unit of cosine similarity to one already chosen."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Another seed gives other ideas."""
