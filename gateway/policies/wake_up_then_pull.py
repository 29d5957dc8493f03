"""Ask a phone to dial, by one short message, and deliver its pulls in that call."""

from dataclasses import dataclass
from random import Random

from gateway.policies import Channel, NotificationInfo, PhoneInfo, Policy, Seconds


@dataclass
class WakeUpThenPull(Policy):
    wait: Seconds = 0  # Before the wake-up, so that one call can take more.
    pushes_too: bool = False  # Whether what a service sent as a push is pulled as well.
    jitter: float = 0.5  # A pull's retry comes sooner by up to this share of the usual wait.
    seed: int = 0

    def channel(self, notification: NotificationInfo, phone: PhoneInfo) -> Channel:
        return "pull" if self.pushes_too and phone.bearer == "SMS" else notification.channel

    def wakes(self, notification: NotificationInfo) -> bool:
        return notification.urgency != "low"  # Those wait for a call that is made anyway.

    def hold_until(self, notification: NotificationInfo, phone: PhoneInfo, now: float) -> float | None:
        if notification.channel == "push" or notification.urgency == "high" or phone.in_session:
            return None
        return notification.waiting_since + self.wait

    def retry_after(self, notification: NotificationInfo, failures: int, usual: float) -> float:
        if notification.channel == "push":
            return usual
        # Phones that a busy cell blocked together would otherwise be woken, and blocked, together again.
        chance = Random(f"{self.seed} {notification.subscriber} {notification.queued_at} {failures}")
        return usual * (1 - self.jitter * chance.random())
