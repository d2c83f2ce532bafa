"""Keep an experiment within `max_tokens`, across parallel runs and across restarts."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from webmcp_stats.capturing.json_file import write_json


class BudgetExhausted(Exception):
    """The next model call could exceed `max_tokens`."""


@dataclass
class Reservation:
    """The tokens of one request. This is an upper bound until the caller replaces it with the actual usage."""

    tokens: int


class Budget:
    """Each reservation is written to the ledger before its request is sent, so it counts even if we are killed."""

    def __init__(self, max_tokens: int, spent: int, ledger: Path) -> None:
        self.max_tokens, self.spent = max_tokens, spent
        self.exhausted: BudgetExhausted | None = None
        self._ledger = ledger
        self._open_calls = 0
        self._call_ended = asyncio.Event()

    @asynccontextmanager
    async def reserve(self, most: int) -> AsyncIterator[Reservation]:
        while self.spent + most > self.max_tokens:
            if not self._open_calls:
                self.exhausted = BudgetExhausted(
                    f"The next model call could use up to {most:,} tokens, and only "
                    f"{max(self.max_tokens - self.spent, 0):,} of max_tokens are left."
                )
                raise self.exhausted
            self._call_ended.clear()
            await self._call_ended.wait()  # a call in progress will release the tokens that it does not use
        reservation = Reservation(most)
        self._add(most)
        self._open_calls += 1
        try:
            yield reservation
        finally:
            self._open_calls -= 1
            self._call_ended.set()
            self._add(reservation.tokens - most)

    def _add(self, tokens: int) -> None:
        self.spent += tokens
        write_json(self._ledger, self.spent)
