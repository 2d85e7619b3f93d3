import time

PATIENCE_SECONDS = 40


def eventually(check, seconds=PATIENCE_SECONDS):
    """Poll until the check returns something true. It may also assert."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {seconds} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)
