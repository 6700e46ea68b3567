import os
import subprocess
import sys


def command(*arguments, typed="", **environment):
    """Run the command in a process of its own, as a user would."""
    return subprocess.run(
        [sys.executable, "-m", "langchain_toolsearch", *map(str, arguments)],
        input=typed,
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
