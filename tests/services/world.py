"""Loopback stand-ins for the paper services, which page, throttle and fail as documented."""

import hashlib
import json
import random
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from raysys.corpus import demo

KEYS = {
    "OPENALEX_API_KEY": "oa-secret-1",
    "S2_API_KEY": "s2-secret-2",
    "GITHUB_TOKEN": "gh-secret-3",
    "ALTMETRIC_API_KEY": "am-secret-4",
}
SERVICES = ("openalex", "s2", "arxiv", "github", "altmetric")
RELEASE = "2026-03-10"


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
    """One field, as each service knows it. OpenAlex counts one citation more than the others."""

    def __init__(self, count):
        self.papers = [demo.paper(index, count) | {"index": index} for index in range(count)]
        for paper in self.papers:
            paper["references"] = [int(key[5:]) for key in paper["references"]]
            paper["sha"] = hashlib.sha1(paper["id"].encode()).hexdigest()
        self.requests, self.faults = [], []
        """Each fault is asked in turn about a request, and may give the answer."""
        self.unknown, self.withheld, self.merged = set(), set(), {}
        self.stars, self.scores, self.shards, self.link_age = {}, {}, {}, 0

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
        self.requests.append(request)
        for fault in self.faults:
            if given := fault(request):
                return given
        _, service, path = request["path"].split("/", 2)
        return getattr(self, f"_{service}")(path, request["query"], request)

    def work(self, paper):
        index, words = paper["index"], {}
        for place, word in enumerate(paper["abstract"].split()):
            words.setdefault(word, []).append(place)
        year = int(paper["published"][:4])
        return {
            "id": f"https://openalex.org/W{10000 + index}",
            "doi": f"https://doi.org/10.48550/arXiv.{arxiv_id(index)}",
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
        if request["headers"].get("Authorization") not in (None, "Bearer oa-secret-1"):
            return 401, {"error": f"Invalid key {request['headers']['Authorization']}"}
        if path == "fields":
            field = {"id": "https://openalex.org/fields/17", "display_name": "Computer Science"}
            return 200, {"meta": {"count": 1}, "results": [field]}
        known = [paper for paper in self.papers if paper["index"] not in self.unknown]
        if path.startswith("works/"):
            if target := self.merged.get(path[6:]):
                return 301, b"", {"Location": f"/openalex/works/{target}"}
            found = [p for p in known if path[6:] == f"W{10000 + p['index']}"]
            return (200, self.work(found[0])) if found else (404, {"error": "Not found"})
        rules = dict(rule.split(":", 1) for rule in query.get("filter", "").split(",") if rule)
        first, last = rules.get("from_publication_date", "0"), rules.get("to_publication_date", "9")
        known = [p for p in known if first <= p["published"] <= last]
        if listed := rules.get("openalex") or rules.get("doi"):
            names = set(listed.split("|"))
            assert len(names) <= 100
            known = [
                p
                for p in known
                if names & {f"W{10000 + p['index']}", f"10.48550/arxiv.{arxiv_id(p['index'])}"}
            ]
        if query.get("search.title_and_abstract") == "nothing":
            known = []
        size = int(query.get("per_page", 25))
        if size > 100 or int(query.get("sample", 0)) > 10_000 or {"sample", "cursor"} <= set(query):
            return 400, {"error": "Invalid query parameters error."}
        if "sample" in query:
            known = random.Random(query.get("seed")).sample(known, int(query["sample"]))
        else:
            known.sort(key=lambda paper: -paper["citations"])
        cursor = query.get("cursor", "*")
        start = int(cursor) if cursor != "*" else (int(query.get("page", 1)) - 1) * size
        wanted = query["select"].split(",")
        works = [
            {k: v for k, v in self.work(p).items() if k in wanted} for p in known[start:][:size]
        ]
        following = str(start + size) if works and "cursor" in query else None
        return 200, {"meta": {"count": len(known), "next_cursor": following}, "results": works}

    def _paper(self, paper, fields):
        index, hidden = paper["index"], paper["index"] in self.withheld
        record = {
            "corpusId": 500_000 + index,
            "externalIds": {"ArXiv": arxiv_id(index), "CorpusId": 500_000 + index},
            "title": paper["title"],
            "abstract": None if hidden else paper["abstract"],
            "year": int(paper["published"][:4]),
            "publicationDate": paper["published"],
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
            known.sort(key=lambda paper: paper["sha"])
            start = int(query.get("token", 0))
            data = [self._paper(paper, query["fields"]) for paper in known[start : start + 1000]]
            token = str(start + 1000) if start + 1000 < len(known) else None
            return 200, {"total": len(known), "token": token, "data": data}
        if path != "graph/v1/paper/batch":
            return 404, {"error": "Not found"}
        named = {f"ARXIV:{arxiv_id(p['index'])}": p for p in known}
        named |= {f"CorpusId:{500_000 + p['index']}": p for p in known}
        ids, room = json.loads(request["body"])["ids"], 9999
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
        first, last = re.search(
            r"submittedDate:\[(\d{8})\d+ TO (\d{8})", query["search_query"]
        ).groups()
        known = [p for p in self.papers if first <= p["published"].replace("-", "") <= last]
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
