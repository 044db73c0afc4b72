import pytest
from io_forms import STAFF


@pytest.fixture
def staff_url(postgres):
    """A schema of its own, which holds the table staff."""
    import psycopg

    url = postgres.new_location()
    with psycopg.connect(url) as connection:
        connection.execute(
            "CREATE TABLE staff (id bigint, zip text, sex smallint, pay numeric(8, 3), hired date)"
        )
        insert = "INSERT INTO staff VALUES (%s, %s, %s, %s, %s)"
        connection.cursor().executemany(insert, STAFF.rows())
    return url
