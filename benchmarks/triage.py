"""The accuracy of examples/triage on Banking10's test tickets."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

from benchmarks.harness import Figure, Inputs, measured
from benchmarks.support.models import EXAMPLES, SMALL, TEST, register_tuned, rows_of
from benchmarks.support.servers import running

CLIENTS = 16


def run(inputs: Inputs) -> Iterator[Figure]:
    rows = rows_of(inputs.file(TEST))
    with running(inputs, None, "--tray-actors=1") as (_, client):
        register_tuned(inputs, client, SMALL, "banking")
        client.apps.deploy(EXAMPLES / "triage")

        def is_right(row: dict[str, str]) -> bool:
            ticket = client.apps.run("triage", text=row["text"])
            if not ticket.state.ended:
                ticket = client.apps.wait(client.apps.approve(ticket.id).id)
            return bool(ticket.output["intent"] == row["label"])

        with ThreadPoolExecutor(CLIENTS) as threads:
            right = fmean(threads.map(is_right, rows))
    yield measured("Tickets given the right intent", right, "%", detail=f"of {len(rows)}")
