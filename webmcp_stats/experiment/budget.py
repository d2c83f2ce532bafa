"""Keep an experiment within `max_tokens`, across parallel runs and across restarts."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from webmcp_stats.capturing.json_file import write_json


class BudgetExhausted(Exception):
    """The next model call could pass `max_tokens`."""


@dataclass
class Reservation:
    """The tokens of one model call: the most that it can use, until the caller sets what it did use."""

    tokens: int


class Budget:
    """A call's most tokens are written to the ledger before it is made, so a kill cannot hide what it spent."""

    def __init__(self, max_tokens: int, spent: int, ledger: Path) -> None:
        self.max_tokens, self.spent = max_tokens, spent
        self.is_exhausted = False
        self._ledger = ledger
        self._open_calls = 0
        self._call_ended = asyncio.Event()

    @asynccontextmanager
    async def reserve(self, most: int) -> AsyncIterator[Reservation]:
        while self.spent + most > self.max_tokens:
            if not self._open_calls:
                self.is_exhausted = True
                raise BudgetExhausted(f"The next model call could have passed max_tokens ({self.max_tokens:,}).")
            self._call_ended.clear()
            await self._call_ended.wait()  # an open call will give back what it does not use
        reservation = Reservation(most)
        self._add(most)
        self._open_calls += 1
        try:
            yield reservation
        except Exception:
            reservation.tokens = 0  # a failed request is not billed; a cancelled one may be, so it keeps its share
            raise
        finally:
            self._open_calls -= 1
            self._call_ended.set()
            self._add(reservation.tokens - most)

    def _add(self, tokens: int) -> None:
        self.spent += tokens
        write_json(self._ledger, self.spent)
