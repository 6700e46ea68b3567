import os
import subprocess
import sys
from pathlib import Path


def command(*arguments, typed="", **environment):
    """Run the installed command as a user would."""
    return subprocess.run(
        [Path(sys.executable).with_name("langchain-toolsearch"), *map(str, arguments)],
        input=typed,
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
