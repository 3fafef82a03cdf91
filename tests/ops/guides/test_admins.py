import re

from tests.manual import follow
from tests.servers import eventually


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_an_admin_can_follow_the_guide(tmp_path):
    with follow("docs/guides/admins.md", tmp_path) as reader:
        status = rows(reader.through("myriad status"))
        assert "vision 128 – 192 64 0" in status and status[-1].startswith("local 127.0.0.1")
        with reader.server.client() as admin:

            def runs_clear_of(job_id, part):
                job = admin.job(job_id)
                places = [place for its in job.placement for place in (its.tray, its.cabinet)]
                return job.state == "running" and f"kunlun/{part}" not in places

            reader.through("$SEARCH myriad submit")
            eventually(lambda: runs_clear_of("job-3", "cabinet-3"))
            assert admin.job("job-1").preemptions == 1
            assert "needs 192 chips" in reader.through("myriad why")

            assert "new firmware" in reader.through("myriad holds")
            eventually(lambda: runs_clear_of("job-2", "cabinet-3"))
            assert not runs_clear_of("job-3", "tray-3")
            reader.through("myriad fault inject")
            eventually(lambda: runs_clear_of("job-3", "tray-3"))
            told = reader.through("myriad diagnose")
            assert "likeliest kunlun/tray-3/card-2" in rows(told) and "1 restart" in told

            assert "chips 256 → 320" in reader.through("myriad cluster apply")
            eventually(lambda: admin.job("job-1").state == "running")

            told = reader.through("myriad audit")
            for row in (
                "speech kunlun 1 ",
                "speech-ci speech SubmitJob job-2 OK",
                "RevokeToken token-2",
            ):
                assert any(row in each for each in rows(told)), row
            assert re.search(r"http://\S+#token=", told)
            assert admin.job("job-1").state == "running"

        reader.through("myriad restore")
    assert (tmp_path / "restored/token").read_text() == (tmp_path / "home/token").read_text()
