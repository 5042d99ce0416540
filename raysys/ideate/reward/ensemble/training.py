"""Trains the ensemble in Ray tasks. Vectors are cached by text, so a killed run loses none."""

from collections.abc import Sequence
from functools import cached_property
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import ray

from raysys.config.ideation import RewardSettings
from raysys.config.settings import EmbedSettings
from raysys.corpus.schema import read_parts
from raysys.forecast.embeddings.embed import VECTORS, encode_into, uncached
from raysys.forecast.embeddings.encoder import cpu_runtime
from raysys.ideate.data.pairs import goals_and_ideas
from raysys.ideate.reward.details import RewardDetails
from raysys.ideate.reward.ensemble.augmentations import boast, platitude
from raysys.ideate.reward.ensemble.fitting import fit_backbone
from raysys.ideate.reward.ensemble.inputs import Texts
from raysys.ideate.reward.ensemble.model import Ensemble
from raysys.ideate.reward.ensemble.penalties import make_groups, read_groups, train_network
from raysys.ideate.reward.ordinal import Scale
from raysys.runtime.models import model_identity
from raysys.runtime.running import dataset_of, drain
from raysys.runtime.scaling import capacity
from raysys.runtime.tasks import gather, run_task
from raysys.runtime.tensorboard import TensorBoardWriter
from raysys.runtime.training import RunFolders
from raysys.stats import Vectors
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import content_key

_FILLERS = 100
_TEXTS_A_BLOCK = 1024


class CachedEncoder:
    """The driver has texts encoded with `add`. Tasks then look their vectors up with `encode`."""

    def __init__(self, options: RewardSettings, cache: Folder) -> None:
        self.runtime = "torch" if sum(capacity("GPU")) else cpu_runtime(options.model)
        self._folder = cache / f"sentences/{model_identity(options.model)}-{self.runtime}"
        self._model, self._workers = options.model, options.workers

    def add(self, *pairs: pa.Table, others: Sequence[str] = ()) -> None:
        """Uses an actor on each GPU, or else on each CPU."""
        missing = run_task("Splitting ideas", _uncached_texts, pairs, others, self._folder)
        if blocks := -(-len(missing) // _TEXTS_A_BLOCK):
            options = EmbedSettings(model=self._model, batch_size=256)
            texts, actors = (
                dataset_of(missing, _TEXTS_A_BLOCK),
                min(self._workers or blocks, blocks),
            )
            encoded = encode_into(self._folder, texts, options, self.runtime, actors)
            drain(encoded, "Encoding goals and ideas", len(missing))

    def encode(self, texts: Sequence[str]) -> Vectors:
        rows, vectors = self._stored
        return vectors[[rows[content_key(text)] for text in texts]]

    @cached_property
    def _stored(self) -> tuple[dict[str, int], Vectors]:
        table = read_parts(self._folder, VECTORS)
        rows = {key: row for row, key in enumerate(table["text_key"].to_pylist())}
        return rows, pc.list_flatten(table["embedding"]).to_numpy().reshape(len(table), -1)


def train_ensemble(
    options: RewardSettings,
    pairs: pa.Table,
    validation: pa.Table,
    folders: RunFolders,
    cache: Folder,
) -> None:
    altered, fillers = choose_examples(pairs, options)
    encoder = CachedEncoder(options, cache)
    encoder.add(pairs[: options.encoded_pairs], validation, others=fillers)
    backbone = run_task(
        "Fitting the regressions", fit_backbone, pairs, altered, fillers, options, encoder
    )

    groups = run_task(
        "Altering ideas", make_groups, pairs.take(altered), backbone, options, encoder
    )
    encoder.add(groups)
    readings = ray.put(run_task("Reading altered ideas", read_groups, groups, backbone, encoder))
    train, members = ray.remote(train_network), min(options.members, len(pairs))
    tasks = [train.remote(readings, member, members, options.seed) for member in range(members)]
    networks, losses = zip(*gather(tasks, "Training against alterations"), strict=True)
    board = TensorBoardWriter(folders.board)
    for step, loss in enumerate(np.concatenate(losses), 1):
        board.add(step, {"train/loss": loss})
    board.flush()

    ensemble = Ensemble(backbone, list(networks))
    run_task("Validating", _validate, ensemble, options, validation, encoder).write(folders.out)
    ensemble.save(folders.out)


def choose_examples(pairs: pa.Table, options: RewardSettings) -> tuple[list[int], list[str]]:
    """Returns the rows to alter, all in the first fold, and sentences that say nothing."""
    draw, typical = Random(options.seed), np.flatnonzero(pairs["typical"][: options.encoded_pairs])
    usable = typical[typical % options.members == 0].tolist()
    altered = draw.sample(usable, min(options.altered_pairs, len(usable)))
    return altered, [write(draw) for write in (boast, platitude) for _ in range(_FILLERS)]


def _uncached_texts(pairs: Sequence[pa.Table], others: Sequence[str], cache: Folder) -> pa.Table:
    texts = list(others)
    for table in pairs:
        texts += Texts(*goals_and_ideas(table)).pieces().to_pylist()
    by_key = {content_key(text): text for text in texts}
    return uncached(pa.table({"text_key": list(by_key), "text": list(by_key.values())}), cache)


def _validate(
    ensemble: Ensemble, options: RewardSettings, validation: pa.Table, encoder: CachedEncoder
) -> RewardDetails:
    """The validation pairs turn the ensemble's scores into the chances of the classes."""
    scores = ensemble.scores(*goals_and_ideas(validation), encoder).mean(axis=1)
    truth = validation["label"].to_numpy()
    scale = Scale.fit(scores, truth)
    logits = scale.logits(scores)
    return RewardDetails.measure(options, logits, truth, runtime=encoder.runtime, scale=scale)
