"""The phrases that set each topic's papers apart, which say what a short name leaves out."""

import numpy as np
from scipy import sparse

from raysys.forecast.trends.topics import NO_TOPIC, Timeline, Topics
from raysys.stats import Indices

_KEYWORDS, _FEWEST_USES = 3, 2


def keywords(papers: Timeline, topics: Topics, topic: Indices) -> list[list[str]]:
    """A phrase ranks by its papers in the topic, times the share of its papers that these are."""
    rows = papers.sample(np.arange(len(papers.vectors)))
    phrases, topic = papers.reader.phrases(rows), topic[:, rows]
    layer, placed = np.nonzero(topic != NO_TOPIC)
    members = sparse.csr_matrix(
        (np.ones(len(placed)), (topic[layer, placed], placed)), (len(topics.keys), len(rows))
    )
    sizes, found = phrases.papers.getnnz(axis=1), []
    for key, uses in zip(topics.keys, (members @ phrases.papers.T).toarray(), strict=True):
        said, own = set(key.split()), list[str]()
        order = np.argsort(-(uses**2) / sizes, kind="stable")
        for number in order[uses[order] >= _FEWEST_USES]:
            words = set(phrases.keys[number].split())
            if len(own) < _KEYWORDS and not words <= said:
                own.append(phrases.names[number])
                said |= words
        found.append(own)
    return found
