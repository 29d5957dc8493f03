"""Stock alerts, on the push channel: each alert also drops the old quote from the phone's cache."""

import random
import threading
from decimal import Decimal

import attrs

from gateway.client import Alert, Record, Submission
from hdml_samples.web import Reply, Request, Routes, Site, deck, done

DEFAULT_SYMBOL = "ACME"
ALERT_TTL = 15 * 60  # An older price is not worth an interruption.

_SHARP_MOVE = Decimal("0.02")


@attrs.frozen
class Stock:
    symbol: str
    opening: Decimal
    price: Decimal

    @property
    def headline(self) -> str:
        return f"{self.symbol} {self.price}"

    @property
    def path(self) -> str:
        """A quote has one URL only, or an invalidation would miss the copies under the others."""
        return "/quote.hdml" if self.symbol == DEFAULT_SYMBOL else f"/quote.hdml?symbol={self.symbol}"


class Stocks:
    def __init__(self, site: Site) -> None:
        self._site = site
        prices = {DEFAULT_SYMBOL: Decimal("42.10"), "BOLT": Decimal("17.85"), "COGS": Decimal("63.40")}
        # Values are frozen and replaced whole, so reading takes no lock and never waits for the gateway.
        self._stocks = {symbol: Stock(symbol, price, price) for symbol, price in prices.items()}
        self._watched: dict[str, tuple[str, ...]] = {}  # Symbols by subscriber, the latest last.
        self._market = random.Random(1)  # Seeded, so that every run tells the same story.
        self._lock = threading.Lock()  # Held while notifying, so that alerts leave in the order of prices.
        self.routes: Routes = {
            ("GET", "/stocks.hdml"): self._list,
            ("POST", "/stocks.hdml"): self._watch,
            ("GET", "/quote.hdml"): self._quote,
        }

    def move(self, subscriber: str) -> tuple[Stock, Record]:
        """Change the price of the stock they last chose to watch, or ACME. Alert them and its watchers."""
        with self._lock:
            *_, symbol = DEFAULT_SYMBOL, *self._watched.get(subscriber, ())
            old = self._stocks[symbol]
            cents = self._market.randint(5, 120) * self._market.choice((1, -1))
            change = Decimal(cents).scaleb(-2)
            stock = attrs.evolve(old, price=old.price + (change if old.price + change > 0 else -change))
            self._stocks[stock.symbol] = stock
            alert = Alert(
                stock.headline, urgency="high" if abs(change) > old.price * _SHARP_MOVE else "medium"
            )
            watchers = [each for each, symbols in self._watched.items() if stock.symbol in symbols]
            records = self._site.client.send_all(
                Submission(
                    subscriber=each,
                    url=self._site.url(stock.path),
                    alert=alert,
                    invalidate="url",
                    ttl=ALERT_TTL,
                )
                for each in dict.fromkeys([subscriber, *watchers])
            )
        return stock, records[0]

    def _list(self, request: Request) -> Reply:
        watched = self._watched.get(request.subscriber, ())
        default, *others = [
            {"headline": stock.headline, "symbol": symbol, "mark": "*" if symbol in watched else ""}
            for symbol, stock in self._stocks.items()
        ]
        return deck("stocks.hdml", **default, others=others)

    def _quote(self, request: Request) -> Reply:
        stock = request.one_of("symbol", self._stocks, DEFAULT_SYMBOL)
        return deck("quote.hdml", **attrs.asdict(stock), change=f"{stock.price - stock.opening:+}")

    def _watch(self, request: Request) -> Reply:
        stock = request.one_of("symbol", self._stocks)
        wanted = request.field("alerts", "on|off", "on or off") == "on"
        with self._lock:
            others = tuple(each for each in self._watched.get(request.subscriber, ()) if each != stock.symbol)
            self._watched[request.subscriber] = (*others, stock.symbol) if wanted else others
        if wanted:
            return done(f"Watching {stock.symbol}.")
        self._site.client.delete_matching(request.subscriber, url=self._site.url(stock.path))
        return done(f"No more alerts for {stock.symbol}.")
