"""Results of training, judging and using a generator, for people."""

from raysys.cli.command import Document
from raysys.cli.show_ideation import reward_test
from raysys.cli.terminal import counts, location, notices, say, table
from raysys.report.figures import MEASURES, POLICIES, STEP_MEASURES, with_interval


def align(document: Document) -> None:
    reward_test(document["reward"])
    _sft(document["sft"])
    _rl(document["rl"])
    _judged(document["judge"])
    notices(document)
    location("Policy", document["rl"]["policy"])
    location("Report", document["report"])


def sft(document: Document) -> None:
    _sft(document)
    counts(document["dropped"])
    notices(document)
    location("Policy", document["policy"])


def rl(document: Document) -> None:
    _rl(document)
    notices(document)
    location("Policy", document["policy"])
    location("Report", document["report"])


def judge(document: Document) -> None:
    _judged(document)
    notices(document)
    location("Ideas", document["ideas"])
    if document["verdicts"]:
        location("Verdicts", document["verdicts"])
    location("Report", document["report"])


def ideate(document: Document) -> None:
    say(f"The best of {document['sampled']} ideas from {document['source']}.")
    counts(document["dropped"])
    for rank, idea in enumerate(document["ideas"], 1):
        say(f"\n{rank}. {idea['idea']}{' [cut off]' if idea['cut_off'] else ''}", style="bold")
        scores = [f"{name} {value:.2f}" for name, value in idea["scores"].items() if value]
        forecast = "" if idea["percentile"] is None else f"; percentile {idea['percentile']:.0f}"
        say(f"   Score {idea['score']:.2f} ({', '.join(scores)}){forecast}")
        for paper in idea["nearest"]:
            say(f"   Near {paper['title']} ({paper['published']}, {paper['similarity']:.2f})")
    notices(document)


def _sft(made: Document) -> None:
    loss = made["validation_loss"]
    say(f"\nSFT on {made['pairs']:,} pairs: loss {loss['base']:.2f} to {loss['sft']:.2f}.")


def _rl(made: Document) -> None:
    rows = [
        (label, *(f"{made[part][name]:.3f}" for part in ("first", "last")))
        for name, label in STEP_MEASURES.items()
        if name in made["first"] and name in made["last"]
    ]
    speed = f"{made['completions_per_second']:.2f} completions a second"
    title = f"RL, {made['steps']:,} steps with {made['engine']}, at {speed}"
    table(title, ("Mean", ">First fifth", ">Last fifth"), rows)


def _judged(made: Document) -> None:
    from raysys.forecast.measurements import Measurement

    headers = [f">{name}" for name in (*POLICIES.values(), "RL - SFT (95% interval)")]
    rows = [
        (
            label,
            *(f"{result[source]['value']:z.2f}" for source in POLICIES),
            with_interval(Measurement(**result["differences"]["rl-sft"]), "+.2f"),
        )
        for name, label in MEASURES.items()
        if (result := made["scores"].get(name))
    ]
    table(f"Ideas for {made['goals']:,} held-out goals", ("Mean", *headers), rows)
    judges = made["judges"] | ({"Majority": made["majority"]} if len(made["judges"]) > 1 else {})
    rows = [
        (
            name,
            *(
                with_interval(Measurement(**result[source]["impact_rate"]), ".0%")
                for source in POLICIES
            ),
            with_interval(Measurement(**result["differences"]["rl-sft"]["impact_rate"]), "+.0%"),
        )
        for name, result in judges.items()
    ]
    table(f"Impact rate, on {made['judged_goals']:,} goals", ("Judge", *headers), rows)
    say(made["conclusion"], style="bold")
