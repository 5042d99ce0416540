"""Gives each paper that came with a citation count its second figure, or the reason for none."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from raysys.corpus.drafts.records import CitationCount, counted
from raysys.forecast.data.impact import DAYS_A_YEAR
from raysys.forecast.scoring.early.backtest import FEWEST_PAPERS, ORDINALS, by_age, trust_sentence
from raysys.forecast.scoring.early.learning import (
    OLDEST_YEARS,
    PREFIX,
    YOUNGEST_YEARS,
    EarlyModel,
    Obstacle,
)
from raysys.forecast.scoring.early.results import (
    AgeBacktest,
    EarlyBacktest,
    EarlyFigure,
    PublishedScore,
)
from raysys.forecast.scoring.results import Score
from raysys.notices import Kind, Notice
from raysys.stats import Floats
from raysys.workspace.folder import Tensors

EARLIER_RELEASE = "An earlier release fitted the model: run `raysys fit`."
_ADD_YEARLY = "Give its papers a citations_by_year column, as OpenAlex has, and fit again."
OBSTACLES = {
    Obstacle.UNDATED: f"The corpus does not say when its citations were made. {_ADD_YEARLY}",
    Obstacle.UNLIKE_COUNTS: "The corpus's only dated citations are its papers' references to each "
    f"other, which rank them too unlike their counts. {_ADD_YEARLY}",
    Obstacle.HORIZON: "The model was fitted with a horizon, which leaves out later citations.",
    Obstacle.TOO_FEW: "Too few of the corpus's papers have both early and later citations on "
    "record to learn from.",
}


class WithEarlyCitations(NamedTuple):
    scores: list[Score]
    backtest: EarlyBacktest | None
    """Set if any paper has a figure."""
    notices: list[Notice]


class EarlyForecaster:
    def __init__(self, arrays: Tensors, dated_by: str, if_absent: str) -> None:
        """`if_absent` is the reason to give if the model's `arrays` hold nothing on the matter."""
        self._dated_by, self._arrays, self._obstacle = dated_by, arrays, None
        if (code := arrays.get(f"{PREFIX}obstacle")) is not None:
            self._obstacle = OBSTACLES[Obstacle(code[0])]
        elif f"{PREFIX}weights" not in arrays:
            self._obstacle = if_absent

    def add_to(
        self,
        scores: Sequence[Score],
        text: Floats,
        counts: Sequence[CitationCount | None],
        counted_on: date | None,
    ) -> WithEarlyCitations:
        """`text` has the standardised scores. `counted_on` replaces the day of every count."""
        today, added = date.today(), list(scores)
        figures, years, undated = [], set(), 0
        for place, (score, count) in enumerate(zip(scores, counts, strict=True)):
            if count is None:
                continue
            day = counted_on or count.counted_on or today
            age = (day - count.published).days / DAYS_A_YEAR if count.published else None
            figures.append(figure := self._figure(score, text[place], count.citations, age))
            added[place] = PublishedScore(**vars(score), early_citations=figure)
            undated += age is not None and not (counted_on or count.counted_on)
            if age is not None and not figure.why_not:
                years.add(int(age) + 1)
        notices = [
            Notice(Kind.SKIPPED, f"No figure with early citations for {counted(n, 'paper')}. {why}")
            for why, n in Counter(own.why_not for own in figures if own.why_not).items()
        ]
        if undated and not self._obstacle:
            said = f"Citations are taken as counted today, {today}: --counted-on changes it."
            notices.append(Notice(Kind.COUNTS, said))
        if not years:
            return WithEarlyCitations(added, None, notices)
        trust = trust_sentence([self._tested[year] for year in sorted(years)], self._dated_by)
        ages = list(self._tested.values())
        backtest = EarlyBacktest(dated_by=self._dated_by, ages=ages, trust=trust)
        return WithEarlyCitations(added, backtest, notices)

    def _figure(self, score: Score, text: float, citations: int, age: float | None) -> EarlyFigure:
        months = None if age is None or age < 0 else int(12 * age)
        if why_not := self._obstacle or self._why_not(score, age):
            return EarlyFigure(citations, months, why_not=why_not)
        assert age is not None
        early = self._model.peers.standing(np.array([citations]), np.array([age]))[0]
        standings = early, self._model.forecast(text, early, age)
        of_citations, of_both = (round(100 * float(ndtr(z)), 1) for z in standings)
        return EarlyFigure(citations, months, of_citations, of_both)

    def _why_not(self, score: Score, age: float | None) -> str | None:
        if age is None:
            return "It has no date of publication."
        if age < 0:
            return "It is dated after its citations were counted."
        if age < YOUNGEST_YEARS:
            return "A paper under three months old is too young for its citations to say anything."
        if age >= OLDEST_YEARS:
            return "A paper over three years old is past its early citations: go by its count."
        if score.group != "full":
            return "The figure is tested only on full texts that have no warning."
        tested, year = self._tested.get(int(age) + 1), f"{ORDINALS[int(age) + 1]} year"
        if tested is None:
            return (
                f"It cannot be tested for a paper in its {year}, since under {FEWEST_PAPERS} of "
                "the corpus's test papers have citations on record both then and later."
            )
        if tested.citations_ci95[0] <= 0:
            return (
                f"In this corpus, the {self._dated_by} of a paper's {year} did no better than "
                "chance at forecasting later ones."
            )
        if not self._model.peers.covers(age):
            return "The corpus has too few counts at that age to compare with."
        return None

    @cached_property
    def _model(self) -> EarlyModel:
        return EarlyModel.from_tensors(self._arrays)

    @cached_property
    def _tested(self) -> dict[int, AgeBacktest]:
        model = self._model
        return {own.year: own for own in by_age(model.cases, model.combined, model.gained)}
