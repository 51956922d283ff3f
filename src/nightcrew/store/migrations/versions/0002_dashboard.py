"""Sessions, API tokens, counters, and the indexes behind the dashboard."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _index_jobs()
    op.create_table(
        "tallies",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("label", sa.Text(), primary_key=True),
        sa.Column("detail", sa.Text(), primary_key=True),
        sa.Column("times", sa.BigInteger(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
    )
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("user_id", sa.BigInteger(), nullable=False),
        sa.Column("login", sa.Text(), nullable=False),
        sa.Column("sealed_token", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "api_tokens",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("digest", sa.Text(), nullable=False, unique=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("user_id", sa.BigInteger(), nullable=False),
        sa.Column("login", sa.Text(), nullable=False),
        sa.Column("repositories", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("used_at", sa.Double()),
    )


def _index_jobs() -> None:
    op.create_index("jobs_by_state", "jobs", ["repository_id", "state"])
    op.create_index(
        "jobs_to_list",
        "jobs",
        ["created_at", "id", "repository_id", "state", "subject_number", "pull_number", "title"],
    )
    grouped = ["repository_id", "state", "reason", "ci_retries"]
    finished = sa.text("finished_at IS NOT NULL")
    op.create_index(
        "jobs_by_ending",
        "jobs",
        [*grouped, "finished_at", "pull_number", "spent_micros", "sandbox_seconds"],
        sqlite_where=finished,
        postgresql_where=finished,
    )
