"""The description that every reward model's folder has."""

import json
from typing import Any, Literal, Self

from raysys.config.ideation import RewardSettings
from raysys.errors import UserError
from raysys.ideate.data.labels import CLASSES
from raysys.ideate.reward import ordinal
from raysys.ideate.reward.shaping import Shaping
from raysys.records import Record
from raysys.stats import Floats, Indices
from raysys.workspace.folder import Folder
from raysys.workspace.migrations.rewards import REWARD_FORMAT, upgrade_details

_FILE = "reward.json"


class RewardDetails(Record):
    settings: RewardSettings
    validation: dict[str, float]
    cuts: ordinal.Cuts
    reference: list[float]
    """The expected class at each whole percentile of the validation pairs."""
    method: Literal["lora", "ensemble"] = "lora"
    """Earlier releases trained ensembles, and networks with no `shaping` or `scale`."""
    shaping: Shaping | None = None
    scale: ordinal.Scale | None = None
    pooling: str = ""
    epochs: list[dict[str, float]] = []
    best_epoch: int = 0
    runtime: str = ""
    """Of an ensemble's encoder."""

    @classmethod
    def measure(cls, settings: RewardSettings, logits: Floats, truth: Indices, **more: Any) -> Self:
        """Describes a network by its logits for the validation pairs, which also calibrate it."""
        scale = ordinal.Scale.fit(logits, truth)
        logits = scale.logits(logits)
        above = ordinal.chance_above(logits)
        cuts = ordinal.cuts_by(settings.class_rule, above, truth)
        classes, expected = ordinal.predicted_class(above, cuts), ordinal.expected_class(above)
        metrics = ordinal.class_metrics(classes, truth, expected)
        numbers = {name: value for name, value in metrics if isinstance(value, float)}
        return cls(
            settings=settings.recorded(),
            validation=numbers | {"loss": ordinal.corn_loss(logits, truth)},
            cuts=cuts,
            reference=ordinal.percentiles(above),
            scale=scale,
            **more,
        )

    @classmethod
    def read(cls, model: Folder) -> Self:
        require_files(model, _FILE)
        return cls.model_validate(upgrade_details(json.loads(model.read(_FILE))))

    def write(self, model: Folder) -> None:
        content = {"format": REWARD_FORMAT, "classes": CLASSES} | self.to_json()
        model.write(_FILE, json.dumps(content, indent=2).encode())

    def rewards(self, above: Floats) -> Floats:
        return ordinal.reward(above, self.settings.discrete, self.cuts)


def require_files(model: Folder, *names: str) -> None:
    for name in names:
        if not model.exists(name):
            raise UserError(
                f"{model} has no {name}, so is not a whole reward model: "
                "copy all of its folder, or run `raysys train-reward`."
            )
