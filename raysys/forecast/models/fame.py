"""FAME: learn where each topic is heading, and score a paper by whether it points that way."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from raysys.config.forecasting import FameSettings
from raysys.config.settings import Settings
from raysys.forecast.data import topics
from raysys.forecast.data.field import History, Papers
from raysys.forecast.data.impact import DAYS_A_YEAR, maturity, normal_score, recency
from raysys.forecast.models import losses
from raysys.forecast.models.manifold import Manifold
from raysys.forecast.models.networks import reproducible, restore, train, weights_of
from raysys.stats import Floats, Indices
from raysys.workspace.folder import Tensors

_BLOCK = 4096
_MOST_STRETCH = 3
_TIMES = 32
"""Training rounds time to this many steps, so that the spine is evaluated at few points."""
RANDOM_INSPIRATIONS = 8


class FameLoss:
    """Equation 7 on a batch of papers and a batch of edges."""

    def __init__(
        self, history: History, time: Floats, topic: Indices, options: FameSettings
    ) -> None:
        self.options, self.vectors_of = options, history.vectors_of
        self.time, self.topic = torch.tensor(time, dtype=torch.float32), torch.tensor(topic)
        self.time = (self.time * _TIMES).round() / _TIMES
        self.vanguard_loss: Callable[[Tensor, Tensor, Tensor], Tensor]
        if options.graded_vanguard:
            target = normal_score(history.percentiles())
            trust = maturity(history.days, history.counted_on)
            self.vanguard_loss = losses.graded_vanguard_loss
            self.labels = torch.tensor(target).float(), torch.tensor(trust).float()
        else:
            median = losses.neighbourhood_median(history.weight, topic, time, options.neighbourhood)
            margin = losses.vanguard_margin(history.weight, options.base_margin)
            self.vanguard_loss = losses.vanguard_loss
            self.labels = torch.tensor(history.weight >= median), torch.tensor(margin).float()

    def __call__(self, network: Manifold, papers: Indices, edges: Indices) -> Tensor:
        spine, inspiration, vanguard = self.terms(network, papers, edges)
        return (
            self.options.spine_weight * spine
            + self.options.inspiration_weight * inspiration
            + self.options.vanguard_weight * vanguard
        )

    def terms(self, network: Manifold, papers: Indices, edges: Indices) -> tuple[Tensor, ...]:
        """The spine, inspiration and vanguard losses, before they are weighted."""
        placed, on_spine = np.concatenate([papers, *edges]), np.concatenate([papers, edges[1]])
        places = network.place(torch.from_numpy(self.vectors_of(placed)), self.time[placed])
        z, earlier, later = places.split([len(papers), edges.shape[1], edges.shape[1]])
        spine, momentum = network.spine_and_momentum(self.topic[on_spine], self.time[on_spine])
        n, margin, softness = len(papers), self.options.align_margin, self.options.softness
        score = losses.impact_score(z, spine[:n], momentum[:n], softness)
        return (
            losses.spine_loss(z, spine[:n]),
            losses.inspiration_loss(earlier, later, momentum[n:], margin, softness),
            self.vanguard_loss(score, *(label[papers] for label in self.labels)),
        )


def batches(history: History, options: FameSettings, seed: int) -> list[tuple[Indices, Indices]]:
    """The papers and the edges of each step."""
    draw = np.random.default_rng(seed)
    chance = recency(history.days, options.half_life_years or np.inf)
    for_passes = int(options.passes * chance.sum() / options.batch_size)
    steps = np.clip(for_passes, options.steps, _MOST_STRETCH * options.steps)
    papers = draw.choice(len(chance), (steps, options.batch_size), p=chance / chance.sum())
    edges, edge_chance = history.edges, None
    if options.rising_edges:
        rank = history.percentiles()
        edges = edges[:, rank[edges[1]] > rank[edges[0]]]
        edge_chance = chance[edges[1]] / chance[edges[1]].sum() if edges.size else None
    size = min(edges.shape[1], math.ceil(options.batch_size / 4))
    drawn = draw.choice(edges.shape[1], (steps, size), p=edge_chance)
    return [(rows, edges[:, columns]) for rows, columns in zip(papers, drawn, strict=True)]


def fit(history: History, settings: Settings, seed: int) -> Tensors:
    options = settings.fame
    centroids = topics.find_centroids(history.store.vectors, options.topics, seed, history.rows)
    clock = np.array([history.days.min(), np.ptp(history.days) or 365])
    time = (history.days - clock[0]) / clock[1]
    topic = np.concatenate(
        [topics.assign(block, centroids) for _, block in history.vector_blocks()]
    )
    fame_loss, steps = FameLoss(history, time, topic, options), batches(history, options, seed)
    decay = options.weight_decay * (options.steps / len(steps))  # the same in all, however long

    def loss(step: int) -> Tensor:
        return fame_loss(network, *steps[step])

    with reproducible(seed):
        network = Manifold(centroids.shape[1], len(centroids), clock[1] / DAYS_A_YEAR, options)
        train(network, loss, len(steps), options.learning_rate, decay)
    return {
        "centroids": centroids,
        "clock": clock,
        "settings": np.frombuffer(options.model_dump_json().encode(), np.uint8),
        **weights_of(network),
    }


def predict(model: Tensors, papers: Papers) -> Floats:
    topic = torch.tensor(topics.assign(papers.vectors, model["centroids"]))
    time = clock_time(model, papers.days)
    scores = []
    with reproducible(0), torch.no_grad():
        network = load(model)
        if not network.settings.extrapolate:
            time = time.clamp(max=1)
        for start in range(0, len(time), _BLOCK):
            rows = slice(start, start + _BLOCK)
            z = network.place(torch.tensor(papers.vectors[rows]).double(), time[rows])
            spine, momentum = network.spine_and_momentum(topic[rows], time[rows])
            scores.append(losses.impact_score(z, spine, momentum, network.settings.softness))
    return torch.cat(scores).numpy()


def clock_time(model: Tensors, days: Floats) -> Tensor:
    return torch.tensor((days - model["clock"][0]) / model["clock"][1])


def load(model: Tensors) -> Manifold:
    """The network, in double precision since momentum is a small difference of two outputs."""
    topic_count, text_dim = model["centroids"].shape
    options = FameSettings.model_validate_json(model["settings"].tobytes())
    years = model["clock"][1] / DAYS_A_YEAR
    return restore(Manifold(text_dim, topic_count, years, options), model)


@dataclass(frozen=True)
class Ablated:
    """FAME without one of its losses, or on another graph (the paper's appendix D)."""

    name: str

    def fit(self, history: History, settings: Settings, seed: int) -> Tensors:
        if self.name == "full-graph":
            history = replace(history, edges=history.citations())
        elif self.name == "random-graph":
            history = replace(history, edges=random_edges(history.days, seed))
        else:
            options = settings.fame.model_copy(update={f"{self.name[3:]}_weight": 0.0})
            settings = settings.model_copy(update={"fame": options})
        return fit(history, settings, seed)

    def predict(self, model: Tensors, papers: Papers) -> Floats:
        return predict(model, papers)


def random_edges(days: Floats, seed: int) -> Indices:
    """Joins each paper to eight different earlier ones, or to all if there are fewer."""
    order, draw = np.argsort(days, kind="stable"), np.random.default_rng(seed)
    earlier = days[order].searchsorted(days)
    sizes = np.minimum(earlier, RANDOM_INSPIRATIONS)
    chosen = [draw.choice(n, size, replace=False) for n, size in zip(earlier, sizes, strict=True)]
    return np.stack([order[np.concatenate(chosen)], np.repeat(np.arange(len(days)), sizes)])
