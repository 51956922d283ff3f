"""The tables. Times are seconds since the epoch, and money is in millionths of a dollar."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Row,
    Table,
    Text,
    TypeDecorator,
    text,
)

metadata = MetaData()
AnyRow = Row[*tuple[Any, ...]]
RowId = BigInteger().with_variant(Integer, "sqlite")  # SQLite numbers rows only for INTEGER


class Prose(TypeDecorator[str]):
    """Text from outside, which may hold what PostgreSQL or UTF-8 cannot."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.encode(errors="replace").decode().replace("\0", "\ufffd")


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    condition = text(where)
    return Index(name, *columns, unique=unique, sqlite_where=condition, postgresql_where=condition)


def _counter(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, default=0)


def _job_id(**options: Any) -> Column[str]:
    return Column("job_id", Text, ForeignKey("jobs.id"), nullable=False, **options)


jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("repository_id", Text, nullable=False),
    Column("repository", Prose, nullable=False),
    Column("installation_id", BigInteger),
    Column("subject_kind", Text, nullable=False),
    Column("subject_number", BigInteger),
    Column("pull_number", BigInteger),
    Column("title", Prose, nullable=False),
    Column("requester", JSON, nullable=False),
    Column("state", Text, nullable=False),
    Column("stage", Text, nullable=False),
    Column("reason", Text),
    Column("detail", Prose, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("closed_at", Double),
    Column("orders", JSON, nullable=False),  # written by intake alone
    Column("progress", JSON, nullable=False),  # written by the holder of the lease alone
    Column("profile", Text),
    _counter("round"),
    _counter("round_request"),  # the newest request when the round began
    # Usage
    Column("budget_micros", BigInteger),
    _counter("spent_micros"),
    _counter("model_calls"),
    _counter("input_tokens"),
    _counter("cached_tokens"),
    _counter("output_tokens"),
    _counter("network_bytes"),
    Column("sandbox_seconds", Double, nullable=False, default=0),
    _counter("ci_retries"),
    # The lease
    Column("due_at", Double),  # null exactly when the job rests
    Column("lease_owner", Text),
    Column("lease_until", Double, nullable=False, default=0),
    _counter("epoch"),
    _counter("crashes"),  # leases that ran out since the job last got anywhere
    _counter("faults"),  # temporary faults since then
    # The reporter's own lease and memory
    _counter("version"),
    Column("report_at", Double),  # null when GitHub shows this version
    Column("report_until", Double, nullable=False, default=0),
    Column("report", JSON, nullable=False, default={}),
    _partial(
        "one_job_a_subject",
        "repository_id",
        "subject_number",
        where="closed_at IS NULL",
        unique=True,
    ),
    _partial(
        "one_job_a_pull", "repository_id", "pull_number", where="closed_at IS NULL", unique=True
    ),
    _partial("jobs_due", "due_at", where="due_at IS NOT NULL"),
    _partial("jobs_to_report", "report_at", where="report_at IS NOT NULL"),
    Index("jobs_by_age", "created_at"),
    Index("jobs_by_repository", "repository_id", "created_at"),
    # Each of these holds all that a dashboard query reads, so that it never visits the wide rows.
    Index("jobs_by_state", "repository_id", "state"),
    Index(
        "jobs_to_list",
        *("created_at", "id", "repository_id", "state", "subject_number", "pull_number", "title"),
    ),
    _partial(
        "jobs_by_ending",
        *("repository_id", "state", "reason", "ci_retries"),
        *("finished_at", "pull_number", "spent_micros", "sandbox_seconds"),
        where="finished_at IS NOT NULL",
    ),
)

inbox = Table(
    "inbox",
    metadata,
    Column("id", RowId, primary_key=True),
    _job_id(index=True),
    Column("source", Prose, nullable=False, unique=True),
    Column("author", Prose),  # null for the pipeline's own letters
    Column("text", Prose, nullable=False),
    Column("images", JSON, nullable=False),
    Column("told", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("read_at", Double),
)

messages = Table(
    "messages",
    metadata,
    Column("id", RowId, primary_key=True),
    _job_id(),
    Column("body", Prose, nullable=False),
    _counter("era"),  # rises with each compaction; the model sees the newest era
    Index("messages_by_job", "job_id", "id"),
    sqlite_autoincrement=True,  # checkpoints refer to ids, so none may be used again
)

events = Table(
    "events",
    metadata,
    Column("id", RowId, primary_key=True),
    _job_id(),
    Column("at", Double, nullable=False),
    Column("kind", Text, nullable=False),
    Column("text", Prose, nullable=False),
    Column("data", JSON, nullable=False),
    Index("events_by_job", "job_id", "id"),
    sqlite_autoincrement=True,
)

# Append-only. A reservation adds the worst case; its settlement adds the difference to the truth.
ledger = Table(
    "ledger",
    metadata,
    Column("id", RowId, primary_key=True),
    _job_id(index=True),
    Column("at", Double, nullable=False),
    Column("model", Text, nullable=False),
    Column("micros", BigInteger, nullable=False),
    Column("settles", BigInteger, unique=True),
)

# The ledger summed by UTC day, for the daily budgets and the charts.
spend = Table(
    "spend",
    metadata,
    Column("day", Text, primary_key=True),
    Column("repository_id", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    _counter("spent_micros"),
    _counter("model_calls"),
    _counter("input_tokens"),
    _counter("cached_tokens"),
    _counter("output_tokens"),
)

checkpoints = Table(
    "checkpoints",
    metadata,
    _job_id(primary_key=True),
    Column("start", Text, nullable=False),
    Column("tree", Text, nullable=False),
    Column("pack", LargeBinary, nullable=False),
    Column("position", BigInteger, nullable=False),
)

patches = Table(
    "patches",
    metadata,
    _job_id(primary_key=True),
    Column("since", Text, nullable=False),  # the commit that it applies to
    Column("patch", LargeBinary, nullable=False),
)

cache = Table(
    "cache",
    metadata,
    Column("key", Prose, primary_key=True),
    Column("value", Prose, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

stored_settings = Table(
    "stored_settings",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Prose, nullable=False),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("seen_at", Double, nullable=False),
    Column("status", JSON, nullable=False),
)

# Counters for Prometheus. They live here so that every process reports the same totals.
tallies = Table(
    "tallies",
    metadata,
    Column("name", Text, primary_key=True),
    Column("label", Text, primary_key=True),
    Column("detail", Text, primary_key=True),
    _counter("times"),
    Column("seconds", Double, nullable=False),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("user_id", BigInteger, nullable=False),
    Column("login", Text, nullable=False),
    Column("sealed_token", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)

api_tokens = Table(
    "api_tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("name", Prose, nullable=False),
    Column("user_id", BigInteger, nullable=False),
    Column("login", Text, nullable=False),
    Column("repositories", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("used_at", Double),
)
