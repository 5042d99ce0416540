"""Training the ensemble on a cluster, and writing its folder."""

import json

import pyarrow as pa

from raysys.config.ideation import RewardSettings
from raysys.ideate.data.labels import CLASSES
from raysys.ideate.data.spare import TrainingPairs
from raysys.ideate.reward import ordinal
from raysys.ideate.reward.ensemble.fitting import fit
from raysys.ideate.reward.ensemble.vectors import ClusterEncoder
from raysys.ideate.reward.files import DETAILS
from raysys.ideate.reward.learner import validation_metrics
from raysys.runtime.tensorboard import TensorBoardWriter
from raysys.runtime.training import RunFolders
from raysys.workspace.folder import Folder


def build_ensemble(
    options: RewardSettings,
    pairs: TrainingPairs,
    validation: pa.Table,
    folders: RunFolders,
    cache: Folder,
) -> None:
    """The validation pairs turn its scores into the chances of the classes."""
    encoder = ClusterEncoder(options.model, cache, options.workers)
    board = TensorBoardWriter(folders.board)
    ensemble = fit(
        pairs, options, encoder, lambda step, loss: board.add(step, {"train/loss": loss})
    )
    board.flush()
    goals, ideas = (validation[name].to_pylist() for name in ("goal", "idea"))
    scores, truth = ensemble.scores(goals, ideas, encoder).mean(axis=1), validation["label"]
    scale = ordinal.Scale.fit(scores, truth.to_numpy())
    logits = scale.logits(scores)
    above = ordinal.chance_above(logits)
    cuts = ordinal.cuts_by(options.class_rule, above, truth.to_numpy())
    details = {
        "format": 2,
        "classes": CLASSES,
        "settings": options.recorded() | {"method": "ensemble"},
        "runtime": encoder.runtime,
        "pairs": len(pairs.table),
        "scale": vars(scale),
        "epochs": [validation_metrics(logits, truth.to_numpy(), cuts)],
        "best_epoch": 1,
        "cuts": cuts,
        "reference": ordinal.percentiles(above),
    }
    ensemble.save(folders.out)
    folders.out.write(DETAILS, json.dumps(details, indent=2).encode())
