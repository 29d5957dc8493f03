"""A circuit network: pushes go by SMS, and a session lasts only as long as a call that the phone made."""

from collections.abc import Callable
from functools import partial

from gateway.bearers.device import Parcel
from gateway.bearers.radio import Airspace, Radio
from gateway.core.notification import Network
from gateway.core.times import SECOND, spoken
from gateway.wire import air, pcap, sms

SENDER = "+15550100000"  # In the range kept for fiction.


class CircuitRadio(Radio):
    network: Network | None = "circuit"
    push_bearer = "SMS"

    def __init__(
        self, space: Airspace, subscriber: str, phone: int, send: Callable[[air.PhoneFrame], None]
    ) -> None:
        super().__init__(space, subscriber, phone, send)
        self._idle = space.clock.alarm(self._hang_up_if_idle)
        self._active_at = 0

    def push(self, parcel: Parcel) -> None:
        second = self._space.clock.now() // SECOND
        for reference, pdu, label in self._connectionless(parcel):
            for user_data in sms.split(pdu, reference=reference):
                tpdu = sms.deliver(user_data, sender=SENDER, at=second)
                record = partial(pcap.sms_record, tpdu=tpdu)
                self._space.trace.on_air(
                    "sms", "down", self.subscriber, tpdu, record, label.id, label.attempt > 1
                )
                self._send(air.Sms(self._phone, tpdu, label))

    def receive(self, frame: air.PhoneFrame) -> None:
        if isinstance(frame, air.Dial | air.Datagram):
            self._active_at = self._space.clock.now()
        if isinstance(frame, air.Dial):
            self._answer()
        elif isinstance(frame, air.HangUp):
            self._end_session("the phone hung up")
        else:
            super().receive(frame)

    def _answer(self) -> None:
        self._end_session("the phone dialled again")
        self._start_session()
        self._idle.set(self._active_at + self._space.idle_hang_up)
        self._space.trace.emit("dialled", subscriber=self.subscriber)
        self._send(air.Answer(self._phone))

    def _hang_up_if_idle(self) -> None:
        space, now = self._space, self._space.clock.now()
        assert self._session
        if self._session.is_busy or space.exchange.is_fetching(self):
            self._active_at = now
        if now < self._active_at + space.idle_hang_up:
            self._idle.set(self._active_at + space.idle_hang_up)
            return
        reason = f"idle for {spoken(space.idle_hang_up)}"
        self._end_session(reason)
        self._send(air.HangUp(self._phone, reason))

    def _end_session(self, reason: str = "the phone was switched off") -> None:
        if self._session:
            self._idle.set(None)
            self._space.trace.emit("hung_up", subscriber=self.subscriber, reason=reason)
        super()._end_session()
