import pyarrow.parquet as pq
import pytest

from raysys.corpus.clean.text import split_sentences
from raysys.corpus.clean.values import as_access, as_names
from raysys.ideate.data.eligibility import says_it_is_survey
from raysys.ideate.data.fulltext import body_of
from raysys.ideate.data.sentences import goal_and_idea
from tests.support import shared

BODY = (
    "We sort birds by song. The proof is in\nAppendix A.\nIt uses references to older work.\n" * 9
)


def test_an_abstract_is_sorted_and_loses_its_results_and_claims():
    abstract = (
        "Birds are hard to count, e.g. at night. State-of-the-art counters miss 40% of them. "
        "In this paper, we propose a novel acoustic counter for night flights, which outperforms "
        "radar. It clusters calls by pitch. Our counter is 3x faster than radar. "
        "Experiments on ten sites show the gain. It also works in rain. Code: https://example.org"
    )
    assert goal_and_idea("Title", abstract) == (
        "Birds are hard to count, e.g. at night. State-of-the-art counters miss 40% of them.",
        "We propose an acoustic counter for night flights. It clusters calls by pitch.",
    )


@pytest.mark.parametrize(
    ("abstract", "goal"),
    [
        (
            "We present a filter for counting birds at night by listening.",
            "Counting birds at night.",
        ),
        ("We present a filter that listens and then counts calls.", "Counting birds"),
        (
            "We study bird counts. We prove that no counter needs more than two ears.",
            "We study bird counts.",
        ),
    ],
)
def test_an_unusual_abstract_still_gives_a_goal(abstract, goal):
    assert goal_and_idea("Owl: Counting birds", abstract)[0] == goal


def test_an_abstract_without_a_method_gives_nothing():
    assert goal_and_idea("Title", "Birds fly. Some sing.") is None
    assert split_sentences("See J. Doe et al. For 3.5 s vs. X.") == [
        "See J. Doe et al. For 3.5 s vs. X."
    ]


@pytest.mark.parametrize(
    "tail",
    [
        "References\nA. Author. A title.",
        "7. REFERENCES\r\n[1] A title.",
        "## Bibliography\nA title.",
        "\nAppendix A. Proofs\nLemma 1.\n\nReferences\nA title.",
        "Acknowledgments\nWe thank the birds.\nReferences\nA title.",
        "References [1] A title, all on one line.",
    ],
)
def test_back_matter_is_cut(tail):
    text = f"Contents\nReferences\n{BODY}"
    assert body_of(text + tail) == text.strip()


def test_real_full_texts_lose_their_references_and_keep_their_body():
    texts = pq.read_table(shared("pmlr.parquet"))["full_text"].drop_null().to_pylist()
    bodies = list(map(body_of, texts))
    assert not any("\nReferences\n" in body for body in bodies)
    assert all(
        len(body) > min(0.45 * len(text), 20_000) for body, text in zip(bodies, texts, strict=True)
    )


def test_surveys_are_known_by_what_they_say():
    assert says_it_is_survey("This survey covers forty methods.")
    assert not says_it_is_survey("We classify product reviews, and run a user survey.")


def test_fields_and_access_are_read_as_sources_write_them():
    spellings = [
        "Art; Law",
        ["Art", "Law"],
        "['Art', 'Law']",
        [{"category": "Art"}, {"display_name": "Law"}],
    ]
    assert [as_names(cell) for cell in spellings] == [["Art", "Law"]] * 4
    cells = [True, "All Open Access; Gold", {"is_oa": True}, "FALSE", "closed", 0, None, "maybe"]
    assert list(map(as_access, cells)) == [True] * 3 + [False] * 3 + [None] * 2
