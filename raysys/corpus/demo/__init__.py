"""Generates a synthetic field with planted trends, from the words in `field.yaml`.

Every topic moves through the same sequence of techniques, each at its own pace. A paper whose
technique is ahead of its topic is cited more, and one that boasts is cited less. In each topic one
goal fades and one rises. Each paper depends only on its index and the field's size.
"""

import math
from datetime import date, timedelta
from hashlib import blake2b
from importlib.resources import files
from random import Random
from statistics import NormalDist
from struct import unpack
from typing import Any, NamedTuple

import yaml

REVISION = 2
DEFAULT_SIZE = 1200
FIRST_DAY, LAST_DAY, COUNTED_ON = date(2014, 1, 1), date(2023, 12, 31), date(2025, 6, 30)

_WORDS = yaml.safe_load((files(__name__) / "field.yaml").read_text())
TOPICS, TECHNIQUES = _WORDS["topics"], tuple(_WORDS["techniques"])
TASKS = tuple(goal["task"] for topic in TOPICS for goal in topic["goals"])
_CITABLE, _REFERENCES, _MOST_DRAWS = 48, 8, 5
_SCRAMBLE = 2_654_435_761
"""A prime, so that multiplying by it only changes the order of the titles."""
_normal = NormalDist().inv_cdf


class Traits(NamedTuple):
    """What decides a paper's text and citations."""

    goal: int
    """Its place among the goals of the paper's topic."""
    technique: int
    boasts: bool
    merit: float
    """The logarithm of its citations a year."""


class _Draws:
    """Gives another of its words each time that it is put into a text."""

    def __init__(self, draw: Random, words: list[str]) -> None:
        self._words = draw.sample(words, _MOST_DRAWS)

    def __str__(self) -> str:
        return self._words.pop()


def paper(index: int, total: int) -> dict[str, Any]:
    draw, traits = Random(index), traits_of(index, total)
    published = FIRST_DAY + timedelta(days=round(index / total * (LAST_DAY - FIRST_DAY).days))
    title, sentences = text_of(index, traits)
    return {
        "id": f"demo-{index}",
        "title": title,
        "abstract": " ".join(sentences).strip(),
        "published": published.isoformat(),
        "citations": int((COUNTED_ON - published).days / 365.25 * math.exp(traits.merit)),
        "references": [f"demo-{n}" for n in related(index, total, traits, draw)[:_REFERENCES]],
        "venue": "Synthetic",
        "counted_on": COUNTED_ON.isoformat(),
    }


def traits_of(index: int, total: int) -> Traits:
    """They come from a hash, since every paper looks at those of dozens of others."""
    numbers = unpack("<4I", blake2b(b"%d" % index, digest_size=16).digest())
    for_goal, for_technique, for_ending, luck = [(number + 0.5) / 2**32 for number in numbers]
    elapsed = index / total
    fading_share = 0.62 - 0.6 * elapsed
    goal = (for_goal > fading_share) + (for_goal > fading_share + 0.3)
    usual = 2 + elapsed * (3.5 + 0.25 * (index % len(TOPICS)))
    technique = min(max(round(usual + 1.8 * _normal(for_technique)), 0), len(TECHNIQUES) - 1)
    boasts = for_ending < 0.5
    merit = 1.2 + 0.5 * (technique - usual) - 0.4 * boasts + 0.6 * _normal(luck)
    return Traits(goal, technique, boasts, merit)


def related(index: int, total: int, traits: Traits, draw: Random) -> list[int]:
    """Papers of the same topic from the years before, those that it is likeliest to cite first."""

    def pull(earlier: int) -> float:
        other = traits_of(earlier, total)
        shared = 4 * (other.goal == traits.goal) + 2 * (other.technique == traits.technique)
        return shared + other.merit + 2 * draw.random()

    step = len(TOPICS) * max(total // DEFAULT_SIZE, 1)
    return sorted(range(index - step, -1, -step)[:_CITABLE], key=pull, reverse=True)


def text_of(index: int, traits: Traits) -> tuple[str, list[str]]:
    """A title, and an abstract: two sentences of goal, three of idea, and then the results."""
    draw, topic = Random(f"text {index}"), TOPICS[index % len(TOPICS)]
    goal, technique = topic["goals"][traits.goal], TECHNIQUES[traits.technique]
    title, quality, place = _title_parts(index, topic["places"])
    words: dict[str, object] = {name: _Draws(draw, c) for name, c in _WORDS["choices"].items()}
    words |= {
        "task": goal["task"],
        "target": goal["target"],
        "technique": technique,
        "quality": quality,
        "place": place,
        "data": draw.choice(topic["data"]),
        "sites": draw.randint(3, 60),
        "months": draw.randint(4, 48),
        "gain": draw.randint(5, 40),
    }
    sentences = (
        goal["problems"],
        _WORDS["obstacles"],
        _WORDS["proposals"],
        _WORDS["techniques"][technique],
        _WORDS["features"],
        _WORDS["checks"],
        _WORDS["boasts"] if traits.boasts else ["Errors fall by {gain}%.", ""],
    )
    title = title.format_map(words)
    return title[0].upper() + title[1:], [draw.choice(s).format_map(words) for s in sentences]


def _title_parts(index: int, places: list[str]) -> tuple[str, str, str]:
    """No two papers of a topic get the same three, so that ingest merges none."""
    forms, qualities = _WORDS["titles"], _WORDS["qualities"]
    count = len(forms) * len(qualities) * len(places)
    number, topic = divmod(index, len(TOPICS))
    rest, form = divmod((number + topic * count // 7) * _SCRAMBLE % count, len(forms))
    place, quality = divmod(rest, len(qualities))
    part = f" (part {number // count + 1})" if number >= count else ""
    return forms[form] + part, qualities[quality], places[place]
