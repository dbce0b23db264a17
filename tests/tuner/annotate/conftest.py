import json
import signal
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from subprocess import Popen, TimeoutExpired

import pytest

from tests.support import start_tuner, write_picture
from tests.tuner.annotate.pages import Browsers, ThreadServer, item_of, wait_until_ready
from tuner._annotate.assignments import Seat
from tuner._annotate.messages import Reply
from tuner._annotate.opening import build_project, locked_project
from tuner._annotate.task_queue import TaskQueue
from tuner._annotate.worklist import project_worklist
from tuner._cli.main import main
from tuner._datasets.projects.dataset import refresh_dataset
from tuner._datasets.projects.journal import read_history
from tuner._datasets.storage import read_own
from tuner._progress import track_images
from tuner._workspace.workspace import Workspace

CLASSES = "animal: [cat, dog, fox]\nvehicle: [bus, car]\nplant: [oak, fern]\n"


@pytest.fixture
def photos(tmp_path):
    for index in range(12):
        write_picture(tmp_path / f"photos/{index:02}.png", index)
    return tmp_path / "photos"


@pytest.fixture
def classes(tmp_path):
    (tmp_path / "classes.yaml").write_text(CLASSES)
    return tmp_path / "classes.yaml"


@pytest.fixture
def open_queue(workspace, photos, classes):
    """A function that opens a task queue on the project `photos`, without a server."""

    def start(mode, name="photos", on_unreadable=pytest.fail, keep=False, **more):
        project = build_project(Workspace.locate(workspace), name, mode, photos, classes, None)
        with locked_project(project, mode, keep):
            return TaskQueue(project_worklist(project, mode), on_unreadable, **more)

    return start


@pytest.fixture
def answer():
    """A function that labels the person's current image, or a named one, and returns its name."""
    ids = count()

    def give(tasks, *labels, person="first", tab="", image=None, seconds=1, **more):
        seat = Seat(person, tab)
        image = image or tasks.turn(seat).task.name
        tasks.answer(seat, item_of(tasks, image), Reply(f"a{next(ids)}", seconds, labels, **more))
        return image

    return give


@pytest.fixture
def answers(workspace):
    """A function that reads the answers which hold from a project's journal."""

    def read(name="photos"):
        return read_history(workspace / "annotations" / name / "journal.jsonl").final_answers()

    return read


@pytest.fixture
def stored(workspace):
    def refresh():
        refresh_dataset(Workspace.locate(workspace), "photos", track_images, None)
        return read_own(workspace / "datasets", "photos").dataset

    return refresh


@pytest.fixture
def tuner(workspace, capsys):
    def run(*words, status=0):
        found = main([*map(str, words), "--workspace", str(workspace), "--json"])
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else json.loads(out)

    return run


@dataclass
class Server:
    process: Popen
    started: dict

    @property
    def url(self):
        return self.started["url"]

    @property
    def port(self):
        return int(self.url.split(":")[2].partition("/")[0])

    def stop(self, ending=signal.SIGINT):
        self.process.send_signal(ending)
        out, err = self.process.communicate(timeout=60)
        return self.process.returncode, out, err


@pytest.fixture
def serve(workspace, photos, classes):
    processes = []

    def start(mode, *flags, images=photos, port=0):
        words = "annotate", images, "--classes", classes, "--mode", mode, "--port", port, *flags
        processes.append(process := start_tuner(*words, "--workspace", workspace, "--json"))
        line = process.stdout.readline()
        assert line, process.stderr.read()
        return Server(process, json.loads(line))

    yield start
    for process in processes:
        process.kill()
        with suppress(ValueError, TimeoutExpired):
            process.communicate(timeout=60)


@pytest.fixture
def host():
    """A function that serves a task queue from a thread, which is quicker than a command."""
    servers = []

    def start(tasks, port=0, suggestions=None):
        servers.append(ThreadServer(tasks, port, suggestions))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def browsers():
    with Browsers() as launched:
        yield launched


@pytest.fixture
def browser(request, browsers):
    """Chromium, unless the test is parametrised with another."""
    return browsers.get(getattr(request, "param", "chromium"))


@pytest.fixture
def open_page(browser):
    pages, errors = [], []

    def start(server, person="first", with_clock=False, script=None, **options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", lambda error: errors.append(error))
        if with_clock:
            page.clock.install(time=0)
            page.clock.pause_at(3600)
        if script:
            page.add_init_script(script)
        page.goto(server.url)
        page.fill("#name", person)
        page.keyboard.press("Enter")
        wait_until_ready(page)
        return page

    yield start
    for page in pages:
        page.close()
    assert not errors
