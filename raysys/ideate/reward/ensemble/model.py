"""The ensemble, and its files. Each member is a regression, less the penalties of a network."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import torch

from raysys.forecast.embeddings.encoder import Encoder
from raysys.ideate.reward.ensemble.features import (
    Features,
    FieldStatistics,
    RegressionScores,
    features,
)
from raysys.ideate.reward.ensemble.inputs import Embeddings, Texts, Words
from raysys.ideate.reward.ensemble.lexicon import Lexicon
from raysys.ideate.reward.ensemble.penalties import PenaltyNetwork
from raysys.ideate.reward.ensemble.regression import Regression
from raysys.stats import Floats
from raysys.workspace.folder import Folder, Tensors

WEIGHTS, WORDS = "ensemble.safetensors", "words.parquet"
_BATCH = 512
_NO_IDEA = 4.0  # the penalty, in standard deviations of standing


@dataclass(frozen=True)
class Backbone:
    """All of the ensemble but its penalty networks."""

    lexicon: Lexicon
    regression: Regression
    field: FieldStatistics

    def read(self, texts: Texts, embedded: Embeddings) -> tuple[Floats, Floats, Features]:
        """Each member's regression of the pairs and of their goals alone, and the features.

        Those have the first member's scores, since it alone never saw the pairs that are altered.
        """
        words, regression = Words.of(texts, self.lexicon), self.regression
        pairs, goals = regression.pairs(words, embedded), regression.goals(words, embedded)
        of_goals = embedded.goals[embedded.owner]
        sentences = regression.of_vectors(of_goals, embedded.sentences)[:, 0]
        sentences -= regression.of_vectors(embedded.goals, embedded.ideas)[embedded.owner, 0]
        terms = regression.idf * regression.term_weights[:, 0]
        scores = RegressionScores(terms, sentences, goals[:, 0], pairs[:, 0])
        return pairs, goals, features(words, embedded, self.lexicon, self.field, scores)


@dataclass(frozen=True)
class Ensemble:
    backbone: Backbone
    networks: list[PenaltyNetwork]

    def scores(self, goals: Sequence[str], ideas: Sequence[str], encoder: Encoder) -> Floats:
        """Each member's score, of shape (pairs, members), in standard deviations of standing.

        Pairs with no idea score far lower, and in the order of their goals alone.
        """
        embedded, found = Embeddings.of(Texts.of(goals, ideas), encoder), []
        for rows in (slice(start, start + _BATCH) for start in range(0, len(goals), _BATCH)):
            texts = Texts.of(goals[rows], ideas[rows])
            scores, alone, shown = self.backbone.read(texts, embedded[rows])
            with torch.no_grad():
                penalties = torch.stack([network(shown) for network in self.networks], 1).numpy()
            is_empty = [[not any(map(str.isalnum, idea))] for idea in ideas[rows]]
            found.append(np.where(is_empty, alone - _NO_IDEA, scores - penalties))
        return np.concatenate(found)

    def save(self, folder: Folder) -> None:
        lexicon = self.backbone.lexicon
        folder.write_table(WORDS, pa.table({"word": lexicon.words}))
        parts = {
            "lexicon": {n: getattr(lexicon, n) for n in ("word_uses", "pairs", "pair_uses")},
            "regression": asdict(self.backbone.regression),
            "field": asdict(self.backbone.field),
            **{f"network{n}": network.state_dict() for n, network in enumerate(self.networks)},
        }
        flat = {f"{part}/{name}": own for part in parts for name, own in parts[part].items()}
        folder.write_tensors(WEIGHTS, flat)

    @classmethod
    def load(cls, folder: Folder) -> Self:
        parts: dict[str, Tensors] = {}
        for key, array in folder.read_tensors(WEIGHTS).items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = array
        lexicon = Lexicon(folder.read_table(WORDS)["word"].combine_chunks(), **parts["lexicon"])
        regression = Regression(**parts["regression"])
        members = range(regression.term_weights.shape[1])
        networks = [PenaltyNetwork.restored(parts[f"network{n}"]) for n in members]
        return cls(Backbone(lexicon, regression, FieldStatistics(**parts["field"])), networks)
