from tests.servers import MIXED, eventually


def command(line, tenant, **fields):
    return {"kind": "command", "command": line, "tenant": tenant, **fields}


def test_a_tenant_takes_its_part_of_the_cores_back_from_a_job_that_has_them_all(client):
    client.apply_cluster(MIXED | {"allow_commands": ["default", "vision"]})
    borrower = client.submit(command("sleep 600", "default", cpus=8, priority=5))
    assert borrower.state == "running"

    guaranteed = "with 64 of the 192 chips in quotas, is guaranteed 2.666 of the 8 cores"
    firm = client.submit(command("true", "vision", cpus=3, preemptible=False))
    assert (firm.state, guaranteed in firm.reason) == ("rejected", True)
    large = client.submit(command("true", "vision", cpus=3))
    assert guaranteed in client.why(large.id).summary
    client.cancel(large.id)

    owner = client.wait(client.submit(command("true", "vision", cpus=2)).id)
    assert (owner.state, client.job(borrower.id).preemptions) == ("succeeded", 1)
    eventually(lambda: client.job(borrower.id).state == "running")
