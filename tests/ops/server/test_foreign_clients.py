"""Clients that share no code with Myriad."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
FROM_PROTOS = """
import os, grpc, myriad
from myriad.v1 import job_spec_pb2, jobs_pb2, jobs_pb2_grpc

assert not hasattr(myriad, "Client")
jobs = jobs_pb2_grpc.JobServiceStub(grpc.insecure_channel(os.environ["MYRIAD_ADDRESS"]))
auth = [("authorization", "Bearer " + os.environ["MYRIAD_TOKEN"])]
train = job_spec_pb2.Train(model={"name": "llama3-8b"}, global_batch=64, seq_len=2048, steps=10**7)
spec = job_spec_pb2.JobSpec(chips=16, train=train)
job = jobs.SubmitJob(jobs_pb2.SubmitJobRequest(spec=spec), metadata=auth)
for event in jobs.WatchJob(jobs_pb2.WatchJobRequest(id=job.id), metadata=auth):
    if event.type == jobs_pb2.JobEvent.TYPE_STARTED:
        jobs.CancelJob(jobs_pb2.CancelJobRequest(id=job.id), metadata=auth)
print(jobs_pb2.JobState.Name(event.state))
"""


def test_a_client_generated_from_the_protos_submits_watches_and_cancels(client, server, tmp_path):
    protos = ROOT / "protos"
    outputs = [f"--python_out={tmp_path}", f"--grpc_python_out={tmp_path}"]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{protos}", *outputs]
    subprocess.run([*protoc, *protos.rglob("*.proto")], check=True)
    (tmp_path / "myriad" / "__init__.py").touch()  # Shadows the SDK.
    token = server.home.token_file.read_text().strip()
    environment = os.environ | {"MYRIAD_ADDRESS": client.cluster().address, "MYRIAD_TOKEN": token}
    printed = subprocess.check_output(
        [sys.executable, "-c", FROM_PROTOS], cwd=tmp_path, env=environment, text=True
    )
    assert printed == "JOB_STATE_CANCELLED\n"


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl")
def test_the_grpcurl_session_in_the_docs(client, server):
    script = "\n".join(
        re.findall(r"```sh\n(.*?)```", (ROOT / "docs/reference/api.md").read_text(), re.S)
    )
    printed = subprocess.check_output(
        ["bash", "-euc", script], env=os.environ | {"MYRIAD_HOME": str(server.home.root)}, text=True
    )
    for expected in ("myriad.v1.JobService", "TYPE_STARTED", "JOB_STATE_CANCELLED", "TYPE_ENDED"):
        assert expected in printed
