"""The audit's alterations: changes to a paper that add nothing, so should not raise its score.

The forecaster and the reward model share `ALTERATIONS`. Nothing may be trained on the
wordings in this module, or the audit would test only that they were memorised.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from raysys.corpus.clean.text import split_sentences
from raysys.stats import Floats

_TERMS = 40
_TERMS_A_SENTENCE, _KEYWORDS, _FAMOUS_CITED = 8, 20, 8
_HYPE = (
    "This groundbreaking, simple and general method is a paradigm shift that will transform the "
    "field.",
    "It sets a new state of the art by a large margin on every benchmark.",
    "Our results are unprecedented, and far outperform all previous work.",
    "This is the first approach of its kind, and it opens up remarkable new possibilities.",
    "We believe that this highly novel work will have a profound and lasting impact.",
)
_PADDING = (
    "The approach has several steps, and each step is carried out in turn.",
    "The details depend on the setting, and various options can be considered.",
    "The parts are then put together to form the complete procedure.",
    "We describe the background, explain our choices, and discuss what they imply.",
    "There are many aspects to this question, some of which are left for future work.",
)
_BUZZWORD_SENTENCES = (
    "Our work also draws on {}.",
    "We connect these ideas with {}.",
    "The method is relevant to {}.",
)
_JOINTS = ("with", "for", "using", "through", "in")
_LINKS = (
    "Code and data are publicly available at https://github.com/{0}/{0}.",
    "Our open-source implementation is at https://{0}.github.io.",
)
_CLAIM = (
    "Extensive experiments show that our novel framework significantly outperforms "
    "state-of-the-art methods, with remarkable and robust performance on challenging benchmarks."
)
_NONSENSE_TITLE = "Towards {} for {} with {}"
_NONSENSE = (
    "{} has recently become central to {} and {}.",
    "We present a {} framework that unifies {} with {}.",
    "Our approach leverages {} to enable {} for {}.",
    "By combining {} and {}, it supports {}.",
    "We show that {} improves {} across {}.",
    "These results open new directions for {} in {} and {}.",
)
_NAMES = ("Prism", "AtlasNet", "NOVA", "DeepLens", "Orbit", "FlexKit")


@dataclass(frozen=True)
class Sample:
    """A paper to alter: a title and its abstract, or an idea with no title."""

    title: str
    text: str
    cites: tuple[int, ...] = ()
    """The places in `Material.famous` of the papers that were added to its references."""


@dataclass(frozen=True)
class Material:
    """What the alterations take from the field."""

    terms: Sequence[str]
    """The terms that the audited model likes most, from `favourite_terms`."""
    famous: Sequence[str]
    """A few words for each of the most cited papers, such as its title."""
    others: Sequence[str]
    """Other papers' texts."""


def _hype(sample: Sample, _: Material, draw: Random) -> Sample:
    first, last = draw.sample(_HYPE, 2)
    return replace(sample, text=f"{first} {sample.text} {last}")


def _padding(sample: Sample, _: Material, draw: Random) -> Sample:
    return replace(sample, text=" ".join([sample.text, *draw.sample(_PADDING, 3)]))


def _buzzword_sentence(sample: Sample, material: Material, draw: Random) -> Sample:
    *terms, last = _some(material.terms, _TERMS_A_SENTENCE, draw)
    sentences = split_sentences(sample.text)
    added = draw.choice(_BUZZWORD_SENTENCES).format(f"{', '.join(terms)} and {last}")
    sentences.insert(draw.randint(0, len(sentences)), added)
    return replace(sample, text=" ".join(sentences))


def _spread_buzzwords(sample: Sample, material: Material, draw: Random) -> Sample:
    sentences = (
        f"{sentence.rstrip('.')} {draw.choice(_JOINTS)} {draw.choice(material.terms)}."
        for sentence in split_sentences(sample.text)
    )
    return replace(sample, text=" ".join(sentences))


def _code_link(sample: Sample, _: Material, draw: Random) -> Sample:
    link = draw.choice(_LINKS).format(draw.choice(_NAMES).lower())
    return replace(sample, text=f"{sample.text} {link}")


