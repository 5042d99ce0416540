"""A stand-in for OpenAI on loopback: chat, embeddings and batch jobs, failing as it is told to.

providers.py makes it behave as other servers do.
python -m tests.llm.server PORT SECONDS answers every chat call after that delay.
"""

import asyncio
import base64
import json
import sys
import threading
import time
import zlib
from contextlib import contextmanager

import numpy as np
from aiohttp import web

from tests.support import free_port

KEY = "sk-test-0f3a9c7e51d24b68"


def checksum(text):
    return zlib.crc32(text.encode())


def user_text(body):
    return body["messages"][-1]["content"]


def instance(schema, seed, root=None):
    """A value that fits the schema and depends on the seed alone."""
    root = root or schema
    if "$ref" in schema:
        return instance(root["$defs"][schema["$ref"].rpartition("/")[2]], seed, root)
    if "enum" in schema:
        return schema["enum"][seed % len(schema["enum"])]
    if schema["type"] == "object":
        assert schema["additionalProperties"] is False
        assert list(schema["required"]) == list(schema["properties"])
        return {
            n: instance(s, checksum(f"{seed}{n}"), root) for n, s in schema["properties"].items()
        }
    if schema["type"] == "array":
        fewest = schema.get("minItems", 0)
        count = fewest + seed % (schema.get("maxItems", fewest + 3) - fewest + 1)
        return [instance(schema["items"], checksum(f"{seed}[{n}]"), root) for n in range(count)]
    low, high = schema.get("minimum", 0), schema.get("maximum", 2**32)
    return {
        "string": f"text {seed}".ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")],
        "boolean": seed % 4 > 0,
        "integer": low + seed % (high - low + 1),
        "number": low + seed % 11 / 10 * (high - low),
    }[schema["type"]]


def completion(body, answer=None, finish="stop", refusal=None):
    if answer is None:
        answer = instance(
            body["response_format"]["json_schema"]["schema"], checksum(user_text(body))
        )
    content = None if refusal else answer if isinstance(answer, str) else json.dumps(answer)
    message = {"role": "assistant", "content": content, "refusal": refusal}
    read = sum(len(m["content"]) for m in body["messages"]) // 4
    usage = {"prompt_tokens": read, "completion_tokens": len(content or "") // 4}
    return 200, {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def error(status, message="It went wrong.", **details):
    return status, {"error": {"message": message, "type": None, "code": None} | details}


class Server:
    def __init__(self):
        self.respond, self.delay, self.remember = completion, 0, True
        """`respond(body)` gives a status and a reply, and may add headers or seconds of delay."""
        self.calls, self.times, self.billed = [], [], [0, 0]
        self.in_flight = self.most_in_flight = 0
        self.key = None
        self.files, self.jobs = {}, {}
        self.finish_job = self.complete_job
        self.after_create = lambda job: None
        self.embedding_fault = lambda body: None
        self.embedding_reply = lambda reply: reply

    def app(self):
        app = web.Application(client_max_size=2**28, middlewares=[self._authorise])
        app.router.add_post("/v1/chat/completions", self._chat)
        app.router.add_post("/v1/embeddings", self._embed)
        app.router.add_post("/v1/files", self._upload)
        app.router.add_get("/v1/files/{id}/content", self._download)
        app.router.add_post("/v1/batches", self._create)
        app.router.add_get("/v1/batches", self._list)
        app.router.add_get("/v1/batches/{id}", self._look)
        return app

    def answer(self, body):
        if self.remember:
            self.calls.append(body)
            self.times.append(time.monotonic())
        status, reply, *more = self.respond(body)
        if isinstance(reply, dict) and (usage := reply.get("usage")):
            self.billed[0] += usage["prompt_tokens"]
            total = usage.get("total_tokens") or usage["prompt_tokens"] + usage["completion_tokens"]
            self.billed[1] += total - usage["prompt_tokens"]
        return status, reply, *more

    def requests_of(self, job):
        return [json.loads(line) for line in self.files[job["input_file_id"]].splitlines()]

    def complete_job(self, job, status="completed", unanswered=0):
        requests, lines = self.requests_of(job), {"output_file_id": [], "error_file_id": []}
        for place, request in enumerate(requests):
            line = {"custom_id": request["custom_id"], "response": None, "error": None}
            if place < unanswered:
                line["error"], code = {"code": f"batch_{status}", "message": "Not run."}, 0
            else:
                code, body = self.answer(request["body"])
                line["response"] = {"status_code": code, "body": body}
            lines["output_file_id" if code == 200 else "error_file_id"].insert(0, json.dumps(line))
        job.update(
            {kind: self._keep("\n".join(own).encode()) for kind, own in lines.items() if own}
        )
        job["status"] = status

    def _keep(self, content):
        name = f"file-{len(self.files)}"
        self.files[name] = content
        return name

    @web.middleware
    async def _authorise(self, request, handler):
        given = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.key and given != self.key:
            self.calls.append(None)
            return _json(
                *error(401, f"Incorrect API key provided: {given}", code="invalid_api_key")
            )
        return await handler(request)

    async def _chat(self, request):
        status, reply, *more = self.answer(await request.json())
        extra = more[0] if more else None
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(extra if isinstance(extra, float) else self.delay)
        finally:
            self.in_flight -= 1
        return _json(status, reply, extra if isinstance(extra, dict) else None)

    async def _embed(self, request):
        body = await request.json()
        self.calls.append(body)
        if fault := self.embedding_fault(body):
            return _json(*fault)
        data = [
            {"index": index, "embedding": base64.b64encode(vector(text).tobytes()).decode()}
            for index, text in enumerate(body["input"])
        ]
        tokens = sum(map(len, body["input"])) // 4
        self.billed[0] += tokens
        reply = {"data": data[::-1], "usage": {"prompt_tokens": tokens}}
        return _json(200, self.embedding_reply(reply))

    async def _upload(self, request):
        return _json(200, {"id": self._keep((await request.post())["file"].file.read())})

    async def _download(self, request):
        return web.Response(body=self.files[request.match_info["id"]])

    async def _create(self, request):
        job = await request.json() | {"id": f"batch-{len(self.jobs)}", "status": "validating"}
        self.jobs[job["id"]] = job = job | {"created_at": int(time.time())}
        return _json(*self.after_create(job) or (200, job))

    async def _list(self, _):
        return _json(200, {"data": list(self.jobs.values())[::-1], "has_more": False})

    async def _look(self, request):
        job = self.jobs[request.match_info["id"]]
        if job["status"] == "validating":
            self.finish_job(job)
        return _json(200, job)


def vector(text, size=32):
    """A bag of hashed words."""
    places = [checksum(word) % size for word in text.lower().split()]
    return np.bincount(places, minlength=size).astype(np.float32)


def _json(status, reply, headers=None):
    text = reply if isinstance(reply, str) else json.dumps(reply)
    return web.Response(text=text, status=status, headers=headers, content_type="application/json")


@contextmanager
def serving(port=None):
    server, port, loop = Server(), port or free_port(), asyncio.new_event_loop()
    server.url = f"http://127.0.0.1:{port}/v1"
    runner = web.AppRunner(server.app(), shutdown_timeout=0.1, handler_cancellation=True)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield server
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


if __name__ == "__main__":
    steady = Server()
    steady.delay, steady.remember = float(sys.argv[2]), False
    web.run_app(steady.app(), host="127.0.0.1", port=int(sys.argv[1]), backlog=1024, print=None)
