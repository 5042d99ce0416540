"""Results of the stages from papers to a reward model, for people."""

from raysys.cli.command import Document
from raysys.cli.terminal import counts, location, notices, say, table

_CLASSES = (">Very low", ">Low", ">Medium", ">High", ">Very high")


def sample(document: Document) -> None:
    say(f"Sampled {document['kept']:,} of {document['read']:,} papers.")
    counts(document["dropped"])
    _parts(document)
    notices(document)


def extract(document: Document) -> None:
    say(f"{document['kept']:,} pairs from {document['read']:,} rows, by {document['source']}.")
    counts(document["dropped"])
    for pair in document["examples"]:
        say(f"\n{pair['id']}\n  Goal: {pair['goal']}\n  Idea: {pair['idea']}")
    _parts(document)
    notices(document)
    location("Pairs", document["pairs"])


def pick_prompt(document: Document) -> None:
    rows = [
        (
            entry["prompt"],
            f"{entry['score']:.2f}",
            min(entry["dimensions"], key=entry["dimensions"].get),
            str(entry["failed"]),
            "clearly behind" if entry["clearly_behind"] else "no clear difference" if place else "",
        )
        for place, entry in enumerate(document["ranking"])
    ]
    headers = ("Prompt", ">Mean mark", "Weakest in", ">Failed", "Against the first")
    table(f"Prompts on {document['papers']} papers, marked from 1 to 5", headers, rows)
    say(f"To use the best: raysys extract --prompt {document['best']}", style="bold")
    notices(document)
    location("Extractions and marks", document["details"])


def train_reward(document: Document) -> None:
    reward_test(document)
    notices(document)
    location("Model", document["model"])
    location("Report", document["report"])


def reward_test(document: Document) -> None:
    others, margins = document["baselines"], document["margins"]
    best = {margin["baseline"] for margin in margins.values()}
    shown = {name: r for name, r in others.items() if name in best or name.startswith("zero-shot/")}
    rows = [
        (
            name,
            f"{r['accuracy']:.1%}",
            f"{r['mae']:.3f}",
            f"{r['within_one']:.1%}",
            f"{r['spearman']:.3f}",
            f"{r['qwk']:.3f}",
        )
        for name, r in ({"reward model": document["test"]} | shown).items()
    ]
    title = f"{document['test']['n']:,} test pairs, {document['pairs']['split']} split"
    table(title, ("Model", ">Accuracy", ">MAE", ">Within one", ">Spearman", ">QWK"), rows)
    for name, kind in (("Spearman", "spearman"), ("QWK", "qwk")):
        gap, (low, high) = margins[kind]["difference"], margins[kind]["ci95"]
        say(f"{name} against the best TF-IDF baseline: {gap:+.3f} ({low:+.3f} to {high:+.3f}).")
    say(document["safety"]["verdict"], style="bold")


def rewards(scores: list[Document]) -> None:
    rows = [
        (
            s["id"],
            f"{s['reward']:.2f}",
            f"{s['percentile']:.0f}",
            *(f"{p:.0%}" for p in s["probabilities"]),
            s["note"] or "",
        )
        for s in sorted(scores, key=lambda score: (-score["reward"], -score["percentile"]))
    ]
    table("Pairs, best first", ("Id", ">Reward", ">Percentile", *_CLASSES, ""), rows)


def _parts(document: Document) -> None:
    rows = [
        (half, split, *(f"{count:,}" for count in (*classes, sum(classes))))
        for half, splits in document["parts"].items()
        for split, classes in splits.items()
    ]
    cutoffs = " and ".join(document["cutoffs"] or ())
    title = f"Split by time, at {cutoffs}" if cutoffs else "Split at random"
    table(title, ("Half", "Split", *_CLASSES, ">All"), rows)
