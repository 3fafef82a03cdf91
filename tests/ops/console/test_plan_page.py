from playwright.sync_api import expect

from tests.model_files import model_folder
from tests.ops.console.tabs import CLUSTER, resize, running

SERVE = "plan?kind=serve&model=llama3-8b&chips=1"
TINY = {
    "model_type": "llama",
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "vocab_size": 1000,
    "max_position_embeddings": 4096,
}


def copied(tab, folder):
    tab.press("Copy job.yaml")
    expect(tab.page.get_by_role("button", name="Copy job.yaml")).to_have_text("Copied")
    (folder / "job.yaml").write_text(tab.page.evaluate("navigator.clipboard.readText()"))
    return folder / "job.yaml"


def test_a_job_file_is_offered_only_for_hardware_that_the_cluster_has(admin, visit, tmp_path):
    tab = visit(f"{SERVE}&on=system:gb200-nvl72", permissions=["clipboard-read", "clipboard-write"])
    how = tab.card("To run it")
    expect(how).to_contain_text("This cluster has no pool of gb200-nvl72")
    expect(how.locator("pre")).to_have_count(0)

    tab.page.get_by_label("Compare with").select_option("system:dgx-h100")
    tab.press("Plan")
    expect(how).to_contain_text("Plan 2 is the best that can run on this cluster")
    assert running(admin, copied(tab, tmp_path)).plan.pools == ("hopper",)


def test_no_job_file_is_offered_that_the_cluster_would_reject(admin, visit):
    how = visit("plan?model=llama3-8b&chips=128&on=system:dgx-h100").card("To run it")
    expect(how).to_contain_text("Pool hopper would reject it")
    expect(how).not_to_contain_text("kind: train")


def test_the_file_for_a_registered_model_runs(admin, visit, tmp_path):
    admin.models.add(model_folder(tmp_path / "tiny", **TINY))
    tab = visit(
        "plan?kind=serve&model=tiny&chips=1", permissions=["clipboard-read", "clipboard-write"]
    )
    assert running(admin, copied(tab, tmp_path)).spec.model.name == "tiny"


def test_results_go_when_the_form_or_the_cluster_changes(admin, visit):
    tab = visit(f"{SERVE}&on=pool:hopper")
    plans, chips = tab.card("Plans, fastest first"), tab.page.get_by_label("Chips")
    expect(plans).to_be_visible()
    chips.fill("2")
    tab.shows("The form has changed")
    expect(plans).to_have_count(0)
    chips.fill("1")
    expect(plans).to_be_visible()

    resize(admin, kunlun=128)
    tab.shows("The cluster has changed")
    tab.press("Plan")
    tab.shows("unknown pool 'hopper'")

    admin.apply_cluster(CLUSTER)
    tab.press("Plan")
    chips.fill("2")
    expect(tab.page.get_by_role("button", name="Plan", exact=True)).to_be_enabled()
    expect(plans).to_have_count(0)


def test_a_deadline_chooses_the_chips_of_the_job_file(admin, visit):
    tab = visit("plan?model=llama3.2-1b&global_batch=8&tokens=1B&deadline=1d&on=pool:hopper")
    expect(tab.page.get_by_label("Chips")).to_be_hidden()
    expect(tab.card("The answer")).to_contain_text("Cheapest on time: plan 1, 1 chip of hopper")
    expect(tab.card("To run it")).to_contain_text("chips: 1\n")
