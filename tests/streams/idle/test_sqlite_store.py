"""The files that hold idle sessions."""

import os
import random
import re
import stat

import pytest

from guardstream.agents.engine.idle_store import DictStore, IdleRow, Search, StoreFailed
from guardstream.streams.idle import sqlite_store
from guardstream.streams.idle.sqlite_store import SqliteStore

NAMES = "a", "ab", "b\0c", "名", "😀", "%", "[a]"
PATTERNS = "*", "?", "a*", "*c", "b\0*", "[a]", "[!a]*", "[]a]b", "[^a]", "[*", "[!z-a]"
TENANTS = "shop", "shop2", "店"


@pytest.fixture
def store(tmp_path):
    store = SqliteStore(tmp_path)
    yield store
    store.close()


def row(text, now=1, labels=()):
    return IdleRow(now, len(text), 0, list(labels), text)


def on_disk(store):
    number = store._file.fileno()
    return os.pread(number, os.fstat(number).st_size, 0)


def test_it_answers_as_the_store_in_memory_does(store):
    dice, model = random.Random(1), DictStore()
    for _ in range(400):
        key = f"{dice.choice(TENANTS)}/{dice.choice(NAMES)}".encode()
        assert store.get(key) == model.get(key) and store.take(key) == model.take(key)
        if dice.random() < 0.7:
            labels = [
                (dice.choice(["run", "agent"]), name, dice.randrange(3), dice.random() < 0.7)
                for name in dice.sample(NAMES, 3)
            ]
            new = [(key, row(dice.randbytes(dice.randrange(3000)), dice.randrange(9), labels))]
            store.put(new)
            model.put(new)
        tenant, after = dice.choice([*TENANTS, "*"]), (dice.choice(("", *NAMES)), key)
        which = dice.choice([{}, {"name": dice.choice(NAMES)}, *[{"pattern": dice.choice(PATTERNS)}] * 2])
        search = Search(tenant, "run", **which, only_open=dice.random() < 0.3)

        def answers(one, key=key, search=search, after=after):
            labels = list(one.places(search, after)), list(one.names(search)), one.total(search)
            return labels, list(one.by_age()), one.next_keys(key, 3)

        assert answers(store) == answers(model)


def test_a_search_passes_over_other_tenants_and_takes_one_query_for_names_that_do_not_fit(store):
    store.put((b"shop/%d" % n, row(b"", labels=[("source", f"wiki/{n}.html", 0, True)])) for n in range(200))
    assert not store.index_some()
    queries, steps = [], []
    store._db.set_trace_callback(queries.append)
    assert list(store.names(Search("shop", "source", pattern="wiki/*.pdf"))) == [] and len(queries) == 1
    store._db.set_progress_handler(lambda: steps.append(1), 1)
    assert list(store.places(Search("shop2", "source", pattern="*"), ("", b""))) == [] and len(steps) < 100


def test_its_files_are_private_and_have_no_name(tmp_path, monkeypatch):
    modes, real = [], sqlite_store._new_index
    monkeypatch.setattr(
        sqlite_store, "_new_index", lambda path: modes.append(os.stat(path).st_mode) or real(path)
    )
    store = SqliteStore(tmp_path)
    store.put([(b"shop/s", row(b"private"))])
    modes.append(os.fstat(store._file.fileno()).st_mode)
    assert [stat.S_IMODE(mode) for mode in modes] == [0o600] * 2 and list(tmp_path.iterdir()) == []
    assert os.fstat(store._file.fileno()).st_dev == tmp_path.stat().st_dev
    store.close()


def test_no_text_stays_behind_and_its_room_is_used_again(store):
    dice, kept = random.Random(1), set()
    for start in range(0, 2000, 200):
        numbers = range(start, start + 200)
        store.put((b"shop/%d" % n, row(b"<%d>" % n * dice.randint(50, 200))) for n in numbers)
        kept.update(numbers)
        for number in dice.sample(sorted(kept), 190):
            store.take(b"shop/%d" % number)
            kept.remove(number)
    assert set(map(int, re.findall(rb"<(\d+)>", on_disk(store)))) == kept
    assert len(on_disk(store)) < 500_000, "a quarter of what was written"


def test_damage_is_an_error_and_not_a_missing_session(store, tmp_path):
    store.put([(b"shop/s", row(b"text"))])
    os.ftruncate(store._file.fileno(), 0)
    with pytest.raises(StoreFailed, match=f"in {tmp_path} cannot be used: they are damaged"):
        store.take(b"shop/s")


@pytest.mark.parametrize("has_temporary_folder", [True, False])
def test_a_folder_that_cannot_be_written_is_passed_over(tmp_path, monkeypatch, has_temporary_folder):
    monkeypatch.setenv("TMPDIR", str(tmp_path if has_temporary_folder else tmp_path / "absent"))
    monkeypatch.setattr(sqlite_store, "_TEMPORARY_FOLDERS", ())
    store = SqliteStore(tmp_path / "missing")
    store.put([(b"shop/s", row(b"text"))])
    assert store.take(b"shop/s") == row(b"text")
    assert store._folder == (str(tmp_path) if has_temporary_folder else "memory")
    store.close()


@pytest.mark.parametrize("steps", range(5))
def test_a_search_is_whole_however_far_the_indexing_has_come(store, monkeypatch, steps):
    def labelled(*names):
        return [(f"shop/{name}".encode(), row(b"", labels=[("agent", "mailer", 1, True)])) for name in names]

    monkeypatch.setattr(sqlite_store, "_INDEXED_AT_ONCE", 2)
    store.put(labelled(*"bcdefg"))
    assert [store.index_some() for _ in range(steps)] == [True, True, True, False][:steps]
    store.put(labelled("a", "h"))
    assert store.take(b"shop/c") and store.take(b"shop/f")
    found = store.places(Search("shop", "agent", "mailer"), ("", b""))
    assert b"".join(key[-1:] for _, key in found) == b"abdegh"
