"""Each paper's approximate nearest neighbours among the papers before it."""

import numpy as np

from raysys.config.settings import GraphSettings
from raysys.forecast.data.field import Calendar
from raysys.runtime.progress import progress
from raysys.stats import Indices, Vectors

_LINKS = 32
_SEARCH_WIDTH = 96


def earlier_neighbours(vectors: Vectors, calendar: Calendar, settings: GraphSettings) -> Indices:
    """(earlier, later) columns.

    The index grows in order of date, so no later paper has a say in an earlier one's neighbours.
    """
    import faiss

    index = faiss.IndexHNSWFlat(vectors.shape[1], _LINKS, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efSearch = max(_SEARCH_WIDTH, 2 * settings.top_k)
    latest = np.where(calendar.year_only, calendar.start, calendar.days - settings.min_days)
    eligible = calendar.end.searchsorted(latest)
    order = np.argsort(eligible, kind="stable")
    counts, starts = np.unique(eligible[order], return_index=True)
    pairs = [np.zeros((2, 0), np.int64)]
    with progress("Finding neighbours", len(vectors)) as advance:
        for count, later in zip(counts, np.split(order, starts[1:]), strict=True):
            threads = faiss.omp_get_max_threads()
            faiss.omp_set_num_threads(1)  # threads would link papers differently in each run
            index.add(vectors[index.ntotal : count])
            faiss.omp_set_num_threads(threads)
            if count:
                found = index.search(vectors[later], settings.top_k)[1]
                pairs.append(np.stack([found[found >= 0], later[np.nonzero(found >= 0)[0]]]))
            advance(len(later))
    return np.concatenate(pairs, axis=1)
