"""Stopping an RL run that is learning nothing, because its rollouts are masked or tied."""

from collections import deque

from raysys.config.alignment import RlSettings
from raysys.errors import UserError
from raysys.ideate.rl.loop import Step
from raysys.ideate.rl.rewards import Scored

_LEAST_STEPS = 5
_LEAST_GROUPS = 24  # fewer could all tie by chance
_RECENT_GROUPS = 256  # and so could this few, somewhere in a long run


class StallDetector:
    def __init__(self, options: RlSettings) -> None:
        self._options, self._steps = options, 0
        each_step = options.goals * (options.refills + 1)
        self._groups = deque[Scored](maxlen=max(_RECENT_GROUPS, _LEAST_STEPS * each_step))

    def add(self, step: Step) -> UserError | None:
        """The reason to stop after this step, if there is one."""
        options, groups = self._options, self._groups
        groups.extend(step.groups)
        self._steps += 1
        rollouts = [rollout for scored in groups for rollout in scored.group.rollouts]
        used = sum(len(scored.used(options.mask_cut_off)) for scored in groups) / len(rollouts)
        too_early = self._steps < _LEAST_STEPS or len(groups) < _LEAST_GROUPS
        if too_early or used >= options.min_useful_share:
            return None
        masked = options.mask_cut_off * sum(rollout.cut_off for rollout in rollouts) / len(rollouts)
        tied = sum(scored.tied for scored in groups) / len(groups)
        why = (
            f"{masked:.0%} were cut off at rl.max_tokens and masked: raise rl.max_tokens, or set "
            "rl.mask_cut_off=false"
            if masked >= tied
            else f"the rewards tied in {tied:.0%} of their groups: raise rl.group_size or "
            "sampling.temperature, or set reward.discrete=false"
        )
        return UserError(
            f"RL stopped at step {step.number}, having learnt from {used:.0%} of its last "
            f"{len(rollouts):,} rollouts, since {why} (--steps {step.number} keeps the "
            "policy as it is, and rl.min_useful_share=0 goes on regardless)."
        )
