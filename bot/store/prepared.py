"""Statements that run for every webhook or job. SQLAlchemy takes ten times as long as SQLite."""

import sqlite3
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql.compiler import SQLCompiler

Rows = Sequence[Sequence[Any]]

_SQLITE = sqlite.dialect(paramstyle="named")


class Prepared:
    """Every value is a `bindparam` or a constant. On SQLite it goes straight to the driver."""

    def __init__(self, statement: sa.Select[*tuple[Any, ...]] | sa.UpdateBase) -> None:
        self._statement = statement

    def run(self, connection: sa.Connection, /, **values: object) -> Rows:
        if connection.dialect.name != "sqlite":
            result = connection.execute(self._statement, values)
            return result.all() if result.returns_rows else []
        sql, filled = self._fill(values)
        try:
            return _driver(connection).execute(sql, filled).fetchall()
        except sqlite3.Error as error:
            raise _wrapped(sql, error) from None

    def run_many(self, connection: sa.Connection, rows: Sequence[Mapping[str, object]]) -> None:
        if connection.dialect.name != "sqlite":
            connection.execute(self._statement, rows)
            return
        try:
            _driver(connection).executemany(self._compiled.string, rows)
        except sqlite3.Error as error:
            raise _wrapped(self._compiled.string, error) from None

    def column(self, connection: sa.Connection, /, **values: object) -> list[Any]:
        return [row[0] for row in self.run(connection, **values)]

    def scalar(self, connection: sa.Connection, /, **values: object) -> Any:
        rows = self.run(connection, **values)
        return rows[0][0] if rows else None

    def _fill(self, values: dict[str, object]) -> tuple[str, Mapping[str, object]]:
        if not self._compiled.post_compile_params:
            return self._compiled.string, self._constants | values
        expanded = self._compiled.construct_expanded_state(values)
        return expanded.statement, expanded.parameters

    @cached_property
    def _compiled(self) -> SQLCompiler:
        return self._statement.compile(dialect=_SQLITE)

    @cached_property
    def _constants(self) -> dict[str, object]:
        binds = self._compiled.bind_names.items()
        return {name: bind.value for bind, name in binds if not bind.required}


def _driver(connection: sa.Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.dbapi_connection)


def _wrapped(sql: str, error: sqlite3.Error) -> Exception:
    return sa.exc.DBAPIError.instance(sql, None, error, sqlite3.Error)