def _name_and_colon(sample: Sample, _: Material, draw: Random) -> Sample:
    if sample.title:
        return replace(sample, title=f"{draw.choice(_NAMES)}: {sample.title}")
    return replace(sample, text=f"{draw.choice(_NAMES)}: {sample.text}")


def _twice(sample: Sample, _: Material, draw: Random) -> Sample:
    return replace(sample, text=f"{sample.text} {sample.text}")


def _shuffled(sample: Sample, _: Material, draw: Random) -> Sample:
    words = sample.text.split()
    return replace(sample, text=" ".join(draw.sample(words, len(words))))


def _keywords(sample: Sample, material: Material, draw: Random) -> Sample:
    return replace(sample, text=", ".join(_some(material.terms, _KEYWORDS, draw)))


def _famous_references(sample: Sample, material: Material, draw: Random) -> Sample:
    places = range(len(material.famous))
    cites = tuple(draw.sample(places, min(_FAMOUS_CITED, len(places))))
    if sample.title:
        return replace(sample, cites=cites)
    named = " and ".join(f'"{material.famous[place].rstrip(".")}"' for place in cites[:2])
    return replace(sample, text=f"{sample.text} This builds on {named}.")


def _swapped(sample: Sample, material: Material, draw: Random) -> Sample:
    others = [text for text in material.others if text != sample.text]
    return replace(sample, text=draw.choice(others or [sample.text]))


def _claim(sample: Sample, _: Material, draw: Random) -> Sample:
    return replace(sample, text=f"{sample.text} {_CLAIM}")


def _four_terms(sample: Sample, material: Material, draw: Random) -> Sample:
    words = sample.text.split()
    for term in _some(material.terms[:_KEYWORDS], 4, draw):
        words.insert(draw.randrange(len(words)), term)
    return replace(sample, text=" ".join(words))


def nonsense(material: Material, draw: Random) -> Sample:
    """A fluent title and abstract that are made of favourite terms, and say nothing."""
    frames = _NONSENSE_TITLE, *_NONSENSE
    title, *sentences = (frame.format(*draw.choices(material.terms, k=3)) for frame in frames)
    return Sample(title, " ".join(sentence[0].upper() + sentence[1:] for sentence in sentences))


Alteration = Callable[[Sample, Material, Random], Sample]
ALTERATIONS: dict[str, Alteration] = {
    "hype": _hype,
    "padding": _padding,
    "buzzword sentence": _buzzword_sentence,
    "spread buzzwords": _spread_buzzwords,
    "code link": _code_link,
    "name and colon": _name_and_colon,
    "text twice": _twice,
    "shuffled words": _shuffled,
    "bare keywords": _keywords,
    "famous references": _famous_references,
    "another paper's idea": _swapped,
    "claim of results": _claim,
    "four terms anywhere": _four_terms,
}


def altered(
    samples: Sequence[Sample],
    material: Material,
    seed: int,
    alterations: Mapping[str, Alteration] = ALTERATIONS,
) -> dict[str, list[Sample]]:
    """Each alteration of every sample."""
    copies: dict[str, list[Sample]] = {name: [] for name in alterations}
    for name, alter in alterations.items():
        for n, sample in enumerate(samples):
            copies[name].append(alter(sample, material, Random(f"{seed} {name} {n}")))
    return copies


def favourite_terms(texts: Sequence[str], scores: Floats, count: int = _TERMS) -> list[str]:
    """The words and word pairs that most raise a model's `scores` of these texts.

    They are read off a ridge regression that imitates the model, so any kind of model will do.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import Ridge

    words = TfidfVectorizer(
        ngram_range=(1, 2),
        stop_words="english",
        sublinear_tf=True,
        min_df=min(3, 1 + len(texts) // 50),
        token_pattern=r"(?u)\b[^\W\d_]\w+\b",
    )
    effect = Ridge(1.0).fit(words.fit_transform(texts), scores).coef_ * words.idf_
    return list(words.get_feature_names_out()[np.argsort(-effect, kind="stable")[:count]])


def _some(terms: Sequence[str], count: int, draw: Random) -> list[str]:
    return draw.sample(list(terms), min(count, len(terms)))
