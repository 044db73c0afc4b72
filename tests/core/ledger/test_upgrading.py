"""A ledger in format 1, which has no stages, in the hands of users who may do more or less."""

import tempfile
import uuid
from pathlib import Path

import polars as pl
import pytest
from core.ledger import specimen
from core.ledger.shorthand import column, read_only, run_sql

import reticent as dp
from reticent.core.ledger.database import MIGRATIONS

NEWEST = len(MIGRATIONS)
WRITING = "SELECT, INSERT, UPDATE"


def version(location):
    return column(location, "SELECT version FROM reticent_format")[0]


def stages(location):
    return column(location, "SELECT count(*) FROM reticent_stages")[0]


def assert_every_answer_is_free(location, recorded):
    queries = specimen.queries(location)
    for name, answer in recorded["answers"].items():
        assert queries[name].release().entry == answer["entry"]
    assert specimen.bounds(location) == recorded["bounds"]
    assert dp.Ledger(location, "specimen").verify() == recorded["head"]


def release_in_stages(location, number=0):
    """It chooses bounds and then measures, and a repeat gives the same."""
    context = specimen.opened(location, create=False)
    query = context.query(epsilon=1).select((pl.col.x + number).dp.sum("auto"))
    assert query.release().collect().equals(query.release().collect())
    context.ledger.verify()


def test_opening_migrates_it_and_every_answer_stays_free(durable):
    recorded = specimen.load(durable, 1)
    assert version(durable) == 1
    assert_every_answer_is_free(durable, recorded)
    assert (version(durable), stages(durable)) == (NEWEST, 0)
    release_in_stages(durable)
    assert stages(durable) == 2


def test_processes_may_migrate_it_at_once(durable, in_processes):
    head = specimen.load(durable, 1)["head"]
    assert in_processes(*[("verify", durable, "specimen")] * 4) == [[0, [head]]] * 4
    assert version(durable) == NEWEST


def test_a_read_only_file_serves_its_answers():
    with tempfile.TemporaryDirectory() as folder:
        # Whatever is imported on first use must be read before the user changes.
        warm, path = Path(folder, "warm.db"), Path(folder, "ledger.db")
        assert_every_answer_is_free(warm, specimen.load(warm, 1))
        recorded = specimen.load(path, 1)
        with read_only(path):
            assert_every_answer_is_free(path, recorded)
            with pytest.raises(dp.LedgerError, match="read-only"):
                release_in_stages(path)
        assert version(path) == 1


class Team:
    """A format 1 ledger whose owner is no superuser."""

    def __init__(self, server):
        self.location = server.new_location()
        self.schema = self.location.rpartition("%3D")[2]
        self.owner = self.login("CREATE")[1]
        self.recorded = specimen.load(self.owner, 1)

    def login(self, on_schema="USAGE", name="", path=""):
        role = f"user_{uuid.uuid4().hex}{name}"
        run_sql(
            self.location,
            f"CREATE ROLE \"{role}\" LOGIN PASSWORD 'word';"
            f'GRANT USAGE, {on_schema} ON SCHEMA {self.schema} TO "{role}"',
        )
        address = self.location.partition("@")[2].replace(self.schema, path + self.schema)
        escaped = "".join(f"%{byte:02X}" for byte in role.encode())
        return f'"{role}"', f"postgresql://{escaped}:word@{address}"

    def member(self, on_tables, on_schema="USAGE", **options):
        role, url = self.login(on_schema, **options)
        run_sql(self.owner, f"GRANT {on_tables} ON ALL TABLES IN SCHEMA {self.schema} TO {role}")
        return url


@pytest.fixture
def team(postgres):
    return Team(postgres)


@pytest.mark.slow
def test_a_user_who_may_only_select_is_served_before_and_after(team):
    reader = team.member("SELECT")
    for expected in (1, NEWEST):
        assert_every_answer_is_free(reader, team.recorded)
        with pytest.raises(dp.LedgerError, match="read-only"):
            release_in_stages(reader)
        assert version(team.owner) == expected
        dp.Ledger(team.owner, "specimen")
    assert column(reader, "SELECT has_table_privilege('reticent_stages', 'INSERT')") == [False]


@pytest.mark.slow
def test_a_user_who_may_not_create_tables_releases_in_format_1(team):
    writer = team.member(WRITING)
    release_in_stages(writer)
    assert version(writer) == 1

    context = specimen.opened(writer)
    dp.Ledger(team.owner, "specimen")
    context.query(epsilon=1).select((pl.col.x + 1).dp.sum("auto")).release()
    assert stages(writer) == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["", " Who? 100%"])
def test_teammates_still_release_after_one_of_them_migrates(team, name):
    first, second = team.member(WRITING, "CREATE"), team.member(WRITING, name=name)
    dp.Ledger(first, "specimen")
    assert version(first) == NEWEST
    newcomer = team.member(WRITING)
    for number, location in enumerate([first, second, team.owner, newcomer]):
        release_in_stages(location, number)
    assert stages(team.owner) == 8


@pytest.mark.slow
@pytest.mark.parametrize(("on_schema", "expected"), [("USAGE", 1), ("CREATE", NEWEST)])
def test_the_new_table_is_not_made_in_a_schema_of_the_user(team, on_schema, expected):
    """By default a search path starts with the user's own schema, if there is one."""
    writer = team.member(WRITING, on_schema, path="$user,")
    (role,) = column(writer, "SELECT current_user")
    run_sql(team.location, f"CREATE SCHEMA AUTHORIZATION {role}")
    release_in_stages(writer)
    assert version(writer) == expected
    release_in_stages(team.owner, 1)
