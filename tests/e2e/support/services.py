import os

import pytest


def lacking(reason):
    """Skips the test, unless this is CI."""
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
