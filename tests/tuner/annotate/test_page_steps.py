"""What people do to the page over days of work, in Chromium and in Firefox."""

import threading
import time

import pytest
from PIL import Image

from tests.support import write_picture
from tests.tuner.annotate.pages import in_both_browsers, options, press, wait_until_ready
from tuner._annotate.review_queue import review_worklist
from tuner._annotate.suggestions import Suggester, Suggestions
from tuner._annotate.task_queue import TaskQueue
from tuner._annotate.worklist import Item
from tuner._datasets.projects.classes import Classes
from tuner._datasets.projects.queue_answers import read_queue_answers

pytestmark = pytest.mark.end_to_end

PHONE = {"viewport": {"width": 390, "height": 720}}


def centre(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def picture_width(page):
    return page.eval_on_selector("#picture img", "image => image.getBoundingClientRect().width")


def let_pass(page, milliseconds):
    page.evaluate(f"window.now += {milliseconds}")


def reload(page):
    page.reload()
    wait_until_ready(page)


@in_both_browsers
def test_a_mistake_far_back_is_edited(host, open_queue, open_page, answer, answers, photos):
    for index in range(12, 60):
        write_picture(photos / f"{index}.png", index)
    tasks = open_queue("ipa")
    images = [answer(tasks, "cat", "bus") for _ in range(55)]
    page = open_page(host(tasks))
    current = page.inner_text("#file")
    press(page, "3", "1", "ArrowLeft")
    page.click(".more")
    page.wait_for_selector(f".card[title='{images[6]}']:focus")
    press(page, "ArrowRight", "Enter")
    assert page.inner_text("#file") == images[5]
    assert page.inner_text("#hint") == "Ticked: cat, bus."
    press(page, "1", "1", "2", "Enter", "Enter")
    assert {each.image: each.labels for each in answers()} == {
        **dict.fromkeys(images, ("cat", "bus")),
        images[5]: ("dog", "bus"),
    }
    assert (page.inner_text("#file"), page.inner_text("#hint")) == (current, "Ticked: oak.")
    press(page, "Enter", "u")
    assert (page.inner_text("#file"), page.inner_text("#hint")) == (current, "Ticked: oak.")


@in_both_browsers
def test_an_answer_and_its_time_outlast_reloads(host, open_queue, open_page, answers):
    server = host(open_queue("ipa"))
    page = open_page(server, script="window.now = 0; performance.now = () => window.now")
    image = page.inner_text("#file")
    let_pass(page, 4_500)
    press(page, "1", "2")
    let_pass(page, 250)
    reload(page)
    assert (page.inner_text("#file"), page.inner_text("#hint")) == (image, "Ticked: dog.")
    let_pass(page, 2_000)

    server.stop()
    page.keyboard.press("Enter")
    page.wait_for_selector("#problem >> text=Not saved yet")
    page.goto("about:blank")  # A reload without a server leaves the page too.
    host(open_queue("ipa"), server.port)
    assert not answers()
    page.goto(server.url)
    wait_until_ready(page)
    assert [(a.image, a.labels, a.seconds) for a in answers()] == [(image, ("dog",), 6.75)]
    assert page.inner_text("#file") != image and "has now been saved" in page.inner_text("#notice")


@in_both_browsers
def test_a_double_click_is_one_click(host, open_queue, open_page, answers):
    page = open_page(host(open_queue("lpa-1")))

    def double_click(selector):
        page.click(selector, click_count=2, delay=120)  # The page moves on between the clicks.
        wait_until_ready(page)

    double_click(".option >> text=vehicle")
    assert options(page) == ["bus", "car"] and not answers()
    double_click(".option >> text=bus")
    assert options(page) == ["animal", "vehicle", "plant"]
    double_click("#none")
    assert [each.labels for each in answers()] == [("bus",), ()]


@in_both_browsers
def test_lists_open_at_their_top_and_typing_stays_text(
    host, open_queue, open_page, answers, classes
):
    classes.write_text(
        "".join(f"g{group}: {[f'sun {group}.{n}' for n in range(90)]}\n" for group in range(30))
    )
    page = open_page(host(open_queue("ipa")))

    def scroll():
        return page.eval_on_selector("#options", "list => list.scrollTop")

    page.click(".option >> text=g29")
    assert options(page)[0] == "sun 29.0" and scroll() == 0
    assert page.eval_on_selector("#options", "list => list.scrollHeight > list.clientHeight + 99")
    press(page, "Escape")
    assert scroll() > 0

    image = page.inner_text("#file")
    page.keyboard.type("/sun 1.2\nsun 3.4")
    page.click(".option >> text=sun 3.4")
    page.keyboard.type("sun")
    assert (page.input_value("#typed"), page.inner_text("#file")) == ("sun", image)
    page.keyboard.type(" 5.6\n")
    press(page, "Enter")
    assert [each.labels for each in answers()] == [("sun 1.2", "sun 3.4", "sun 5.6")]
    page.keyboard.type("sun")
    assert page.input_value("#typed") == "sun" and len(answers()) == 1


@pytest.mark.parametrize(
    ("mode", "count"),
    [
        pytest.param("lpa-1", [], marks=pytest.mark.slow),
        ("count", ["s", "Backspace", "2", "Enter"]),
    ],
)
def test_the_search_stays_open_for_the_next_image(
    host, open_queue, open_page, answers, mode, count
):
    page = open_page(host(open_queue(mode)))
    press(page, "/", *"bus", "Enter", *count, *"fern", "Enter", *count, *"sun")
    assert [each.labels for each in answers()] == [("bus",), ("fern",)]
    assert page.input_value("#typed") == "sun"


def test_typing_on_after_a_result_accepts_no_suggestion(host, open_queue, open_page, answers):
    tasks, model = open_queue("ipa"), Suggester("a model", lambda path: ["fox"])
    page = open_page(host(tasks, suggestions=Suggestions(model, tasks.is_assigned, pytest.fail)))
    page.wait_for_selector("#accept")
    page.keyboard.type("/cat\n s")
    page.click("#picture")
    page.keyboard.type("un")
    assert page.input_value("#typed") == "sun" and not answers()
    press(page, "Escape", "Space")
    assert [each.labels for each in answers()] == [("cat", "fox")]


def test_a_replaced_file_is_shown_as_it_is_now(host, open_queue, open_page, photos):
    page = open_page(host(open_queue("lpa-1")))
    page.wait_for_function("performance.getEntries().filter(e => /images/.test(e.name)).length > 1")
    for path in photos.iterdir():
        Image.new("RGB", (17, 9)).save(path)
    for _ in ("the image that was on the screen", "the image that was preloaded"):
        press(page, "n")
        assert page.eval_on_selector("#picture img", "image => image.naturalWidth") == 17


@in_both_browsers
def test_a_small_screen_has_a_large_picture_that_zooms(host, open_queue, open_page):
    page = open_page(host(open_queue("lpa-1")), **PHONE)
    frame = page.eval_on_selector("#picture", "frame => frame.getBoundingClientRect()")
    assert frame["width"] == 390 and frame["height"] > 0.45 * 720
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.click("#picture", click_count=2)
    assert picture_width(page) == pytest.approx(3 * 390)
    page.click("#zoom-out")
    press(page, "+", "+")
    assert picture_width(page) == pytest.approx(1.6 * 3 * 390)
    press(page, "n")
    assert picture_width(page) == 390


def test_two_fingers_zoom_and_a_double_tap_is_one_answer(host, open_queue, open_page, answers):
    page = open_page(host(open_queue("lpa-1")), **PHONE, has_touch=True, is_mobile=True)
    devtools = page.context.new_cdp_session(page)

    def touch(kind, *points, **more):
        fingers = [{"x": x, "y": y, "id": id} for id, (x, y) in enumerate(points)]
        devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers, **more})

    touch("touchStart", (170, 200), (220, 200))
    touch("touchMove", (145, 200), (245, 200))
    touch("touchEnd")
    assert picture_width(page) == pytest.approx(2 * 390)

    # The taps carry their own times, so that a slow machine does not pull them apart.
    point, now = centre(page, "#none"), time.time()
    for delay in (0, 0.25, 2):
        touch("touchStart", point, timestamp=now + delay)
        touch("touchEnd", timestamp=now + delay + 0.03)
        page.wait_for_selector(f"#progress >> text=/^{1 + (delay > 1)} of/")
        wait_until_ready(page)
    assert len(answers()) == 2


