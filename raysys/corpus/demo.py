"""Generates a synthetic field with a planted trend.

Every topic moves through the same sequence of techniques, each at its own pace. A paper whose
technique is ahead of its topic is cited more. Each paper depends only on its index and the size.
"""

import math
import random
from datetime import date, timedelta
from typing import Any

REVISION = 1
DEFAULT_SIZE = 1200
FIRST_DAY, LAST_DAY, COUNTED_ON = date(2014, 1, 1), date(2023, 12, 31), date(2025, 6, 30)

TOPICS = (
    ("graph layout", "networks", "edge crossings hide communities of nodes"),
    ("volume rendering", "medical scans", "transfer functions blur tissue boundaries"),
    ("flow visualization", "fluid simulations", "vortices are lost among streamlines"),
    ("text analytics", "document collections", "themes drift between news articles"),
    ("geographic maps", "urban traffic", "trajectories overlap on crowded roads"),
    ("chart design", "business dashboards", "readers misjudge bars and colour scales"),
)
TECHNIQUES = (
    "hand-tuned heuristics",
    "lookup tables",
    "hierarchical clustering",
    "parallel graphics hardware",
    "Bayesian inference",
    "convolutional neural networks",
    "self-supervised transformers",
    "large language models",
)
_AIMS = ("Faster", "Scalable", "Interactive", "Robust", "Progressive", "Accurate", "Adaptive")
_CHECKS = ("a user study", "three case studies", "public benchmarks", "interviews with analysts")
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def paper(index: int, total: int) -> dict[str, Any]:
    draw = random.Random(index)
    topic = index % len(TOPICS)
    subject, data, problem = TOPICS[topic]
    elapsed = index / total
    published = FIRST_DAY + timedelta(days=round(elapsed * (LAST_DAY - FIRST_DAY).days))

    usual = 1.5 + elapsed * (3 + 0.3 * topic)
    step = min(max(round(draw.gauss(usual, 1.5)), 0), len(TECHNIQUES) - 1)
    technique, lead = TECHNIQUES[step], step - usual
    years_cited = (COUNTED_ON - published).days / 365.25
    citations = years_cited * math.exp(0.8 + 0.6 * lead + draw.gauss(0, 0.7))

    earlier = range(topic, index, len(TOPICS))[-max(total // 15, 20) :]
    name = _name(index)
    return {
        "id": f"demo-{index}",
        "title": f"{name}: {draw.choice(_AIMS)} {subject} with {technique}",
        "abstract": f"In {subject} for {data}, {problem}. We present {name}, which applies "
        f"{technique} to {data}. We evaluate it through {draw.choice(_CHECKS)}, and discuss "
        f"what {technique} can offer to {subject}.",
        "published": published.isoformat(),
        "citations": int(citations),
        "references": [f"demo-{cited}" for cited in draw.sample(earlier, min(len(earlier), 8))],
        "venue": "Synthetic",
        "counted_on": COUNTED_ON.isoformat(),
    }


def _name(index: int) -> str:
    """Makes a unique word for a paper, scrambled so that it says nothing about the date."""
    number = (index * 2_654_435_761) % len(_SYLLABLES) ** 4
    syllables = []
    for _ in range(4):
        number, place = divmod(number, len(_SYLLABLES))
        syllables.append(_SYLLABLES[place])
    return "".join(syllables).capitalize()
