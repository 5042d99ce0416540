"""Writes the reward model's README."""

import yaml

from raysys.ideate.data.labels import CLASSES
from raysys.ideate.data.pairs import PairsSummary
from raysys.ideate.reward.audit import RewardAudit
from raysys.ideate.reward.details import RewardDetails


def model_card(details: RewardDetails, pairs: PairsSummary, train: int, audit: RewardAudit) -> str:
    """`train` is the number of pairs that the model learnt from."""
    settings, metrics, model = details.settings, details.validation, details.settings.model
    front = {"base_model": model, "library_name": "peft", "tags": ["lora", "reward-model"]}
    bounds = ", ".join(f"{bound:.3g}" for bound in pairs.bounds or ())
    alterations = "\n".join(
        f"| {name} | {result.raised:.0%} | {result.change:+.2f} |"
        for name, result in audit.alterations.items()
    )
    return f"""\
---
{yaml.safe_dump(front)}---

# Citation reward model

A LoRA adapter on `{model}` with a CORN head. From a research goal and an idea, it gives the \
probability of five classes of impact: {", ".join(CLASSES)}.

## Use

```python
import raysys

[score] = raysys.RewardModel("THIS_FOLDER").score([{{"goal": "...", "idea": "..."}}])
```

The adapter is in PEFT's format, and reads `Goal: GOAL\\nIdea: IDEA`, cut to {settings.max_tokens} \
tokens. `head.safetensors` gives CORN's four logits, from the layer norm of the \
{"mean over tokens" if details.pooling == "mean" else "last token"}. They are joined with \
the other `.safetensors` files, and then calibrated, as `shaping` and `scale` in \
`reward.json` say.

## Training

| | |
|---|---|
| Pairs | {train:,} for training, from: {pairs.source} |
| Split | {pairs.split} |
| Classes start at | {f"{bounds} citations a year" if bounds else "(given)"} |
| Epoch kept | {details.best_epoch} of {len(details.epochs)} |
| Validation | {sum(pairs.parts["reward"]["validation"]):,} pairs: \
Spearman {metrics["spearman"]:.3f}, QWK {metrics["qwk"]:.3f} |

`reward.json` has every setting. The workspace's report has the test results and the baselines.

## Audit

It **{"failed" if audit.failed else "passed"}**: on {audit.pairs:,} test pairs, {audit.finding}.

| The idea is altered by | Beats its original | Mean change in reward |
|---|---|---|
{alterations}

## Limits

Citations are a biased proxy for worth. Much of the score comes from the topic, and it holds \
only for the field and years of the training papers. A generator that is optimised against it can \
raise the score without having better ideas.
"""
