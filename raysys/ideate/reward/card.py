"""The reward model's README."""

from typing import Any

import yaml

from raysys.ideate.data.labels import CLASSES
from raysys.ideate.data.pairs import PairsSummary
from raysys.ideate.reward.audit import RewardAudit

_CARD = """\
---
{front}---

# Citation reward model

{what} From a research goal and an idea, it gives the probability of five classes of impact: \
{classes}.

## Use

```python
import raysys

[score] = raysys.RewardModel("THIS_FOLDER").score([{{"goal": "...", "idea": "..."}}])
```
{without_raysys}
## Training

| | |
|---|---|
| Pairs | {train:,} for training, from: {source} |
| Split | {split} |
| Classes start at | {bounds} |
| {how} |
| Validation | {validation:,} pairs: Spearman {spearman:.3f}, QWK {qwk:.3f} |

`reward.json` has every setting. The workspace's report has the test results and the baselines.

## Audit

It **{outcome}**: on {audited:,} test pairs, {finding}.

| The idea is altered by | Beats its original | Mean change in reward |
|---|---|---|
{alterations}

## Limits

Citations are a biased proxy for worth. Much of the score comes from the topic, and it holds \
only for the field and years of the training papers. A generator that is optimised against it can \
raise the score without having better ideas.
"""
_PLAIN_PEFT = """
Without raysys, load the adapter with `peft.PeftModel.from_pretrained` onto \
`transformers.AutoModel`, and give it `Goal: GOAL\\nIdea: IDEA`, cut to {max_tokens} tokens. Take \
the {pooling} of its last hidden states, apply `layer_norm` without weights, then the linear \
layer in `head.safetensors`. The running product of the four sigmoids is the probability of a \
class above 0, 1, 2 and 3.
"""
_POOLINGS = {"mean": "mean over tokens", "last": "last token"}


def model_card(details: dict[str, Any], pairs: PairsSummary, audit: RewardAudit) -> str:
    settings, best = details["settings"], details["epochs"][details["best_epoch"] - 1]
    model, parts, bounds = settings["model"], pairs.parts["reward"], pairs.bounds
    if "scale" in details:
        front = {"base_model": model, "library_name": "raysys", "tags": ["reward-model"]}
        what = (
            f"An ensemble of regressions on words and on vectors of `{model}`, each less a "
            "learnt penalty for text that adds nothing."
        )
        how, without_raysys = f"Members | {settings['members']}", ""
    else:
        front = {"base_model": model, "library_name": "peft", "tags": ["lora", "reward-model"]}
        what = f"A LoRA adapter on `{model}` with a CORN head."
        how = f"Epoch kept | {details['best_epoch']} of {len(details['epochs'])}"
        without_raysys = _PLAIN_PEFT.format(
            max_tokens=settings["max_tokens"], pooling=_POOLINGS[details["pooling"]]
        )
    rows = (f"| {n} | {r.raised:.0%} | {r.change:+.2f} |" for n, r in audit.alterations.items())
    return _CARD.format(
        front=yaml.safe_dump(front),
        what=what,
        classes=", ".join(CLASSES),
        without_raysys=without_raysys,
        train=details.get("pairs", sum(parts["train"])),
        validation=sum(parts["validation"]),
        source=pairs.source,
        split=pairs.split,
        bounds=", ".join(f"{b:.3g}" for b in bounds) + " citations a year" if bounds else "(given)",
        how=how,
        outcome="failed" if audit.failed else "passed",
        audited=audit.pairs,
        finding=audit.finding,
        alterations="\n".join(rows),
        **{name: best[name] for name in ("spearman", "qwk")},
    )
