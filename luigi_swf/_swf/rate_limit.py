"""A token bucket, which is how AWS limits the rate of calls."""

import threading


class TokenBucket:
    """Holds up to `size` tokens, and gains `rate` of them a second. It starts full."""

    def __init__(self, size: float, rate: float, now: float) -> None:
        self._size = self._tokens = size
        self._rate = rate
        self._counted_at = now
        self._lock = threading.Lock()

    def take(self, now: float) -> bool:
        """Take a token if there is one."""
        with self._lock:
            self._refill(now)
            has_token = self._tokens >= 1
            self._tokens -= has_token
            return has_token

    def reserve(self, now: float) -> float:
        """Take the next token, and return how many seconds to wait before using it."""
        with self._lock:
            self._refill(now)
            self._tokens -= 1
            return max(0, -self._tokens / self._rate)

    def _refill(self, now: float) -> None:
        gained = max(0, now - self._counted_at) * self._rate
        self._tokens, self._counted_at = min(self._size, self._tokens + gained), now
