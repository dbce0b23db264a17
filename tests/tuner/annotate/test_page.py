import json
import shlex
import signal

import pytest

from tests.support import flags, result_of, start_tuner
from tests.tuner.annotate.pages import options, press, wait_until_ready
from tuner._cli.main import main

pytestmark = pytest.mark.end_to_end

ONE_TRIAL = {"lambda": 0.15, "a": 1, "eta": 0.3, "phi": 0.4, "gamma": 1e-4, "warmup_epochs": 1}
TINY = flags({"backbone": "tiny", "resolution": 32, "epochs": 2, **ONE_TRIAL}, grid={})
AWAIT_LOAD = """key => new Promise((resolve, reject) => {
    const check = list => list.getEntries().some(each => each.name.includes(key)) && resolve();
    new PerformanceObserver(check).observe({type: "resource", buffered: true});
    setTimeout(reject, 30000, "the image was not preloaded");
})"""
HIDE = """hidden => {
    Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
    document.dispatchEvent(new Event("visibilitychange"));
}"""


@pytest.mark.slow
def test_a_sweep_trains_on_the_answers_of_a_killed_server(serve, open_page, workspace, capsys):
    server = serve("count")
    page = open_page(server)
    for index in range(10):
        press(page, "12"[index % 2], "1", "23"[index % 2], "Enter")
    press(page, "n")
    assert page.inner_text("#progress") == "11 of 12 labelled, 11 by you"
    server.stop(signal.SIGKILL)

    where = ["--workspace", str(workspace), "--json"]
    words = "sweep", "photos", "cs_ic", "--preset", "probe", *TINY, "--seeds", "1", *where
    swept = result_of(start_tuner(*words))
    assert swept["trials"]["trained"] > 0 and swept["trials"]["failed"] == 0
    assert 0 < swept["test_map"]["mean"] <= 100
    assert main(["data", "check", "photos", *where]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [found[key] for key in ("images", "positives", "negatives", "counted")] == [
        11,
        10,
        7,
        11,
    ]


def test_keys_of_lpa_1_and_ctrl_c(serve, open_page, answers, workspace):
    server = serve("lpa-1")
    page = open_page(server)
    first = page.inner_text("#file")
    press(page, "2", "n")
    assert options(page) == ["animal", "vehicle", "plant"] and not answers()
    press(page, "2", "2")
    assert page.inner_text("#last") == "Last: car" and page.inner_text("#file") != first
    press(page, "u")
    assert page.inner_text("#file") == first and not answers()
    press(page, "ArrowDown", "Enter", "ArrowUp", "Space")
    press(page, "/", "r", "n", "Enter", "Escape")
    press(page, "s", "n")
    page.click(".option >> text=plant")
    page.click(".option >> text=oak")
    wait_until_ready(page)
    page.keyboard.down("1")
    page.keyboard.down("1")  # The second is the repeat of a key that is held.
    page.keyboard.up("1")
    press(page, "2", "2", "1")
    labels = [each.labels for each in answers()]
    assert labels == [("fox",), ("fern",), (), ("oak",), ("dog",), ("bus",)]

    status, out, err = server.stop()
    assert (status, out) == (130, "") and "6 of 12 images are labelled" in err
    assert ["lpa-1", "first", "6", "1"] in [line.split()[:4] for line in err.splitlines()]
    suggested = ["sweep", "photos", "em", "--preset", "probe", "--workspace", str(workspace)]
    assert shlex.split(err.splitlines()[-1])[1:] == suggested


def test_two_people_label_every_image_with_shuffled_options(serve, open_page, answers):
    server = serve("lpa-3", "--token", "a-token-for-this-test")
    pages = {person: open_page(server, person) for person in ("first", "second")}
    assert "token" not in pages["first"].url and pages["first"].is_hidden("#find")
    chosen, orders = {}, set()
    for _ in range(6):
        for person, page in pages.items():
            orders.add(tuple(options(page)))
            press(page, "1")
            chosen[page.inner_text("#file")] = person, (options(page)[0],)
            press(page, "1")
    assert len(orders) > 1 and len(chosen) == 12
    assert {each.image: (each.person, each.labels) for each in answers()} == chosen
    assert pages["second"].inner_text("#question") == "Every image is labelled."


def test_ipa_with_names_that_look_like_markup(
    host, open_queue, open_page, answers, classes, photos
):
    markup = "<img src=x onerror=alert(1)>"
    classes.write_text(json.dumps({"<b>animal": ["cat", markup], "vehicle": ["bus", "car"]}))
    first, *others = photos.iterdir()
    first.rename(photos / f"{markup} #%.png")
    for path in others:
        path.unlink()
    page = open_page(host(open_queue("ipa", "one")), person=markup)
    assert page.inner_text("#file") == f"{markup} #%.png"
    press(page, "Enter")
    assert "Nothing is ticked" in page.inner_text("#problem")
    press(page, "1", "1", "2", "1", "Enter", "2", "2", "Escape", "n")
    assert page.inner_text("#hint") == f"Ticked: {markup}, car." and not answers("one")
    assert page.locator("img").count() == 1 and page.locator("b").count() == 0
    press(page, "Enter", "?")
    assert [each.labels for each in answers("one")] == [(markup, "car")]
    page.wait_for_selector("#summary[open]")
    assert page.locator("td").all_inner_texts()[:3] == ["ipa", markup, "1"]
    press(page, "Escape", "ArrowLeft")
    assert page.inner_text(".card .answer") == f"{markup}, car" and page.locator("img").count() == 1


def test_idle_and_hidden_time_are_left_out(host, open_queue, open_page, answers):
    page = open_page(host(open_queue("lpa-2")), with_clock=True)
    page.clock.run_for(2_000)
    press(page, "1")
    page.clock.fast_forward(600_000)
    assert page.is_visible("#paused")
    page.mouse.move(50, 200)
    page.clock.run_for(3_000)
    page.evaluate(HIDE, True)
    page.clock.run_for(10_000)
    page.evaluate(HIDE, False)
    page.clock.run_for(500)
    press(page, "1")
    assert answers()[0].seconds == pytest.approx(5.5)
    press(page, "u")
    page.clock.run_for(1_000)
    press(page, "n")
    assert answers()[0].seconds == pytest.approx(6.5)


def test_the_page_preloads_and_waits_for_a_server_that_is_down(
    host, open_queue, open_page, answers
):
    server = host(open_queue("lpa-1"))
    page = open_page(server)
    with page.expect_response("**/api/turn") as reply:
        page.reload()
    turn = reply.value.json()
    wait_until_ready(page)
    page.evaluate(AWAIT_LOAD, turn["next_key"])
    server.stop()
    page.keyboard.type("11")
    page.wait_for_selector("#problem >> text=Not saved yet")
    assert page.inner_text("#file") == turn["task"]["name"] and not answers()

    requested = []
    page.on("request", lambda request: requested.append(request.url))
    host(open_queue("lpa-1"), server.port)
    wait_until_ready(page)
    assert [(each.image, each.labels) for each in answers()] == [(turn["task"]["name"], ("cat",))]
    assert turn["next_key"] in page.get_attribute("#picture img", "src")
    assert not any(turn["next_key"] in url for url in requested)


def test_coco_with_its_truth(serve, open_page, real_data):
    labels = real_data / "coco/annotations/instances_val2014.json"
    files = "--classes", labels, "--truth", labels
    page = open_page(serve("ipa", *files, images=real_data / "coco/val2014"))
    content = json.loads(labels.read_text())
    names = {category["id"]: category["name"] for category in content["categories"]}
    ids = {image["file_name"]: image["id"] for image in content["images"]}
    assert len(options(page)) == 12
    for _ in range(2):
        shown = ids[page.inner_text("#file")]
        true = {names[a["category_id"]] for a in content["annotations"] if a["image_id"] == shown}
        for name in true:
            page.keyboard.type(f"/{name}\n")
        press(page, "Enter")
    press(page, "?")
    page.wait_for_selector("#summary[open]")
    assert page.locator("td").all_inner_texts()[-6:] == ["2", *["100.0%"] * 5]
