"""The reward model's README."""

from typing import Any

import yaml

from raysys.ideate.data.labels import CLASSES
from raysys.ideate.data.pairs import PairsSummary

_CARD = """\
---
{front}---

# Citation reward model

A LoRA adapter on `{model}` with a CORN head. From a research goal and an idea, it gives the \
probability of five classes of impact: {classes}.

## Use

```python
import raysys

[score] = raysys.RewardModel("THIS_FOLDER").score([{{"goal": "...", "idea": "..."}}])
```

Without raysys, load the adapter with `peft.PeftModel.from_pretrained` onto \
`transformers.AutoModel`, and give it `Goal: GOAL\\nIdea: IDEA`, cut to {max_tokens} tokens. Take \
the {pooling} of its last hidden states, apply `layer_norm` without weights, then the linear \
layer in `head.safetensors`. The running product of the four sigmoids is the probability of a \
class above 0, 1, 2 and 3.

## Training

| | |
|---|---|
| Pairs | {train:,} for training, from: {source} |
| Split | {split} |
| Classes start at | {bounds} |
| Epoch kept | {best_epoch} of {epochs} |
| Validation | {validation:,} pairs: Spearman {spearman:.3f}, QWK {qwk:.3f} |

`reward.json` has every setting. The workspace's report has the test results, the baselines, and \
how the reward responds to altered ideas.

## Limits

Citations are a biased proxy for worth. Much of the score comes from the topic, and it holds \
only for the field and years of the training papers. A generator that is optimised against it can \
raise the score without having better ideas.
"""


def model_card(details: dict[str, Any], pairs: PairsSummary) -> str:
    settings, best = details["settings"], details["epochs"][details["best_epoch"] - 1]
    front = {
        "base_model": settings["model"],
        "library_name": "peft",
        "tags": ["lora", "reward-model"],
    }
    parts, bounds = pairs.parts["reward"], pairs.bounds
    return _CARD.format(
        front=yaml.safe_dump(front),
        model=settings["model"],
        classes=", ".join(CLASSES),
        max_tokens=settings["max_tokens"],
        pooling={"mean": "mean over tokens", "last": "last token"}[details["pooling"]],
        train=sum(parts["train"]),
        validation=sum(parts["validation"]),
        source=pairs.source,
        split=pairs.split,
        bounds=", ".join(f"{b:.3g}" for b in bounds) + " citations a year" if bounds else "(given)",
        best_epoch=details["best_epoch"],
        epochs=len(details["epochs"]),
        **{name: best[name] for name in ("spearman", "qwk")},
    )
