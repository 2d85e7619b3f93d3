"""Proves that a marker came from kubemolt's own mutating webhook, for this very request.

The validating webhook's path can be no secret, since the API server quotes it to a client whose call has failed.
It never quotes the mutating one's, whose failures it ignores. That path's secret is the key.
"""

import hmac
import json

from kubemolt.api import objects as obj
from kubemolt.engine.admission import Update


def of(update: Update, content: object) -> str:
    signed = [update.user, update.dry_run, obj.uid(update.live), obj.version(update.live), content]
    return hmac.new(update.key.encode(), json.dumps(signed, sort_keys=True).encode(), "sha256").hexdigest()
