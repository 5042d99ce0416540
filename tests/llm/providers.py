"""How other servers differ from OpenAI, as their docs and bug reports show, for the stand-in.

`server.respond = ollama` makes it answer chat calls in that way, and `embed_as_gemini(server)`
changes its vectors. The models of `ollama`, `gemini` and `openrouter` think before they answer.
"""

import base64
import json
import re

import numpy as np

from tests.llm.server import checksum, completion, error, instance, user_text

THINKING_TOKENS = 900


def sent_schema(body):
    return json.dumps(body.get("response_format", {}))


def shown_schema(body):
    return json.loads(body["messages"][0]["content"].rpartition("Answer in JSON: ")[2])


def obedient(body):
    """What a model writes that reads the schema in its prompt."""
    return instance(shown_schema(body), checksum(user_text(body)))


def _after_thinking(body, limit, thinks=True):
    """A reply whose thoughts count towards `limit`, its message, and the tokens of thought."""
    text = json.dumps(obedient(body))
    thought = min(THINKING_TOKENS * thinks, limit or THINKING_TOKENS)
    kept = text[: 4 * (limit - thought)] if limit else text
    _, reply = completion(body, kept, "stop" if kept == text else "length")
    usage = reply["usage"]
    usage["completion_tokens"] += thought
    usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"]
    return reply, reply["choices"][0]["message"], thought


def _either_limit(body):
    return body.get("max_tokens") or body.get("max_completion_tokens")


def ollama(body):
    """It knows only `max_tokens`, and thinks unless told not to."""
    effort = body.get("reasoning_effort")
    if effort not in (None, "none", "low", "medium", "high"):
        return error(400, f"invalid reasoning value: '{effort}'", type="invalid_request_error")
    reply, message, thought = _after_thinking(body, body.get("max_tokens"), effort != "none")
    if thought:
        message["reasoning"] = "hmm " * thought
    return 200, reply


def gemini(body):
    """Its thoughts are hidden and billed, and only `total_tokens` counts them."""
    reply, message, thought = _after_thinking(body, _either_limit(body))
    reply["usage"]["completion_tokens"] -= thought
    if not message["content"]:
        del message["content"], reply["usage"]["completion_tokens"]
    return 200, reply


def gemini_error(status, message, **more):
    return status, [{"error": {"code": status, "message": message} | more}]


def embed_as_gemini(server):
    """At most 100 texts a call. Vectors are plain numbers, with no index 0 and no usage."""

    def fault(body):
        said = "* BatchEmbedContentsRequest.requests: at most 100 requests can be in one batch\n"
        return gemini_error(400, said) if len(body["input"]) > 100 else None

    def plain(item):
        numbers = np.frombuffer(base64.b64decode(item["embedding"]), np.float32).tolist()
        return {"embedding": numbers} | ({"index": item["index"]} if item["index"] else {})

    server.embedding_fault = fault
    server.embedding_reply = lambda reply: {"data": list(map(plain, reply["data"]))}


def openrouter(body):
    reply, _, thought = _after_thinking(body, _either_limit(body))
    reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": thought}
    return 200, reply


def openrouter_error(code, message, status=None, **metadata):
    """Once it has taken a call, the status is 200 whatever the code."""
    return status or code, {"error": {"code": code, "message": message, "metadata": metadata}}


def flagged(body):
    said = 'openai/gpt-5 requires moderation on OpenAI. Your input was flagged for "violence"'
    return openrouter_error(403, said, reasons=["violence"], flagged_input=user_text(body)[:100])


def claude(body):
    """A recent model, which refuses a temperature and any bound in the schema."""
    kind = {"type": "invalid_request_error"}
    if body.get("temperature", 1) != 1:
        return error(400, "`temperature` is deprecated for this model.", **kind)
    if found := re.search(r'"((min|max)(imum|Length)|maxItems)"', sent_schema(body)):
        return error(400, f"For 'integer' type, property '{found[1]}' is not supported", **kind)
    return completion(body, obedient(body))


def claude_behind_openrouter(body):
    status, reply = claude({key: value for key, value in body.items() if key != "temperature"})
    if status == 200:
        return status, reply
    return openrouter_error(status, "Provider returned error", raw=json.dumps(reply))


def fencing(body):
    """A server that ignores the schema."""
    return completion(body, f"Here it is:\n```json\n{json.dumps(obedient(body), indent=2)}\n```")


def schemaless(body):
    if "response_format" in body:
        return error(400, "This response_format type is unavailable now")
    return fencing(body)


def llama_server(body):
    """A build whose grammars hold fewer than 2,000 repetitions."""
    if any(int(n) >= 2000 for n in re.findall(r'"maxLength": (\d+)', sent_schema(body))):
        return error(400, "Failed to initialize samplers: failed to parse grammar", code=400)
    return completion(body)


def openai_reasoner(body):
    """One of OpenAI's reasoning models, under a name that does not show it."""
    if "max_tokens" in body:
        said = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        return error(400, said, param="max_tokens", code="unsupported_parameter")
    if "temperature" in body:
        said = "Unsupported value: 'temperature' does not support 0 with this model."
        return error(400, said, param="temperature", code="unsupported_value")
    return openrouter(body)


def too_large(requested, limit):
    """OpenAI's answer to a request with more tokens than the account may send in a minute."""
    said = f"Request too large for m on tokens per min (TPM): Limit {limit}, Requested {requested}."
    return error(429, said, type="tokens", code="rate_limit_exceeded")
