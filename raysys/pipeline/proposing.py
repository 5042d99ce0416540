"""The `ideate` command, and the `Ideator` of the Python API."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from textwrap import shorten
from typing import Any

from raysys.config.advice import for_python
from raysys.config.alignment import PolicySettings
from raysys.config.load import SettingsOverrides
from raysys.config.settings import Settings
from raysys.corpus.clean.text import split_sentences
from raysys.corpus.drafts import Draft, read_drafts_with_notes
from raysys.corpus.ingest.checks import can_be_fitted
from raysys.errors import UserError
from raysys.ideate.policy.adapters import read_adapter, read_policy
from raysys.ideate.policy.sampler import Sampler, SamplerSpec
from raysys.ideate.propose.grounded import Brief
from raysys.ideate.propose.own_work import read_own_work
from raysys.ideate.rl.rewards import RewardSpec
from raysys.ideate.sft.training import located
from raysys.llm.budget.estimates import DryRun
from raysys.llm.client import LlmClient
from raysys.llm.generation.adapter import Adapter
from raysys.llm.specs import named_llm
from raysys.notices import Notice
from raysys.pipeline import commands
from raysys.pipeline.idea_sources import (
    IdeaRanker,
    LlmIdeas,
    PolicyContexts,
    reward_spec_of,
    sample_count,
)
from raysys.pipeline.results import DryRunResult, IdeateResult
from raysys.pipeline.settings import settings_for
from raysys.runtime.models import best_device
from raysys.runtime.progress import progress
from raysys.workspace.folder import Folder
from raysys.workspace.remote import local_file
from raysys.workspace.store import Workspace

_LEAST_TYPED_WORDS = 8
_GOAL_LENGTH = 400


class Ideator:
    """Proposes ideas as `raysys ideate` does. On a fitted workspace, it starts no Ray."""

    def __init__(self, workspace: str | Path = "workspace") -> None:
        self._workspace = Workspace(workspace)

    @for_python
    def ideate(
        self,
        goal: str | None = None,
        n: int = 5,
        *,
        llm: str | None = None,
        own_work: str | Path | Sequence[str | Path] = (),
        improve: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> IdeateResult:
        """The ideas come from `llm`, such as `openai:MODEL`, or else from the trained policy.

        `own_work` and `improve` are `--from` and `--improve`. `settings` has dotted keys, such as
        `calls.max_cost`, `llm.base_url` or `ideate.seed`.
        """
        given = {**(settings or {}), **({"llm.model": llm} if llm else {})}
        files = [own_work] if isinstance(own_work, str | Path) else own_work
        overrides = SettingsOverrides(overrides=given)
        result = ideate(self._workspace, overrides, goal, n, None, files, improve)
        if not isinstance(result, IdeateResult):
            raise UserError("A dry run gives no ideas: run `raysys ideate --dry-run` for a price.")
        return result


def ideate(
    workspace: Workspace,
    overrides: SettingsOverrides,
    goal: str | None,
    wanted: int,
    policy: str | None,
    own_work: Sequence[str | Path] = (),
    improve: str | Path | None = None,
) -> IdeateResult | DryRunResult:
    settings = settings_for(workspace, overrides)
    llm, client = named_llm(settings), LlmClient(workspace, settings, "ideate")
    if llm and policy:
        raise UserError("Ideas come from one source: give --policy or --llm.")
    if (own_work or improve) and not llm:
        raise UserError("--from and --improve need a language model: give --llm.")
    brief, notices = _brief(settings, goal, wanted, own_work, improve)
    can_fit = settings.ideate.forecast and workspace.manifest("papers")
    if not can_fit and not any(map(workspace.manifest, ("reward", "model", "guide"))):
        raise UserError(
            f"{workspace.root} has nothing to rank ideas with: run `raysys align SOURCE` or "
            "`raysys forecast SOURCE`, or check -w."
        )
    if not llm:
        with client.open():
            return _from_policy(workspace, settings, overrides, brief, policy, client)
    client.terms(llm)
    if llm.is_served and not settings.calls.dry_run and _unfitted(workspace, settings):
        llm.key()  # a missing key is refused before minutes of fitting
    writer = LlmIdeas(workspace, settings, _reward_spec(workspace, settings, overrides))
    with workspace.writing(), client.open(), suppress(DryRun):
        result = writer.ideate(brief, client)
        result.unfinished = bool(client.stopped)
        if not settings.calls.dry_run:
            result.notices, result.usage = notices + result.notices, client.finish()
            return result
    return DryRunResult.of_calls(client.estimates, notices)


def _brief(
    settings: Settings,
    goal: str | None,
    wanted: int,
    own_work: Sequence[str | Path],
    improve: str | Path | None,
) -> tuple[Brief, list[Notice]]:
    """With no goal, the draft or the user's own work gives one."""
    sources = read_own_work(list(map(local_file, own_work)), settings.ingest)
    draft, notices = _draft(improve, settings) if improve else (None, [])
    if goal is None and draft:
        goal = draft.title or split_sentences(draft.abstract)[0]
    elif goal is None and sources:
        subjects = "; ".join(source.title or source.summary for source in sources)
        goal = shorten(f"Take this work further: {subjects}", _GOAL_LENGTH, placeholder=" ...")
    elif goal is None:
        raise UserError("There is nothing to start from: give a GOAL, --from or --improve.")
    goal = goal.strip()
    count = sample_count(settings, goal, wanted)
    return Brief(goal, wanted, count, settings.ideate.seed, sources, draft), notices


