"""A packet network: pushes are datagrams, and the phone may keep a session open for good."""

from gateway.bearers.device import Parcel
from gateway.bearers.radio import Radio
from gateway.core.notification import Network
from gateway.wire import air, sms


class PacketRadio(Radio):
    network: Network | None = "packet"
    push_bearer = "datagram"

    def push(self, parcel: Parcel) -> None:
        for _, pdu, label in self._connectionless(parcel):
            self._send_datagram(air.Datagram(self._phone, sms.PUSH_PORT, pdu, label), label.attempt > 1)

    def receive(self, frame: air.PhoneFrame) -> None:
        if isinstance(frame, air.Datagram) and not self._session:
            self._start_session()
        super().receive(frame)
