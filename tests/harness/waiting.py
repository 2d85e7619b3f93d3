import time

PATIENCE_SECONDS = 40


def eventually(check, seconds=PATIENCE_SECONDS):
    """Poll until the check returns something true. It may also assert."""
    deadline, pause = time.monotonic() + seconds, 0.03
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {seconds} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(pause := min(pause * 1.4, 0.25))
