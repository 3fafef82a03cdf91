import re

from tests.manual import ROOT, blocks, follow
from tests.servers import eventually

PAGE = "docs/guides/platform-teams.md"


def words(text):
    return " ".join(text.split())


def best_days(plans):
    return round(float(re.search(r"^1 +[\d,]+ +[\d.]+% +([\d.]+)", plans, re.MULTILINE)[1]))


def test_a_large_job_is_sized_run_and_struck_as_the_guide_says(tmp_path):
    (shown,) = (text for kind, text in blocks(ROOT / PAGE) if kind == "text")
    with follow(PAGE, tmp_path) as reader:
        alone, together = reader.through("myriad plan"), reader.through("--top 1")
        assert all(words(line) in words(together) for line in shown.splitlines())
        told = re.findall(r"about (\d+) days", words((ROOT / PAGE).read_text()))
        assert list(map(int, told)) == [best_days(alone), best_days(together)]

        reader.through("myriad submit")
        with reader.server.client() as admin:

            def cabinets():
                job = admin.job("job-1")
                return {share.cabinet for share in job.placement if job.state == "running"}

            before = eventually(cabinets)
            assert "runner-up" in reader.through("myriad job")
            reader.through("myriad fault inject")
            after = eventually(lambda: (now := cabinets()) != before and now)
            assert before - after == {"kunlun/cabinet-3"}

        told = words(reader.through("myriad diagnose"))
        assert "likeliest kunlun/cabinet-3/loop" in told and "lost time" in told
        assert reader.through("SubmitJob").splitlines()[-1].startswith("JOB_STATE_SUCCEEDED")
