from collections import Counter

import numpy as np

from raysys.corpus import demo
from raysys.corpus.demo.examples import manuscript
from raysys.ideate.data.sentences import goal_and_idea

PAPERS = [demo.paper(index, 1200) for index in range(1200)]


def task_of(paper):
    return next(task for task in demo.TASKS if task in paper["title"].lower())


def test_no_two_papers_share_a_title_however_many_there_are():
    titles = {demo.text_of(index, demo.Traits(0, 0, False, 0))[0] for index in range(8000)}
    assert len(titles) == 8000


def test_each_abstract_gives_a_goal_that_others_share_and_an_idea_of_its_own():
    goals, ideas = zip(*(goal_and_idea(p["title"], p["abstract"]) for p in PAPERS), strict=True)
    assert all(30 <= len(idea.split()) <= 50 for idea in ideas)
    assert len({goal.partition(". ")[0] for goal in goals}) < len(PAPERS) / 5
    assert len(set(ideas)) > 0.95 * len(PAPERS)


def test_a_newer_technique_is_cited_more_and_goals_rise_and_fade():
    latest = range(1000, 1200)
    techniques = [demo.traits_of(index, 1200).technique for index in latest]
    citations = np.log1p([PAPERS[index]["citations"] for index in latest])
    assert np.corrcoef(techniques, citations)[0, 1] > 0.6 and len(set(techniques)) >= 7
    early, late = (Counter(map(task_of, part)) for part in (PAPERS[:400], PAPERS[-400:]))
    for tasks, less, more in ((demo.TASKS[2::3], early, late), (demo.TASKS[::3], late, early)):
        assert all(more[task] > 1.5 * less[task] for task in tasks)


def test_references_are_earlier_papers_and_mostly_on_the_same_task():
    links = [(n, int(cited[5:])) for n in range(1200) for cited in PAPERS[n]["references"]]
    assert all(cited < citing for citing, cited in links)
    assert np.mean([task_of(PAPERS[a]) == task_of(PAPERS[b]) for a, b in links]) > 0.75


def test_the_manuscript_borrows_from_a_paper_that_it_does_not_cite():
    text, uncited = manuscript(1200)
    paper = PAPERS[int(uncited[5:])]
    assert goal_and_idea(paper["title"], paper["abstract"])[1] in text
    assert paper["title"] not in text
    assert sum(other["title"] in text for other in PAPERS) == 8
