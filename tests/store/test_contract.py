"""What every back end of `RunStore` must do."""

import socket
import tempfile
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import evolve
from evolve.executors.choice import ExecutorChoice
from evolve.search.api import run_config
from evolve.search.config import make_config
from evolve.search.driver import Options
from evolve.store import open_store
from evolve.store.base import Change, Session
from evolve.store.memory import MemoryStore
from evolve.store.run import StoredRun
from tests.support import SMALL

SESSION = Session(1, socket.gethostname(), 1, 0.0, "{}", 0.0, "running", None)
BEGIN = Change({"sessions": {SESSION[:1]: SESSION[1:]}})


@pytest.fixture(params=["memory", "directory", "s3"])
def new_place(request):
    """It makes an empty place, and returns how a new driver or reader opens that place."""
    s3 = request.getfixturevalue("s3") if request.param == "s3" else None

    def make():
        if request.param == "memory":
            store = MemoryStore()
            return lambda: store
        return partial(open_store, s3.new_url() if s3 else tempfile.mkdtemp(dir="."))

    return make


def test_a_lease_alone_makes_no_run(new_place):
    opened = new_place()
    with opened().lease():
        pass
    assert not opened().exists() and not opened().list_files()
    with pytest.raises(evolve.InputError):
        opened().load("facts")


def test_one_driver_holds_it_at_a_time_and_readers_know_when_that_is_gone(new_place):
    opened = new_place()
    with (driver := opened()).lease():
        driver.append(BEGIN)
        assert opened().lost_driver(SESSION) is None
        with pytest.raises(evolve.InputError, match="Another driver"), opened().lease():
            pass
    assert opened().lost_driver(SESSION)[0] == "interrupted"
    with opened().lease():
        assert opened().load("sessions") == {"sessions": [SESSION]}


numbers = st.integers(0, 9)
changes = st.tuples(
    st.dictionaries(st.tuples(numbers, numbers), st.tuples(st.binary(max_size=9), st.text("aé\0"))),
    st.none() | st.builds(range, numbers, numbers),
)


@given(st.lists(changes, max_size=11))
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_its_tables_behave_as_a_dict_does(new_place, changes):
    opened, expected = new_place(), {}
    with (driver := opened()).lease():
        driver.append(BEGIN)
        for rows, kept in changes:
            driver.append(
                Change({"open_outcomes": rows}, {} if kept is None else {"open_outcomes": kept})
            )
            expected = {k: v for k, v in expected.items() if kept is None or k[0] in kept} | rows
            loaded = opened().load("open_outcomes")["open_outcomes"]
            assert loaded == [(*key, *rest) for key, rest in sorted(expected.items())]


def test_generations_come_in_pages_that_join_up(new_place):
    rows = {(number,): (number, 0.5, None, -1.0, b"o", "{}", bytes(9000)) for number in range(250)}
    with (store := new_place()()).lease():
        store.append(Change({**BEGIN.rows, "generations": rows}))
    pages = []
    while page := store.load_generations(3 + sum(map(len, pages))):
        pages.append(page)
    assert len(pages) > 1
    assert [row for page in pages for row in page] == [(*k, *v) for k, v in rows.items()][3:]


def test_generations_are_added_one_by_one_and_cut_back(new_place):
    opened, expected = new_place(), {}
    with (driver := opened()).lease():
        for turn, number in enumerate([*range(20), *range(12, 40)]):
            row = {(number,): (turn, 0.5, None, -1.0, b"o", "{}", b"g")}
            driver.append(
                Change({**BEGIN.rows, "generations": row}, {"generations": range(number)})
            )
            expected = {key: own for key, own in expected.items() if key[0] < number} | row
            found = []
            while turn % 4 == 0 and (page := opened().load_generations(len(found))):
                found += page
            assert found == [(*key, *own) for key, own in expected.items()] or turn % 4


def test_files_are_kept_and_a_folder_is_replaced_whole(new_place):
    store = new_place()()
    store.write_files({"model.json": b"1", "best/a": b"2", "best/deep/b": b"3"})
    store.write_files({"best/c": b"4"}, replacing="best")
    assert store.list_files() == ["best", "model.json"]
    assert list(map(store.read_file, ["model.json", "best/a", "best/c"])) == [b"1", None, b"4"]


def test_a_search_is_continued_from_it(new_place):
    def search(store, generations):
        config = make_config(SMALL, {"stop.generations": generations, "ga.overlap": 1}, Path())
        run_config(config, store, Options(ExecutorChoice("inline"), is_temporary=True))
        rows = [generation.rows.tolist() for generation in StoredRun(store).generations()]
        return rows, store.read_file("model.json")

    opened = new_place()
    search(opened(), 2)
    assert search(opened(), 5) == search(MemoryStore(), 5)
