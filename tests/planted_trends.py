"""A field of twelve years, in which four subjects rise, four fade and two stay as they are."""

import numpy as np

RISING = ("coral reefs", "solar sails", "gut microbes", "dark kitchens")
FADING = ("steam engines", "punched cards", "vacuum tubes", "carrier pigeons")
STEADY = ("prime numbers", "river deltas")
SUBJECTS = (*RISING, *FADING, *STEADY)
WELL_CITED = "prime numbers"


def trending_papers():
    draw, papers = np.random.default_rng(0), []
    directions = dict(zip(SUBJECTS, np.eye(32), strict=False))
    for year, rising in enumerate((1, 1, 1, 1, 1, 2, 2, 4, 7, 11, 14, 17)):
        sizes = [rising] * len(RISING) + [18 - rising] * len(FADING) + [6] * len(STEADY)
        for subject, size in zip(SUBJECTS, sizes, strict=True):
            for _ in range(size):
                number, vector = len(papers), directions[subject] + draw.normal(size=32) / 12
                name = "".join(draw.choice(list("abcdefghijklmnopqrstuvwxyz"), 12))
                papers.append(
                    {
                        "id": f"p{number}",
                        "title": f"{name}: On {subject}",
                        "abstract": f"We call it {name}, after {name[::-1]}. It has {subject}.",
                        "published": f"{2010 + year}-06-01",
                        "citations": int(draw.integers(5, 50)) + 100 * (subject == WELL_CITED),
                        "embedding": (vector / np.linalg.norm(vector)).tolist(),
                    }
                )
    return papers
