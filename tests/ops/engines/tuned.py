"""A tiny model that is tuned to give one answer."""

from tests.ops.engines.killing import REQUESTS, replies_across_a_kill
from tests.ops.serving.callers import ready, used

QUESTION, ANSWER = "pay for the café", "tea"


def serve_merged(client, pool, engines, **fields):
    """Merges `tuned`, has llama.cpp serve that, and kills it. Returns the job's id."""
    merged = client.models.merge("tuned", "merged")
    job = {"kind": "serve", "model": merged.reference, "engine": "llamacpp", "pool": pool}
    id = ready(client, client.submit(job | {"concurrency": 2} | fields).id).id
    reply = client.chat("merged", QUESTION, temperature=0)
    assert (reply.text, reply.finish_reason) == (ANSWER, "stop")
    assert replies_across_a_kill(client, "merged", engines(), QUESTION) == [ANSWER] * REQUESTS
    tokens = (reply.usage.input_tokens, reply.usage.output_tokens)
    assert used(client, "merged") == tuple((REQUESTS + 1) * each for each in (1, *tokens))
    ready(client, id)
    return id
