"""Loopback stand-ins for the paper services, which page, throttle and fail as documented."""

import hashlib
import json
import random
import threading
import time
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit
from xml.sax.saxutils import escape

from raysys.corpus import demo
from raysys.corpus.services import openalex
from tests.services import syntaxes

KEYS = {
    "OPENALEX_API_KEY": "oa-secret-1",
    "S2_API_KEY": "s2-secret-2",
    "GITHUB_TOKEN": "gh-secret-3",
    "ALTMETRIC_API_KEY": "am-secret-4",
}
SERVICES = ("openalex", "s2", "arxiv", "github", "altmetric")
RELEASE = "2026-03-10"
WORK_TYPES = {
    *("article", "book", "book-chapter", "book-review", "conference-abstract", "conference-paper"),
    *("data-paper", "dataset", "dissertation", "editorial", "erratum", "letter", "other"),
    *("paratext", "peer-review", "preprint", "reference-entry", "report", "retraction", "review"),
    *("software", "software-paper", "standard", "supplementary-materials"),
}


def arxiv_id(index):
    return f"2001.{index:05}"


def feed(total, entries):
    spaces = (
        'xmlns="http://www.w3.org/2005/Atom" xmlns:arxiv="http://arxiv.org/schemas/atom" '
        'xmlns:opensearch="http://a9.com/-/spec/opensearch/1.1/"'
    )
    total = f"<opensearch:totalResults>{total}</opensearch:totalResults>"
    return f"<feed {spaces}>{total}{''.join(entries)}</feed>".encode()


