"""All of the ensemble but its penalty networks, and what those are shown of each idea.

No feature names a word. Each says how a piece fits its place, or how much it adds to the score.
Scores in the features are the first member's, since it alone never saw the altered pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raysys.forecast.embeddings.encoder import Encoder
from raysys.ideate.reward.ensemble.inputs import Embeddings, Texts, Words, totals
from raysys.ideate.reward.ensemble.lexicon import END, UNKNOWN, Lexicon
from raysys.ideate.reward.ensemble.regression import Regression
from raysys.stats import Floats, Indices, Vectors, unit

_NEIGHBOURS = (-2, -1, 1, 2)
_SEEN_BY_NEIGHBOURS = 5  # a word's first features


@dataclass(frozen=True)
class Reading:
    scores: Floats
    """Each member's regression of each pair."""
    goal_scores: Floats
    """The same, as if each idea only repeated its goal."""
    features: dict[str, Vectors]
    """A row for each `word`, for each `sentence` and for each `idea`."""
    owners: dict[str, Indices]
    """The pair that each of those rows is in."""


@dataclass(frozen=True)
class FieldStatistics:
    """What real pairs are like."""

    centre: Vectors
    whitening: Vectors
    """From a pair's vector, less the centre, to its topic: a few numbers of unit variance."""
    topics: Vectors
    """For each word, the mean topic of the pairs that use it."""
    word_standing: Vectors
    """For each word, their mean rank score."""
    fillers: Vectors
    """The directions of boasts and of platitudes."""

    def topic_fit(self, words: Indices, owner: Indices, vectors: Vectors) -> Floats:
        """The log of how much likelier each word is for its owner's topic, if topics are normal."""
        of_words, of_owners = self.topics[words], (vectors - self.centre) @ self.whitening
        return _dot(of_words, of_owners[owner] - of_words / 2)


@dataclass(frozen=True)
class Backbone:
    lexicon: Lexicon
    regression: Regression
    field: FieldStatistics

    def read(self, goals: Sequence[str], ideas: Sequence[str], encoder: Encoder) -> Reading:
        texts = Texts(goals, ideas)
        words, vectors = Words(texts, self.lexicon), Embeddings(texts, encoder)
        scores = self.regression.scores(words.terms, vectors.goals, vectors.ideas)
        goal_scores = self.regression.scores(words.goal_terms, vectors.goals, vectors.goals)
        owner, centre = texts.owner[words.sentences.owner], self.field.centre

        of_word = self._of_words(words, vectors, owner)
        around = [_shifted(of_word[:, :_SEEN_BY_NEIGHBOURS], owner, step) for step in _NEIGHBOURS]
        lengths = np.bincount(words.sentences.owner)
        word_means = totals(of_word, words.sentences.owner) / lengths[:, None]
        of_sentence = [*self._of_sentences(vectors), np.log(lengths), *word_means.T]
        of_idea = [
            _dot(unit(vectors.goals - centre), unit(vectors.ideas - centre)),
            _dot(vectors.goals, vectors.ideas),
            goal_scores[:, 0],
            scores[:, 0] - goal_scores[:, 0],
            np.log(np.bincount(owner)),
            np.log(np.bincount(words.goals.owner)),
        ]
        features = {
            "word": np.hstack([of_word, *around]),
            "sentence": np.stack(of_sentence, axis=1, dtype=np.float32),
            "idea": np.stack(of_idea, axis=1, dtype=np.float32),
        }
        owners = {"idea": np.arange(len(goals)), "word": owner, "sentence": texts.owner}
        return Reading(scores, goal_scores, features, owners)

    def _of_words(self, words: Words, vectors: Embeddings, owner: Indices) -> Vectors:
        tokens, lexicon, field = words.sentences, self.lexicon, self.field
        term_scores = self.regression.idf * self.regression.term_weights[:, 0]
        in_goal, repeated = _repeats(words, owner, 1)
        columns = [
            lexicon.rarity(tokens),
            lexicon.fluency(tokens),
            np.arcsinh(field.topic_fit(tokens.words, owner, vectors.pairs)),
            field.word_standing[tokens.words],
            tokens.words == END,
            in_goal,
            repeated,
            *_repeats(words, owner, 3),
            np.arcsinh(field.topic_fit(tokens.words, owner, vectors.goals)),
            term_scores[tokens.words] * (1 - in_goal) * (1 - repeated),
            np.where(tokens.pairs < 0, 0, term_scores[len(lexicon.words) + tokens.pairs]),
            tokens.words == UNKNOWN,
        ]
        return np.stack(columns, axis=1, dtype=np.float32)

    def _of_sentences(self, vectors: Embeddings) -> list[Floats]:
        owner, centre, score = vectors.owner, self.field.centre, self.regression.by_vectors
        sentences = unit(vectors.sentences - centre)
        rest_of_idea = unit(totals(sentences, owner)[owner] - sentences)
        alone = score(vectors.goals[owner], vectors.sentences)[:, 0]
        return [
            _dot(sentences, unit(vectors.goals - centre)[owner]),
            _dot(sentences, rest_of_idea),
            np.bincount(owner)[owner] == 1,
            vectors.sentences @ centre,
            *(self.field.fillers @ sentences.T),
            alone - score(vectors.goals, vectors.ideas)[owner, 0],
        ]


def _repeats(words: Words, owner: Indices, length: int) -> tuple[Floats, Floats]:
    """Marks whether the phrase that ends at each word is in the goal, and earlier in the idea."""
    phrases = _phrases(words.sentences.words, owner, length)
    in_goal = np.isin(phrases, _phrases(words.goals.words, words.goals.owner, length))
    repeated = np.ones(len(phrases))
    repeated[np.unique(phrases, return_index=True)[1]] = 0
    known = np.where(words.sentences.words > UNKNOWN, 1.0, 0.0)
    return in_goal * known, repeated * known


def _phrases(words: Indices, owner: Indices, length: int) -> Indices:
    """Hashes the owner and the last `length` words."""
    keys = owner.astype(np.uint64)
    for back in range(length):
        earlier = _shifted(words[:, None], owner, -back)[:, 0].astype(np.uint64)
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + earlier
    return keys


def _shifted(rows: Floats | Indices, owner: Indices, step: int) -> Floats:
    """Returns the row `step` places on, or zeros where that is another owner's."""
    places = np.arange(len(owner)) + step
    inside = places.clip(0, len(owner) - 1)
    return np.asarray(rows[inside] * ((places == inside) & (owner[inside] == owner))[:, None])


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("nd,nd->n", first, second))
