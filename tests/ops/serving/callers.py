"""Calling a live gateway."""

import base64
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from typer.testing import CliRunner

from myriad_ops.cli.app import build_app
from tests.servers import eventually

# For a worker to import torch and load its model, on a busy machine.
START_S = 500
# The official client calls that route deprecated.
COMPLETIONS = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


def official(admin, token):
    """OpenAI's own client. It does not retry, and checks each reply against its types."""
    url = f"{admin.cluster().http_url}/v1"
    return openai.OpenAI(
        base_url=url, api_key=token, max_retries=0, _strict_response_validation=True
    )


def command(server, *arguments):
    """What `myriad` prints, run in this process. Its errors are raised."""
    home = {"MYRIAD_HOME": str(server.home.root)}
    result = CliRunner().invoke(
        build_app(), [*map(str, arguments)], env=home, catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.stdout


def user(*content):
    return [{"role": "user", "content": content[0] if len(content) == 1 else list(content)}]


def image_part(data):
    url = f"data:image/png;base64,{base64.b64encode(data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def together(function, items):
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(function, items))


def ready(admin, job_id):
    def caught_up():
        job = admin.job(job_id)
        assert not job.state.ended, job.reason
        return job.ready_replicas == job.spec.replicas and job

    return eventually(caught_up, wall_s=START_S)


def endpoint(admin, name):
    return next(each for each in admin.endpoints() if each.name == name)


def used(admin, model, tenant="default"):
    """Requests, input tokens and output tokens."""
    found = [u for u in admin.model_usage(tenant=tenant) if u.model == model]
    return next(((u.requests, u.input_tokens, u.output_tokens) for u in found), (0, 0, 0))