def _draft(given: str | Path, settings: Settings) -> tuple[Draft, list[Notice]]:
    is_typed = isinstance(given, str) and len(given.split()) >= _LEAST_TYPED_WORDS
    source = [given] if is_typed and not os.path.exists(given) else local_file(given)  # noqa: PTH110
    read = read_drafts_with_notes(source, settings.ingest)
    if len(read.drafts) > 1:
        raise UserError(f"--improve revises one draft, and {given} has {len(read.drafts):,}.")
    return read.drafts[0], read.notices


def _from_policy(
    workspace: Workspace,
    settings: Settings,
    overrides: SettingsOverrides,
    brief: Brief,
    name: str | None,
    client: LlmClient,
) -> IdeateResult | DryRunResult:
    source, policy, adapter = _policy(workspace, settings, name)
    if settings.calls.dry_run:
        return DryRunResult.of_calls([])
    spec, options = _reward_spec(workspace, settings, overrides), settings.ideate
    contexts, rank = PolicyContexts(workspace, policy), adapter.rank if adapter else 0
    setup = SamplerSpec(
        policy, settings.sampling, options.max_tokens, rank, best_device(), spec.memory()
    )
    with progress(f"Sampling {brief.samples} ideas"):
        sampler = Sampler(setup)
        [written] = contexts.sample(sampler, adapter, [brief.goal], brief.samples, brief.seed)
    ranker = IdeaRanker(workspace, spec, source, options.near_duplicate)
    result = ranker.rank(brief.goal, brief.wanted, written)
    result.usage = client.finish()
    return result


def _policy(
    workspace: Workspace, settings: Settings, name: str | None
) -> tuple[str, PolicySettings, Adapter | None]:
    name = name or next(filter(workspace.manifest, ("rl", "sft")), None)
    if name is None:
        raise UserError(f"{workspace.root} has no trained policy: run `raysys rl`, or give --llm.")
    if name == "base":
        sft = workspace.manifest("sft")
        return name, read_policy(workspace.folder(sft)) if sft else located(settings.policy), None
    stored = name in ("sft", "rl")
    folder = workspace.folder(workspace.require(name, name)) if stored else Folder.at(name)
    return name, read_policy(folder), read_adapter(folder)


def _unfitted(workspace: Workspace, settings: Settings) -> bool:
    """Whether a forecaster is wanted, missing and possible. A library with no counts has none."""
    papers = workspace.manifest("papers")
    fitted = any(map(workspace.manifest, ("model", "guide")))
    return bool(settings.ideate.forecast and not fitted and papers and can_be_fitted(papers))


def _reward_spec(
    workspace: Workspace, settings: Settings, overrides: SettingsOverrides
) -> RewardSpec:
    if _unfitted(workspace, settings) and not settings.calls.dry_run:
        commands.build(workspace, overrides, "model")
    weights = settings.rl.rewards
    return reward_spec_of(workspace, workspace.manifest, weights, settings.ideate.forecast)
