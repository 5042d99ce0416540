"""Reasons to refuse a command before it spends time or money, or replaces anything."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from raysys.errors import UserError
from raysys.notices import Kind, Notice
from raysys.pipeline import llms
from raysys.pipeline.stage import Run
from raysys.runtime.models import model_location, require_model, require_reachable

if TYPE_CHECKING:
    from raysys.forecast.data.loading import Corpus
    from raysys.forecast.data.windows import Window
    from raysys.workspace.manifest import Manifest

_LEAST_TO_SAMPLE = 40
_MOST_CUT_OFF, _NOTABLY_CUT_OFF = 0.75, 0.25


def has_papers(run: Run) -> bool:
    return bool(run.arguments.sources or run.workspace.manifest("papers"))


def uses_graph(forecasters: Iterable[str]) -> bool:
    from raysys.forecast.models import method_named

    return any(method_named(name).uses_graph for name in forecasters)


def corpus_of(run: Run) -> Corpus:
    from raysys.forecast.data.loading import Corpus

    return Corpus(run.workspace, run["papers"], run.settings.impact.horizon)


def corpus_check(run: Run) -> Callable[[Manifest], None]:
    """A corpus whose counts are still to be fetched can be judged only by its size."""
    from raysys.corpus.clean.identifiers import ARXIV
    from raysys.corpus.ingest.checks import require_enough
    from raysys.corpus.schema import PapersSummary

    def check(papers: Manifest) -> None:
        if not run.settings.signals.counts_from and ARXIV not in PapersSummary.of(papers).databases:
            run.accept(papers)
        elif run.command == "forecast":
            require_enough(papers.rows.kept)

    return check


def enough_papers(run: Run) -> None:
    from raysys.corpus.ingest.checks import require_enough

    require_enough(int(corpus_of(run).calendar.counted.sum()))


def can_refit(run: Run) -> bool:
    """Whether there is a model, and the stored corpus has enough counts to fit it again."""
    from raysys.review.reviewer import can_be_fitted

    papers = run.workspace.manifest("papers")
    return bool(run.workspace.manifest("model") and papers and can_be_fitted(papers))


def can_guide(run: Run) -> None:
    try:
        enough_papers(run)
    except UserError as error:
        remedy = "RL does without the forecaster if you set rl.rewards.forecaster=0."
        raise UserError(f"{error} {remedy}") from error


def can_sample(run: Run) -> None:
    from raysys.corpus.ingest.checks import require_enough
    from raysys.corpus.schema import PapersSummary

    corpus, named = PapersSummary.of(run["papers"]), run.settings.ingest.counted_on
    if corpus.with_counts < _LEAST_TO_SAMPLE:
        require_enough(corpus.with_counts)
    if "ingest.counted_on" in run.overrides.overrides and corpus.counted_on != named:
        raise UserError(
            f"The corpus's citations are taken as counted on {corpus.counted_on}: "
            "give --counted-on to `raysys ingest` to change that."
        )


def windows(run: Run) -> list[Window]:
    from raysys.corpus.ingest.checks import require_enough
    from raysys.corpus.schema import PapersSummary
    from raysys.forecast.data.windows import choose_windows

    require_enough(PapersSummary.of(run["papers"]).with_counts)
    corpus = corpus_of(run)
    if run.settings.backtest.labels == "known":
        corpus.require_dated("--labels known")
    return choose_windows(corpus.calendar, run.settings.backtest)[0]


def can_backtest(run: Run) -> bool:
    """`forecast` still ranks a corpus whose dates allow no window, unless one was asked for."""
    from raysys.forecast.data.windows import NoWindow

    try:
        windows(run)
    except NoWindow as error:
        if run.command != "forecast" or run.settings.backtest.window:
            raise
        run.notices.append(Notice(Kind.SKIPPED, str(error)))
        return False
    return True


def can_tune(run: Run) -> None:
    from raysys.study.sweep import tuning_windows

    tuning_windows(corpus_of(run).calendar, windows(run), run.settings)


def can_study(run: Run) -> None:
    from raysys.study.study import ratings_for

    options = run.settings.study
    if options.rating_columns and not options.ratings:
        raise UserError("--rating names a column of the ratings file: give --ratings FILE.")
    ratings_for(corpus_of(run), options)
    windows(run)


def encoder(run: Run) -> None:
    from raysys.corpus.schema import PapersSummary

    has_own = run.settings.embed.precomputed and PapersSummary.of(run["papers"]).vectors
    if not has_own and not llms.embedder(run):
        require_reachable(run.settings.embed.model, "--embedding-model")


def reward_fits(run: Run) -> None:
    from raysys.ideate.reward.training import place_reward
    from raysys.runtime.cluster import expected_nodes

    options = run.settings.reward
    place_reward(options, expected_nodes(run.settings.ray))
    require_model(model_location(options.model), "--reward-model")
    if not options.method and (changed := options.asking_for_lora):
        said = (
            f"The reward model is a LoRA network, since reward.{changed[0]} is set. The ensemble "
            "learns from more pairs and is harder to game: add --set reward.method=ensemble for it."
        )
        run.notices.append(Notice(Kind.SETTINGS, said))


def sft_fits(run: Run) -> None:
    from raysys.ideate.sft.training import place_sft
    from raysys.runtime.cluster import expected_nodes

    place_sft(run.settings, expected_nodes(run.settings.ray))
    require_model(model_location(run.settings.policy.model), "--policy-model")


def rl_fits(run: Run) -> None:
    from raysys.ideate.policy.sampler import engine_name
    from raysys.ideate.rl.placement import lay_out
    from raysys.llm.backends.embeddings import estimate_vectors
    from raysys.llm.prompts import BYTES_A_TOKEN
    from raysys.runtime.cluster import expected_nodes

    settings, weights = run.settings, run.settings.rl.rewards
    if not any(weights.model_dump().values()):
        raise UserError("Every reward has weight 0: raise one, such as rl.rewards.model.")
    if weights.forecaster and (server := llms.embedder(run)):
        rollouts = (settings.rl.steps or 1) * settings.rl.goals * settings.rl.group_size
        size = BYTES_A_TOKEN * (settings.policy.goal_tokens + settings.rl.max_tokens) * rollouts
        run.client.announce(estimate_vectors(server, settings.calls, rollouts, size))
    engine_name(settings.sampling, lay_out(settings, expected_nodes(settings.ray)).device)


def rollouts_have_room(run: Run) -> None:
    from raysys.ideate.sft.training import share_without_room

    share, options = share_without_room(run.workspace, run.settings, run["pairs"]), run.settings.rl
    found = (
        f"{share:.0%} of the ideas that SFT teaches are over rl.max_tokens ({options.max_tokens})"
    )
    if options.mask_cut_off and share > _MOST_CUT_OFF:
        raise UserError(
            f"{found}, so RL would mask most of its rollouts: raise rl.max_tokens to "
            f"{run.settings.sft.idea_tokens}, lower sft.idea_tokens, or set rl.mask_cut_off=false."
        )
    if share > _NOTABLY_CUT_OFF:
        run.notices.append(Notice(Kind.CUT, f"{found}, so many rollouts will be cut off."))
