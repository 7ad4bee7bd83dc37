"""Where ./dev puts the servers that Debian does not package."""

import os
from pathlib import Path

TOOLS = Path(os.environ.get("TIDEMARK_TOOLS", f"/var/tmp/tidemark-tools-{os.getuid()}"))
