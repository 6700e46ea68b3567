import pytest

from ...servers.database import Database


@pytest.fixture
def database(web):
    return lambda *arguments, **options: web(*arguments, kind=Database, **options)


@pytest.fixture
def db(database):
    return database()


@pytest.fixture
def twenty(db, database):
    """The database, and 19 servers with one tool each."""
    return [db, *(database(f"s{number}", [f"tool_{number}"]) for number in range(19))]