@in_both_browsers
def test_two_tabs_with_one_name_and_a_disagreement(host, open_queue, open_page, answer, answers):
    tasks = open_queue("lpa-1")
    page = open_page(server := host(tasks))
    image = page.inner_text("#file")
    assert open_page(server).inner_text("#file") != image
    answer(tasks, "bus", image=image, person="second")
    press(page, "1", "1")
    assert "differs from yours" in page.inner_text("#notice")
    assert page.inner_text("#disagreements") == "1"
    press(page, "ArrowLeft")
    page.click(".card.disputed")
    wait_until_ready(page)
    assert page.inner_text("#earlier") == "Editing. second said bus. You said cat."
    press(page, "2", "1")
    assert [each.labels for each in answers()] == [("bus",)] and page.is_hidden("#disagreements")


@pytest.mark.parametrize(
    ("browser", "mode", "accepted"),
    [
        pytest.param("chromium", "lpa-1", (("fox",), None), marks=pytest.mark.slow),
        ("firefox", "count", (("fox",), 2)),
        ("firefox", "ipa", (("fox", "oak"), None)),
    ],
    indirect=["browser"],
)
def test_the_page_does_not_wait_for_a_suggestion_and_one_key_accepts_it(
    host, open_queue, open_page, answers, mode, accepted
):
    tasks, may_finish = open_queue(mode), threading.Event()
    slow = Suggester("a model", lambda path: may_finish.wait(100) and ["fox", "oak"])
    page = open_page(host(tasks, suggestions=Suggestions(slow, tasks.is_assigned, pytest.fail)))
    press(page, "Space", "n", "n")
    assert "Computing" in page.inner_text("#suggestion")
    may_finish.set()
    page.wait_for_selector("#accept")
    press(page, "Space")
    assert [each.assisted for each in answers()] == [False, False, True]
    assert (answers()[-1].labels, answers()[-1].count) == accepted


@in_both_browsers
def test_a_review_queue(host, open_page, photos, tmp_path):
    def item(name, **more):
        return Item(name, photos / name, **more)

    items = [
        item("00.png", present=("cat", "bus"), question="cat", score=0.031),
        item("00.png", present=("cat", "bus"), absent=("dog",), question="dog", score=0.9),
        item("01.png", question="bus"),
        item("02.png", present=("bus",), suggested=("dog",)),
    ]
    worklist = review_worklist("pets", Classes(("cat", "dog", "bus")), items, tmp_path)
    page = open_page(host(TaskQueue(worklist, pytest.fail)))
    hint = "The dataset says yes. The model's score is 3%. Other labels: bus."
    assert page.inner_text("#hint") == hint
    press(page, "y", "u", "n")
    assert page.inner_text("#hint").endswith("90%. Other labels: bus.")
    press(page, "y", "d", "Space")
    assert page.inner_text("#question") == "Every question is answered."
    found = read_queue_answers(tmp_path)
    assert {name: (a.present, a.absent, a.unknown) for name, a in found.items()} == {
        "00.png": ({"dog"}, {"cat"}, set()),
        "01.png": (set(), set(), {"bus"}),
        "02.png": ({"dog", "bus"}, {"cat"}, set()),
    }
