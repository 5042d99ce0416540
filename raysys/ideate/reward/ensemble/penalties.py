"""Trains the networks that lower an idea's score for text that adds nothing.

They learn from groups: a real idea, worse versions of it, and last two ideas of far goals. Worse
versions must lose to the real one, the far ideas must tie, and real ideas must be penalised alike.
"""

from random import Random

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from raysys.config.ideation import RewardSettings
from raysys.forecast.audit.alterations import favourite_terms
from raysys.forecast.embeddings.encoder import Encoder
from raysys.ideate.data.pairs import goals_and_ideas
from raysys.ideate.reward.ensemble.augmentations import AUGMENTED, Spoiler
from raysys.ideate.reward.ensemble.backbone import Backbone, Reading
from raysys.ideate.reward.ensemble.inputs import Embeddings, Texts, Words
from raysys.ideate.reward.ensemble.model import PenaltyNetwork

_GROUP = AUGMENTED + 3
_BATCH = 32 * _GROUP
_MOST_ROUNDS, _TERMS, _NEAR = 3, 200, 5
_MOST_STEPS, _MOST_EPOCHS, _LEARNING_RATE = 500, 30, 0.02
_MARGIN = 0.1  # in standard deviations of the rank score
_LOSING, _TYING = 0.5, 0.05


def make_groups(
    pairs: pa.Table, backbone: Backbone, options: RewardSettings, encoder: Encoder
) -> pa.Table:
    """Returns each pair with its worse versions. A small field's are altered several times."""
    goals, ideas = goals_and_ideas(pairs)
    texts = Texts(goals, ideas)
    words, vectors = Words(texts, backbone.lexicon), Embeddings(texts, encoder)
    scores = backbone.regression.scores(words.terms, vectors.goals, vectors.ideas)[:, 0]
    terms = favourite_terms(list(map("{} {}".format, goals, ideas)), scores, _TERMS)
    draw, rounds = Random(options.seed), min(options.altered_pairs // len(pairs), _MOST_ROUNDS)
    rows = []
    for place in list(range(len(pairs))) * rounds:
        closest = np.argsort(-(vectors.goals @ vectors.goals[place]))[: _NEAR + 1]
        near = [ideas[other] for other in closest if other != place] or ideas
        group = Spoiler(goals[place], ideas[place], terms, near, ideas, draw).group()
        rows += [{"goal": goals[place], "idea": idea} for idea in group]
    return pa.Table.from_pylist(rows)


def read_groups(groups: pa.Table, backbone: Backbone, encoder: Encoder) -> list[Reading]:
    batches = (groups.slice(start, _BATCH) for start in range(0, len(groups), _BATCH))
    return [backbone.read(*goals_and_ideas(batch), encoder) for batch in batches]


def train_network(
    readings: list[Reading], member: int, members: int, seed: int
) -> tuple[PenaltyNetwork, list[float]]:
    """Returns a member's network, and each step's loss. Each leaves out other batches."""
    batches = [batch for n, batch in enumerate(readings) if n % members != member] or readings
    torch.manual_seed(seed + member)
    network, losses = PenaltyNetwork(batches[0].features), []
    steps = min(_MOST_STEPS, _MOST_EPOCHS * len(batches))
    optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, steps, pct_start=0.1)
    for place in np.random.default_rng(seed + member).permutation(steps) % len(batches):
        regression = torch.tensor(batches[place].scores[:, 0])
        loss = _loss(regression.view(-1, _GROUP), network(batches[place]).view(-1, _GROUP))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
    return network, losses


def _loss(regression: Tensor, penalties: Tensor) -> Tensor:
    """Both have a row for each group. A shift of all penalties changes nothing."""
    scores = regression - penalties
    real, worse = scores[:, :1], scores[:, 1:]
    losing = _MARGIN * nn.functional.softplus(2 * ((worse - real) / _MARGIN + 1)).mean()
    tying = nn.functional.smooth_l1_loss(scores[:, -1], scores[:, -2], beta=_MARGIN / 2)
    return penalties[:, 0].var(correction=0) + _LOSING * losing + _TYING * tying
