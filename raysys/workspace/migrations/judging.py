"""Summaries of format 1, in which `judge` and `comparison` each had a type of their own."""

from typing import Any

Json = dict[str, Any]

_POLICIES = ["base", "sft", "rl"]
_NOT_MEASURED = {"length_matched": {"value": None, "ci95": None, "n": 0}}
_NO_VERDICTS = {"judged_goals": 0, "judges": {}, "majority": None, "agreement": [], "failed": 0}


def with_one_judge(manifest: Json) -> Json:
    """The manifest, with its summary as the one judge writes it."""
    migrate = {"judge": _of_policies, "comparison": _of_sources}.get(manifest["name"])
    return manifest | {"summary": migrate(manifest["summary"])} if migrate else manifest


def _of_policies(summary: Json) -> Json:
    def with_means(compared: Json) -> Json:
        return compared | {"means": {policy: compared[policy] for policy in _POLICIES}}

    return summary | {
        "sources": _POLICIES,
        "scores": {name: with_means(score) for name, score in summary["scores"].items()},
        "judges": {name: with_means(rates) for name, rates in summary["judges"].items()},
        "majority": summary["majority"] and with_means(summary["majority"]),
    }


def _of_sources(summary: Json) -> Json:
    """It kept only the majority's verdicts, as the score `impact_rate`."""
    scores = {}
    for name, score in summary["scores"].items():
        gaps = {source: gap | _NOT_MEASURED for source, gap in score["differences"].items()}
        scores[name] = score | {"differences": gaps}
    return summary | {"scores": scores} | _NO_VERDICTS
