"""The combined forecast beside its two parts, on the same papers and the same resamples."""

from collections.abc import Iterator, Sequence

import numpy as np

from raysys.forecast.data.labels import INSIDE
from raysys.forecast.measurements import Difference, direction
from raysys.forecast.scoring.early.learning import Cases
from raysys.forecast.scoring.early.results import AgeBacktest
from raysys.stats import Floats, bootstrap, interval, spearman

FEWEST_PAPERS = 100
_RESAMPLES = 1000
ORDINALS = {1: "first", 2: "second", 3: "third"}


def by_age(cases: Cases, combined: Floats, truth: Floats) -> Iterator[AgeBacktest]:
    """For each year of age that has enough cases. A paper is among those of a year only once."""
    for year in ORDINALS:
        own = cases.age // 1 == year - 1
        if own.sum() >= FEWEST_PAPERS:
            yield _tested(year, cases[own], combined[own], truth[own])


def _tested(year: int, cases: Cases, combined: Floats, truth: Floats) -> AgeBacktest:
    cohorts = [cases.cohort == label for label in np.unique(cases.cohort)]

    def correlations(copies: Floats) -> Floats:
        """Within cohorts, each of which counts for its size."""
        rules = (cases.text, cases.early, combined)
        each = [[spearman(r[c], truth[c], copies[:, c]) for r in rules] for c in cohorts]
        return np.asarray(np.average(each, axis=0, weights=np.sum(cohorts, axis=1))).T

    own = correlations(np.ones((1, len(truth))))[0]
    samples = bootstrap(correlations, len(truth), _RESAMPLES)
    over_text, over_citations = (
        Difference(difference=own[2] - own[rule], ci95=interval(samples[:, 2] - samples[:, rule]))
        for rule in (0, 1)
    )
    return AgeBacktest(
        year=year,
        papers=len(truth),
        text=own[0],
        citations=own[1],
        citations_ci95=interval(samples[:, 1]),
        combined=own[2],
        over_text=over_text,
        over_citations=over_citations,
    )


def trust_sentence(ages: Sequence[AgeBacktest], dated_by: str) -> str:
    said = [
        f"For {own.papers:,} past papers in their {ORDINALS[own.year]} year, this figure agreed "
        f"with the citations that came later at Spearman {own.combined:z.2f}. That is "
        f"{_against(own.over_text)} the text alone ({own.text:z.2f}), and "
        f"{_against(own.over_citations)} early citations alone ({own.citations:z.2f})."
        for own in ages
    ]
    if dated_by == INSIDE:
        said.append(
            f"It was learnt and tested on {INSIDE}, which are few. A paper's own count stands in "
            "for those by its rank, and that step cannot be tested on this corpus."
        )
    return " ".join([*said, "Counts must come from the same database as the corpus's."])


def _against(gap: Difference) -> str:
    word = direction(gap.ci95, "better than", "worse than")
    return word if word.endswith("than") else "not clearly different from"
