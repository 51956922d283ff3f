"""Brings a database to the schema of this release."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from nightcrew.settings import SettingError
from nightcrew.store.database import take_turns

MIGRATIONS = Path(__file__).parent / "migrations"
VERSION_TABLE = "nightcrew_version"


def upgrade(db: Connection) -> None:
    take_turns(db, "schema")
    # A migration's file name starts with its revision, so an up-to-date database needs no Alembic.
    known = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/*.py"))
    tables = inspect(db).get_table_names()
    if VERSION_TABLE in tables:
        revision = db.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
        if revision == known[-1]:
            return
        if revision not in known:
            raise SettingError("DATABASE_URL: a newer release of Nightcrew wrote this database.")
    elif tables:
        raise SettingError(
            "DATABASE_URL: this database holds another program's tables. "
            "Give Nightcrew its own with NIGHTCREW_DATABASE_URL."
        )

    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
