from tests.manual import follow
from tests.servers import eventually


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_an_admin_can_follow_the_guide(tmp_path):
    with follow("docs/guides/admins.md", tmp_path, {"2030-": "2099-"}) as reader:
        status = reader.through("myriad status")
        assert "vision 64 – 256 192 2" in rows(status) and "\n  vision " in status
        with reader.server.client() as admin:

            def states(user):
                return {job.state for job in admin.jobs(user=user)}

            assert "job-8 is pending" in reader.through("myriad why")
            eventually(lambda: states("speech-engineer") == {"running"})
            eventually(lambda: "have a lead raise its priority to 1" in admin.why("job-8").summary)
            assert "Cancelled 3 jobs" in reader.through("myriad update")
            eventually(lambda: states("vision-student") == {"running"})
            assert "limit_per_user unset → 64" in reader.through("myriad cluster apply")

            booked = reader.through("myriad maintenance")
            assert "new firmware" in booked and "warning" not in booked
            assert "3 unfinished jobs" in reader.through("myriad token revoke")
            assert states("vision-intern") == {"cancelled"}
            assert "ads: parent product → research" in reader.through("myriad cluster apply")

            told = rows(reader.through("myriad audit"))
            for row in ("speech speech-engineer kunlun 1 ", "RevokeToken token-3"):
                assert any(row in each for each in told), row
    assert (tmp_path / "bill.csv").read_text().startswith("month,tenant,pool,jobs,chip_hours,cost")
