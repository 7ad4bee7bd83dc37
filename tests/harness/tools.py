"""Where ./dev puts the servers that Debian does not package."""

import os
from pathlib import Path

# Where servers keep their files. Users other than us must be able to enter it.
SCRATCH = os.environ.get("TIDEMARK_TEST_SCRATCH", "/tmp")
TOOLS = Path(os.environ.get("TIDEMARK_TOOLS", f"/var/tmp/tidemark-tools-{os.getuid()}"))
