"""Examples to try on the synthetic field: a table of drafts, and a manuscript."""

from pathlib import Path
from random import Random

from raysys.corpus import demo

DRAFTS = Path(__file__).with_name("drafts.csv")
_CITED = 8
_LEADS = ("There is also work on", "One team tried", "Another reported on", "A field trial tested")
_WILDFIRES = demo.Traits(2, demo.TECHNIQUES.index("diffusion models"), boasts=False, merit=0)
_MANUSCRIPT = """\
# Spotting wildfires early with diffusion models

## Abstract

Wildfires near mountain valleys often burn for hours before anyone notices the smoke. We present a
system for wildfire detection that combines diffusion models with satellite images. Step-by-step
denoising imagines rare events and so anticipates the spread of a fire. Doubtful cases are passed
to a person for checking. We test it on 24 months of data from nine valleys in Portugal.

## Introduction

A wildfire that is reported late is too large to contain, and specialists are scarce. {0} {1} {2}

## Related work

Many techniques have been put to use against natural hazards. {3} {4}

Most of this work was done in a single country. {5} {6} {7}

## Method

Our design follows an earlier study of {subject}. {borrowed} We add a map for the ranger on duty.

## Conclusion

We present a wildfire detection system that uses diffusion models to warn of a fire while it is
still small. This manuscript is synthetic, as are the papers that it cites.

## References

{references}
"""


def manuscript(total: int) -> tuple[str, str]:
    """A manuscript in Markdown, and the id of the paper that it borrows from and does not cite."""
    index = total + -total % len(demo.TOPICS)  # the next paper of the first topic
    uncited, *cited = demo.related(index, total, _WILDFIRES, Random(0))[: _CITED + 1]
    citing, references = [], []
    for number, earlier in enumerate(cited, 1):
        paper = demo.paper(earlier, total)
        citing.append(f"{_LEADS[number % len(_LEADS)]} {_subject(earlier, total)} [{number}].")
        references.append(f"{number}. {paper['title']}. Synthetic, {paper['published'][:4]}.")
    _, sentences = demo.text_of(uncited, demo.traits_of(uncited, total))
    text = _MANUSCRIPT.format(
        *citing,
        subject=_subject(uncited, total),
        borrowed=" ".join(sentences[2:5]),
        references="\n".join(references).replace("?.", "?"),
    )
    return text, f"demo-{uncited}"


def _subject(index: int, total: int) -> str:
    traits = demo.traits_of(index, total)
    return f"{demo.TECHNIQUES[traits.technique]} for {demo.TASKS[traits.goal]}"
