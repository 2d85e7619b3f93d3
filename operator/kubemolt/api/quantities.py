"""Kubernetes quantities, such as 500m and 1Gi."""

import re
from decimal import Decimal

from kubemolt.api.objects import Json, dig

_QUANTITY = re.compile(r"([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:[eE][+-]?\d{1,2})?)([numkMGTPE]|[KMGTPE]i)?")
_BINARY = {f"{prefix}i": Decimal(1024) ** (power + 1) for power, prefix in enumerate("KMGTPE")}
_DECIMAL = {prefix.strip(): Decimal(1000) ** (power - 3) for power, prefix in enumerate("num kMGTPE")}


def parse(value: object) -> Decimal | None:
    match = _QUANTITY.fullmatch(str(value))
    return Decimal(match[1]) * (_BINARY | _DECIMAL)[match[2] or ""] if match else None


def storage(claim: Json) -> str:
    """The size that a PersistentVolumeClaim requests."""
    return str(dig(claim, "spec", "resources", "requests", "storage", default="0"))


def requesting(size: str) -> Json:
    """The patch that gives a claim this size."""
    return {"spec": {"resources": {"requests": {"storage": size}}}}


def as_cpu(cores: Decimal) -> str:
    return str(int(cores)) if cores == int(cores) else f"{cores * 1000:.0f}m"


def as_memory(size: Decimal) -> str:
    """Exact where a unit divides it, and in whole MiB otherwise."""
    for suffix in ("Ti", "Gi", "Mi"):
        if size and int(size) % int(_BINARY[suffix]) == 0:
            return f"{int(size) // int(_BINARY[suffix])}{suffix}"
    return f"{size / _BINARY['Mi']:.0f}Mi" if size >= _BINARY["Mi"] else str(int(size))
