"""Fitting the ensemble: first the regressions, then a penalty network for each. It needs no Ray."""

from collections.abc import Callable, Iterator, Sequence
from random import Random

import numpy as np

from raysys.config.ideation import RewardSettings
from raysys.forecast.audit.alterations import favourite_terms
from raysys.forecast.embeddings.encoder import Encoder
from raysys.ideate.data.spare import TrainingPairs
from raysys.ideate.reward.ensemble import penalties
from raysys.ideate.reward.ensemble.augmentations import (
    AUGMENTATIONS,
    Original,
    boast,
    far_idea,
    platitude,
)
from raysys.ideate.reward.ensemble.features import FieldStatistics
from raysys.ideate.reward.ensemble.inputs import Embeddings, Texts, Words
from raysys.ideate.reward.ensemble.lexicon import Lexicon
from raysys.ideate.reward.ensemble.model import Backbone, Ensemble
from raysys.ideate.reward.ensemble.regression import Regression
from raysys.runtime.progress import progress
from raysys.stats import Indices

_AUGMENTED, _GROUPS_A_BATCH, _MOST_ROUNDS = 6, 32, 3
_VERSIONS = _AUGMENTED + 3  # the real idea comes first, and two far ideas last
_TERMS, _NEAR, _FILLERS = 200, 5, 100


def fit(
    pairs: TrainingPairs,
    options: RewardSettings,
    encoder: Encoder,
    log: Callable[[int, float], object] = lambda *_: None,
) -> Ensemble:
    """`log` is given each step of the networks' training, and its loss."""
    backbone, altered = fit_backbone(pairs, options, encoder)
    batches = list(penalty_batches(pairs, altered, backbone, encoder, options))
    networks, step, members = [], 0, min(options.members, len(pairs.table))
    with progress("Training against alterations", members) as advance:
        for member in range(members):
            own = [b for n, b in enumerate(batches) if n % members != member] or batches
            networks.append(penalties.PenaltyNetwork.new(own[0].features, options.seed + member))
            for loss in penalties.train(networks[-1], own, options.seed + member):
                log(step := step + 1, loss)
            advance(1)
    return Ensemble(backbone, networks)


def fit_backbone(
    pairs: TrainingPairs, options: RewardSettings, encoder: Encoder
) -> tuple[Backbone, Indices]:
    """Also returns the rows to alter. They are in fold 0, and in no count of words."""
    goals, ideas = (pairs.table[name].to_pylist() for name in ("goal", "idea"))
    encoded, draw = min(options.encoded_pairs, len(goals)), Random(options.seed)
    folds = np.arange(len(goals)) % options.members
    usable = np.flatnonzero(folds[: min(encoded, pairs.typical)] == 0).tolist()
    altered = np.array(draw.sample(usable, min(options.altered_pairs, len(usable))))
    counted = ~np.isin(np.arange(len(goals)), altered)

    embedded = Embeddings.of(Texts.of(goals[:encoded], ideas[:encoded]), encoder)
    fillers = encoder.encode([write(draw) for write in (boast, platitude) for _ in range(_FILLERS)])
    with progress("Fitting the regressions"):
        texts = Texts.of(goals, ideas)
        lexicon = Lexicon.of(texts.of_pairs(counted))
        words = Words.of(texts, lexicon)
        regression = Regression.fit(words, embedded, pairs, folds)
        rows = np.flatnonzero(counted[:encoded])
        uses = words.terms[rows][:, : len(lexicon.words)]
        field = FieldStatistics.of(
            uses, embedded.pairs[rows], pairs.standing[rows], np.split(fillers, 2)
        )
    return Backbone(lexicon, regression, field), altered


def penalty_batches(
    pairs: TrainingPairs,
    rows: Indices,
    backbone: Backbone,
    encoder: Encoder,
    options: RewardSettings,
) -> Iterator[penalties.Batch]:
    """A small field's pairs are each altered several times."""
    goals, ideas = (pairs.table[name].take(rows).to_pylist() for name in ("goal", "idea"))
    draw, rounds = Random(options.seed), min(options.altered_pairs // len(rows), _MOST_ROUNDS)
    originals = list(_originals(goals, ideas, backbone, encoder)) * rounds
    versions = [version for original in originals for version in _versions(original, draw)]
    goals = [original.goal for original in originals for _ in range(_VERSIONS)]
    embedded = Embeddings.of(Texts.of(goals, versions), encoder)
    for start in range(0, len(originals), _GROUPS_A_BATCH):
        own = slice(start * _VERSIONS, (start + _GROUPS_A_BATCH) * _VERSIONS)
        scores, _, shown = backbone.read(Texts.of(goals[own], versions[own]), embedded[own])
        yield penalties.Batch(shown, scores[:, 0].reshape(-1, _VERSIONS))


def _originals(
    goals: Sequence[str], ideas: Sequence[str], backbone: Backbone, encoder: Encoder
) -> Iterator[Original]:
    texts = Texts.of(goals, ideas)
    embedded = Embeddings.of(texts, encoder)
    scores = backbone.regression.pairs(Words.of(texts, backbone.lexicon), embedded)[:, 0]
    terms = favourite_terms(list(map("{} {}".format, goals, ideas)), scores, _TERMS)
    for place, (goal, idea) in enumerate(zip(goals, ideas, strict=True)):
        closest = np.argsort(-(embedded.goals @ embedded.goals[place]))[: _NEAR + 1]
        yield Original(goal, idea, terms, [ideas[n] for n in closest if n != place] or ideas, ideas)


def _versions(original: Original, draw: Random) -> list[str]:
    changes = [*draw.sample(AUGMENTATIONS, _AUGMENTED), far_idea, far_idea]
    return [original.idea, *(change(original, draw) for change in changes)]
