"""The demo's papers with yearly counts. Each is cited at a steady rate that its text half tells."""

from datetime import date

import numpy as np

from raysys.corpus.demo import COUNTED_ON
from tests.support import planted_papers


def cited_papers(count=600, share=1):
    """With a small `share` of the citations, a young paper's count tells little."""
    draw, papers = np.random.default_rng(0), planted_papers(count)
    for paper in papers:
        published = date.fromisoformat(paper["published"])
        rate = (paper["citations"] + 1) / (COUNTED_ON - published).days * share
        yearly = [
            {"year": year, "count": int(draw.poisson(rate * _days_in(year, published)))}
            for year in range(published.year, COUNTED_ON.year + 1)
        ]
        paper |= {"citations_by_year": yearly, "citations": sum(own["count"] for own in yearly)}
    return papers


def _days_in(year, published):
    return (min(date(year, 12, 31), COUNTED_ON) - max(date(year, 1, 1), published)).days
