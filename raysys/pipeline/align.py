"""The `align` command: from papers to a judged ideator, in one go."""

from raysys.config.load import SettingsOverrides
from raysys.ideate.judge import judging, policies
from raysys.ideate.reward import evaluation
from raysys.ideate.rl import training as rl_training
from raysys.ideate.sft import training as sft_training
from raysys.pipeline.commands import Sources, execute, refresh_report
from raysys.stage import Arguments, Context, Result
from raysys.workspace.store import Workspace


class AlignResult(Result):
    reward: evaluation.RewardResult
    sft: sft_training.SftResult
    rl: rl_training.RlResult
    judge: judging.JudgeResult
    later_work: dict[str, judging.LaterWorkScore]


def align(workspace: Workspace, overrides: SettingsOverrides, sources: Sources) -> Result:
    targets = ("evaluation", "sft", "rl", "judge")
    return execute(workspace, overrides, "align", targets, _describe, Arguments(sources))


def _describe(context: Context) -> AlignResult:
    judged = policies.result(context)
    result = AlignResult(
        reward=evaluation.result(context),
        sft=sft_training.result(context),
        rl=rl_training.result(context),
        judge=judged,
        later_work=judged.later_work,
        report=refresh_report(context),
    )
    for part in (result.reward, result.sft, result.rl, result.judge):
        result.notices, part.notices = result.notices + part.notices, []  # each is given once
    return result
