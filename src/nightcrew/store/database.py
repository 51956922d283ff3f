"""Transactions on SQLite or PostgreSQL, run in threads so that the event loop never waits."""

import asyncio
import functools
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection, Engine, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import InterfaceError, OperationalError

from nightcrew.domain.errors import Temporary

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S", bound="Section")

THREADS = 4


class Database:
    def __init__(self, url: str) -> None:
        self.engine = _sqlite(url) if url.startswith("sqlite") else _postgresql(url)
        self._is_sqlite = self.engine.dialect.name == "sqlite"
        self._readers = ThreadPoolExecutor(THREADS, "sql-read")
        # SQLite has one writer at a time, and waiting in a queue beats its sleep-and-retry.
        self._writers = ThreadPoolExecutor(1 if self._is_sqlite else THREADS, "sql-write")

    async def run(self, work: Callable[[Connection], T], *, write: bool) -> T:
        def in_thread() -> T:
            with self._transaction(write=write) as connection:
                return work(connection)

        threads = self._writers if write else self._readers
        return await asyncio.get_running_loop().run_in_executor(threads, in_thread)

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Connection]:
        try:
            with self.engine.begin() as connection:
                if write and self._is_sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        except (OperationalError, InterfaceError) as error:
            cause = " ".join(str(error.orig).split())
            raise Temporary(f"The database did not answer: {cause}") from error

    def close(self) -> None:
        self._writers.shutdown()
        self._readers.shutdown()
        self.engine.dispose()


class Section:
    """A group of queries. `@reads` and `@writes` turn each method into one transaction."""

    def __init__(self, database: Database) -> None:
        self.database = database


Query = Callable[Concatenate[S, Connection, P], T]
Transaction = Callable[Concatenate[S, P], Coroutine[Any, Any, T]]


def reads(query: Query[S, P, T]) -> Transaction[S, P, T]:
    return _in_transaction(query, write=False)


def writes(query: Query[S, P, T]) -> Transaction[S, P, T]:
    return _in_transaction(query, write=True)


def _in_transaction(query: Query[S, P, T], *, write: bool) -> Transaction[S, P, T]:
    @functools.wraps(query)
    async def method(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.database.run(lambda db: query(self, db, *args, **kwargs), write=write)

    return method


def take_turns(db: Connection, name: str) -> None:
    """Wait until no other transaction holds this name. On SQLite, writers already take turns."""
    if db.dialect.name == "postgresql":
        db.execute(select(func.pg_advisory_xact_lock(func.hashtext(name))))


def insert_into(db: Connection, table: Table) -> sqlite.Insert:
    """An insert that has the `on_conflict` methods, which both databases spell alike."""
    if db.dialect.name == "sqlite":
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)  # type: ignore[return-value]


def upsert(db: Connection, table: Table, **values: Any) -> None:
    statement = insert_into(db, table).values(values)
    changes = {name: statement.excluded[name] for name in values}
    db.execute(statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes))


def _sqlite(url: str) -> Engine:
    # The file may hold the App's key. SQLite gives its journal the same mode.
    path = Path(make_url(url).database or "")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    engine = create_engine(
        url, connect_args={"timeout": 30, "isolation_level": None}, hide_parameters=True
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA foreign_keys=ON")

    return engine


def _postgresql(url: str) -> Engine:
    return create_engine(
        make_url(url).set(drivername="postgresql+psycopg"),
        pool_size=2 * THREADS,
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args={
            "connect_timeout": 5,
            # A process that is paused inside a transaction must not keep its locks.
            "options": "-c idle_in_transaction_session_timeout=10s",
        },
    )
