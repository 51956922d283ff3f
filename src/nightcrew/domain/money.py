"""Money is a whole number of millionths of a dollar, so that sums are exact."""

from decimal import Decimal

MICROS_PER_USD = 1_000_000


def to_micros(usd: float) -> int:
    return int(Decimal(str(usd)) * MICROS_PER_USD)


def to_usd(micros: int) -> float:
    return micros / MICROS_PER_USD


def dollars(micros: int) -> str:
    """Show an amount to a person, with more digits only where cents would hide it."""
    digits = 4 if 0 < micros < MICROS_PER_USD // 100 else 2
    return f"${to_usd(micros):,.{digits}f}"
