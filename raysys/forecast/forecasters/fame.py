"""FAME: learn where each topic is heading, and score a paper by whether it points that way."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from raysys.config.settings import FameSettings, Settings
from raysys.forecast import topics
from raysys.forecast.field import History, Papers
from raysys.forecast.forecasters import losses
from raysys.forecast.forecasters.manifold import Manifold
from raysys.forecast.impact import Floats, Indices
from raysys.workspace.folder import Tensors

_NETWORK = "network."
_BLOCK = 4096


class Objective:
    """Equation 7 on a batch of papers and a batch of edges."""

    def __init__(
        self, history: History, time: Floats, topic: Indices, options: FameSettings
    ) -> None:
        median = losses.neighbourhood_median(history.weight, topic, time, options.neighbourhood)
        self.options, self.vectors = options, history.vectors
        self.time, self.topic = torch.tensor(time, dtype=torch.float32), torch.tensor(topic)
        self.leads = torch.tensor(history.weight >= median)
        self.margin = torch.tensor(
            losses.vanguard_margin(history.weight, options.base_margin)
        ).float()

    def __call__(self, network: Manifold, papers: Indices, edges: Indices) -> Tensor:
        placed, on_spine = np.concatenate([papers, *edges]), np.concatenate([papers, edges[1]])
        places = network.place(torch.tensor(self.vectors[placed]), self.time[placed])
        z, earlier, later = places.split([len(papers), edges.shape[1], edges.shape[1]])
        spine, momentum = network.spine_and_momentum(self.topic[on_spine], self.time[on_spine])
        n, options = len(papers), self.options
        score = losses.impact_score(z, spine[:n], momentum[:n])
        return (
            options.spine_weight * losses.spine_loss(z, spine[:n])
            + options.inspiration_weight
            * losses.inspiration_loss(earlier, later, momentum[n:], options.align_margin)
            + options.vanguard_weight
            * losses.vanguard_loss(score, self.leads[papers], self.margin[papers])
        )


def fit(history: History, settings: Settings, seed: int) -> Tensors:
    options = settings.fame
    centroids = topics.find_centroids(history.vectors, options.topics, seed)
    clock = np.array([history.days.min(), np.ptp(history.days) or 365])
    time = (history.days - clock[0]) / clock[1]
    objective = Objective(history, time, topics.assign(history.vectors, centroids), options)
    draw = np.random.default_rng(seed)
    edge_count = history.edges.shape[1]
    with _reproducible(seed):
        network = Manifold(history.vectors.shape[1], len(centroids), options)
        optimiser = torch.optim.Adam(network.parameters(), options.learning_rate, fused=True)
        # Offsets from the spine end up small, so the last steps must be smaller still.
        decay = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, options.steps)
        for _ in range(options.steps):
            papers = draw.integers(len(time), size=options.batch_size)
            edges = draw.integers(edge_count, size=min(edge_count, -(-options.batch_size // 4)))
            optimiser.zero_grad()
            objective(network, papers, history.edges[:, edges]).backward()
            optimiser.step()
            decay.step()
    return {
        "centroids": centroids,
        "clock": clock,
        "settings": np.frombuffer(options.model_dump_json().encode(), np.uint8),
        **{_NETWORK + name: value.numpy() for name, value in network.state_dict().items()},
    }


def predict(model: Tensors, papers: Papers) -> Floats:
    topic = torch.tensor(topics.assign(papers.vectors, model["centroids"]))
    time = torch.tensor((papers.days - model["clock"][0]) / model["clock"][1])
    scores = []
    with _reproducible(0), torch.no_grad():
        network = _load(model)
        for start in range(0, len(time), _BLOCK):
            rows = slice(start, start + _BLOCK)
            z = network.place(torch.tensor(papers.vectors[rows]).double(), time[rows])
            scores.append(
                losses.impact_score(z, *network.spine_and_momentum(topic[rows], time[rows]))
            )
    return torch.cat(scores).numpy()


def _load(model: Tensors) -> Manifold:
    """In double precision, since momentum is a small difference between two outputs."""
    topic_count, text_dim = model["centroids"].shape
    options = FameSettings.model_validate_json(model["settings"].tobytes())
    network = Manifold(text_dim, topic_count, options)
    network.load_state_dict({n: torch.tensor(model[_NETWORK + n]) for n in network.state_dict()})
    return network.double().eval()


@contextmanager
def _reproducible(seed: int) -> Iterator[None]:
    """One thread and a private random stream; the caller's settings come back afterwards."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