class World:
    """One field, as each service knows it. OpenAlex counts one citation more than the others.

    Searches look at a paper's `words`, and find every paper for "maps" or "charts". A paper may
    also be given a `type`, `retracted`, `cat`, `au`, or the `doi` of its published version.
    """

    def __init__(self, count):
        self.papers = [demo.paper(index, count) | {"index": index} for index in range(count)]
        for paper in self.papers:
            paper["references"] = [int(key[5:]) for key in paper["references"]]
            paper["sha"] = hashlib.sha1(paper["id"].encode()).hexdigest()
            paper["words"] = "maps charts"
        self.requests, self.faults = [], []
        """The free look at OpenAlex's allowance is left out of both.

        Each fault is asked in turn about a request, and may give the answer.
        """
        self.unknown, self.withheld, self.merged = set(), set(), {}
        self.stars, self.scores, self.shards, self.link_age = {}, {}, {}, 0
        self.credits, self.times_out = 10_000, lambda request: False
        """OpenAlex's allowance, and which requests it gives up on after a few works."""
        self.prepaid, self.shuffles = 0, 0
        """The credits that the key has bought, and how often the order of samples has shifted."""

    def settings(self, **more):
        own = {"services.backoff_seconds": 0.001, "services.retries": 2}
        for name in SERVICES:
            own[f"services.{name}.url"] = f"{self.url}/{name}"
            own[f"services.{name}.requests_per_second"] = 10_000
        return own | {key.replace("__", "."): value for key, value in more.items()}

    def asked(self, start):
        return [request for request in self.requests if request["path"].startswith(start)]

    def fail(self, start, *answers, after=0):
        """Gives these answers to the next requests whose path starts so, `after` some pass."""
        waiting = [None] * after + list(answers)
        self.faults.append(lambda r: r["path"].startswith(start) and waiting and waiting.pop(0))

    def answer(self, request):
        if request["path"] != f"/openalex{openalex.ACCESS.free_path}":
            self.requests.append(request)
            for fault in self.faults:
                if given := fault(request):
                    return given
        _, service, path = request["path"].split("/", 2)
        return getattr(self, f"_{service}")(path, request["query"], request)

    def matching(self, test, papers):
        def searched(paper):
            day = paper["published"].replace("-", "")
            own = dict.fromkeys(("all", "ti", "abs"), paper["words"])
            return {"cat": "cs.HC", "submitted": f"{day}1000"} | own | paper

        return [paper for paper in papers if test(searched(paper))]

    def work(self, paper):
        index, words = paper["index"], {}
        for place, word in enumerate(paper["abstract"].split()):
            words.setdefault(word, []).append(place)
        year = int(paper["published"][:4])
        return {
            "id": f"https://openalex.org/W{10000 + index}",
            "doi": f"https://doi.org/{paper.get('doi', f'10.48550/arXiv.{arxiv_id(index)}')}",
            "ids": {"pmid": f"https://pubmed.ncbi.nlm.nih.gov/{30_000_000 + index}"},
            "type": paper.get("type", "article"),
            "is_retracted": paper.get("retracted", False),
            "locations": [{"landing_page_url": f"http://arxiv.org/abs/{arxiv_id(index)}"}],
            "title": paper["title"],
            "abstract_inverted_index": dict(sorted(words.items())),
            "publication_year": year,
            "publication_date": paper["published"],
            "cited_by_count": paper["citations"] + 1,
            "counts_by_year": [{"year": year + 1, "cited_by_count": paper["citations"] + 1}],
            "referenced_works": [f"https://openalex.org/W{10000 + n}" for n in paper["references"]],
            "open_access": {"is_oa": True},
            "primary_location": {"source": {"display_name": "Synthetic"}},
            "primary_topic": {"field": {"display_name": "Computer Science"}},
        }

    def _openalex(self, path, query, request):
        """Every answer tells what is left. Prepaid credits are taken once the day's are gone."""
        status, body, *headers = self._charged(path, query, request)
        left = {
            "X-RateLimit-Remaining": self.credits,
            "X-RateLimit-Reset": 30_000,
            "X-RateLimit-Prepaid-Remaining-USD": self.prepaid / 10_000,
        }
        return status, body, left | dict(*headers)

    def _charged(self, path, query, request):
        if request["headers"].get("Authorization") not in (None, "Bearer oa-secret-1"):
            return 401, {"error": f"Invalid key {request['headers']['Authorization']}"}
        search = next((name for name in query if name.startswith("search")), None)
        if len(urlencode(query)) > 4094:
            return 400, b"<html>Request Line is too large</html>"
        keyless = "Authorization" not in request["headers"]
        if keyless and query.get("cursor", "*") != "*":
            return 401, {"error": "API key required for cursor paging"}
        cost = 0 if "/" in path else 10 if search and "group_by" not in query else 1
        if cost <= self.credits:
            self.credits -= cost
        elif cost <= self.prepaid and not keyless:
            self.prepaid -= cost
        else:
            return 429, {"error": "Rate limit exceeded", "message": "Insufficient budget."}
        if path == "fields":
            field = {"id": "https://openalex.org/fields/17", "display_name": "Computer Science"}
            return 200, {"meta": {"count": 1}, "results": [field]}
        known = [paper for paper in self.papers if paper["index"] not in self.unknown]
        if path.startswith("works/"):
            if target := self.merged.get(path[6:]):
                return 301, b"", {"Location": f"/openalex/works/{target}"}
            found = [p for p in known if path[6:] == f"W{10000 + p['index']}"]
            return (200, self.work(found[0])) if found else (404, {"error": "Not found"})
        try:
            for rule in filter(None, query.get("filter", "").split(",")):
                known = self._filtered(known, *rule.split(":", 1))
            if search:
                test = syntaxes.openalex(query[search], search.endswith(".exact"))
                known = self.matching(test, known)
            return 200, self._works(known, query, self.times_out(request))
        except (ValueError, TypeError) as error:
            return 400, {"error": "Invalid query parameters error.", "message": str(error)}

    def _filtered(self, papers, name, value):
        names = set(value.removeprefix("!").split("|"))
        if len(names) > 100 or (name == "type" and names - WORK_TYPES):
            raise ValueError(f"{value} is not a value of {name}")
        own = {
            "type": lambda p: p.get("type", "article"),
            "openalex": lambda p: f"W{10000 + p['index']}",
            "doi": lambda p: p.get("doi", f"10.48550/arxiv.{arxiv_id(p['index'])}"),
            "pmid": lambda p: str(30_000_000 + p["index"]),
            "locations.landing_page_url": lambda p: f"http://arxiv.org/abs/{arxiv_id(p['index'])}",
            "is_oa": lambda p: "true",
            "primary_topic.field.id": lambda p: "17",
        }
        if name == "from_publication_date":
            return [p for p in papers if p["published"] >= value]
        if name == "to_publication_date":
            return [p for p in papers if p["published"] <= value]
        return [p for p in papers if (own[name](p) in names) != value.startswith("!")]

    def _works(self, known, query, timed_out):
        """After a time-out, the answer and its count cover only the works seen so far."""
        size, page = int(query.get("per_page", 25)), int(query.get("page", 1))
        clashes = ("sample", "cursor"), ("sample", "sort"), ("group_by", "select")
        too_deep = max(int(query.get("sample", 0)), size * page) > 10_000
        if size > 100 or too_deep or any(query.keys() >= set(pair) for pair in clashes):
            raise ValueError("these parameters do not go together")
        known = known[: len(known) // 40] if timed_out else known
        meta = {"count": len(known), "db_response_time_ms": 5003 if timed_out else 40}
        if "group_by" in query:
            years = Counter(paper["published"][:4] for paper in known)
            return {"meta": meta, "group_by": [{"key": y, "count": n} for y, n in years.items()]}
        if "sample" in query:
            known = random.Random(query["seed"] + "'" * self.shuffles).sample(known, len(known))
            known = known[: int(query["sample"])]
        else:
            known.sort(key=lambda p: p["published"] if "sort" in query else -p["citations"])
        cursor = query.get("cursor", "*")
        start = int(cursor) if cursor != "*" else (page - 1) * size
        wanted = query["select"].split(",")
        works = [
            {k: v for k, v in self.work(p).items() if k in wanted} for p in known[start:][:size]
        ]
        following = str(start + size) if len(works) == size and "cursor" in query else None
        return {"meta": meta | {"count": len(known), "next_cursor": following}, "results": works}

    def _paper(self, paper, fields):
        index, hidden = paper["index"], paper["index"] in self.withheld
        record = {
            "corpusId": 500_000 + index,
            "externalIds": {"CorpusId": 500_000 + index}
            | ({} if paper.get("closed") else {"ArXiv": arxiv_id(index)}),
            "isOpenAccess": False,
            "title": paper["title"],
            "abstract": None if hidden else paper["abstract"],
            "year": int(paper["published"][:4]),
            "publicationDate": paper["published"],
            "publicationTypes": ["Dataset" if paper.get("type") == "dataset" else "JournalArticle"],
            "citationCount": paper["citations"],
            "influentialCitationCount": paper["citations"] // 10,
            "referenceCount": len(paper["references"]),
            "references": None
            if hidden
            else [{"corpusId": str(500_000 + n)} for n in paper["references"]],
        }
        wanted = {field.partition(".")[0] for field in fields.split(",")}
        return {"paperId": paper["sha"]} | {k: v for k, v in record.items() if k in wanted}

    def _s2(self, path, query, request):
        key = request["headers"].get("x-api-key")
        if key not in (None, "s2-secret-2") or (not key and "/dataset/" in path):
            return 403, {"message": "Forbidden"}
        if path == "datasets/v1/release/latest":
            return 200, {"release_id": RELEASE}
        if path.startswith(f"datasets/v1/release/{RELEASE}/dataset/"):
            names = (name for name in self.shards if name.startswith(f"{path.split('/')[-1]}/"))
            return 200, {
                "files": [f"{self.url}/files/{n}?Signature=sig{self.link_age}" for n in names]
            }
        known = [paper for paper in self.papers if paper["index"] not in self.unknown]
        if path == "graph/v1/paper/search/bulk":
            first, _, last = query.get("publicationDateOrYear", ":").partition(":")
            known = [p for p in known if first <= p["published"] <= (last or "9")]
            known = self.matching(syntaxes.semantic_scholar(query["query"]), known)
            known.sort(key=lambda paper: paper["sha"])
            start = int(query.get("token", 0))
            data = [self._paper(paper, query["fields"]) for paper in known[start : start + 1000]]
            token = str(start + 1000) if start + 1000 < len(known) else None
            return 200, {"total": len(known), "token": token, "data": data}
        named = {f"ARXIV:{arxiv_id(p['index'])}": p for p in known}
        named |= {f"CorpusId:{500_000 + p['index']}": p for p in known}
        named |= {f"PMID:{30_000_000 + p['index']}": p for p in known}
        named |= {f"DOI:{p['doi']}": p for p in known if "doi" in p}
        if path != "graph/v1/paper/batch":
            paper = named.get(unquote(path.removeprefix("graph/v1/paper/")))
            return (200, self._paper(paper, query["fields"])) if paper else (404, {"error": "None"})
        ids, room = json.loads(request["body"])["ids"], 9999
        if any(named[key].get("breaks_batches") for key in ids if key in named):
            return 500, {"message": "Internal Server Error"}
        found = [self._paper(named[n], query["fields"]) if n in named else None for n in ids]
        if len(ids) > 500 or not any(found):
            return 400, {"error": "No valid paper ids given"}
        for paper in filter(None, found):
            if paper.get("references"):
                paper["references"] = paper["references"][:room]
                room -= len(paper["references"])
        return 200, found

    def _files(self, path, query, request):
        if query["Signature"] != f"sig{self.link_age}":
            return 400, b"<Error><Code>ExpiredToken</Code></Error>"
        start = int(request["headers"].get("Range", "bytes=0-")[6:-1])
        return 206 if start else 200, self.shards[path][start:]

    def _arxiv(self, path, query, request):
        try:
            known = self.matching(syntaxes.arxiv(query["search_query"]), self.papers)
        except ValueError as error:
            entry = f"<id>https://arxiv.org/api/errors</id><summary>{escape(str(error))}</summary>"
            return 400, feed(1, [f"<entry>{entry}</entry>"])
        start, size = int(query["start"]), int(query["max_results"])
        if start + size > 10_000 or size > 2000:
            return 500, b""
        entries = [
            f"<entry><id>http://arxiv.org/abs/{arxiv_id(p['index'])}v2</id>"
            f"<title>{escape(p['title'])}</title><summary>{escape(p['abstract'])}</summary>"
            f"<published>{p['published']}T10:00:00Z</published><updated>2025-01-01</updated>"
            f"<category term='cs.HC'/><arxiv:comment>{p.get('comment', '')}</arxiv:comment></entry>"
            for p in known[start : start + min(size, 700)]
        ]
        return 200, feed(len(known), entries)

    def _github(self, path, query, request):
        stars = self.stars.get(path.removeprefix("repos/"))
        if isinstance(stars, str):
            return 301, b"", {"Location": f"/github/repos/{stars}"}
        return (
            (404, {"message": "Not Found"}) if stars is None else (200, {"stargazers_count": stars})
        )

    def _altmetric(self, path, query, request):
        if query.get("key") != "am-secret-4":
            return 403, f"The key {query.get('key')} is not authorised".encode()
        score = self.scores.get(path.removeprefix("v1/"))
        return (404, b"Not Found") if score is None else (200, {"score": score})


@contextmanager
def running(count):
    world = World(count)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            address = urlsplit(self.path)
            request = {
                "path": unquote(address.path),
                "query": dict(parse_qsl(address.query, keep_blank_values=True)),
                "headers": self.headers,
                "body": self.rfile.read(int(self.headers.get("Content-Length", 0))),
                "time": time.monotonic(),
            }
            status, body, *headers = world.answer(request)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | dict(*headers)).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        world.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield world
        finally:
            server.shutdown()
