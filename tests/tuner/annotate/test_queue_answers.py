from tuner._datasets.projects.journal import FILE, REVIEW, Entry, append
from tuner._datasets.projects.queue_answers import read_queue_answers


def test_the_last_word_on_each_class_holds(tmp_path):
    def write(id, person="first", image="a.png", kind="answer", **more):
        append(tmp_path / FILE, Entry(id, kind, person, REVIEW, image, at=id, **more))

    def read(image="a.png"):
        found = read_queue_answers(tmp_path)[image]
        return [sorted(names) for names in (found.present, found.absent, found.unknown)]

    assert read_queue_answers(tmp_path) == {}
    write("1", labels=("cat",), absent=("bus", "dog", "fox"))
    write("2", question="dog", labels=("dog",))
    write("3", question="fox")
    assert read() == [["cat", "dog"], ["bus"], ["fox"]]
    write("4", "second", question="dog", absent=("dog",))
    assert read() == [["cat"], ["bus"], ["dog", "fox"]]
    write("5", "second", question="dog", absent=("dog",), replaces=("2", "4"))
    write("6", kind="undo", undoes="3")
    assert read() == [["cat"], ["bus", "dog", "fox"], []]

    write("7", image="b.png", question="cat", labels=("cat",), sha256="old")
    write("8", image="b.png", question="dog", labels=("dog",), sha256="new")
    assert read("b.png") == [["dog"], [], []]
