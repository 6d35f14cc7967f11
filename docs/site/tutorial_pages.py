"""Run the tutorials cell by cell, and write each as a page with what it printed and drew.

    uv run python docs/site/tutorial_pages.py [NAME...]

The tests call `run` too, so after them the pages are there already.
"""

import contextlib
import io
import re
import shutil
import sys
from pathlib import Path
from typing import Any

import jupytext

TUTORIALS = Path(__file__).resolve().parents[2] / "tutorials"
BUILT = TUTORIALS / "built"
NAMES = sorted(path.stem for path in TUTORIALS.glob("*.py"))


def run(name: str) -> dict[str, Any]:
    """Run one in a new folder under `BUILT`, leave its index.md there, and give its variables."""
    script, folder = TUTORIALS / f"{name}.py", BUILT / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    variables, page = {"__name__": "__main__"}, []
    for cell in jupytext.read(script).cells:
        if cell.cell_type == "markdown":
            page.append(cell.source)
            continue
        code, drawn = re.sub(r"(?m)^%.*\n", "", cell.source), set(folder.glob("*.png"))
        with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, f"<a cell of {script.name}>", "exec"), variables)
        page.append(f"```python\n{code}\n```")
        page += [f"```text\n{text}```" for text in [printed.getvalue()] if text]
        page += [f"![{new.stem}]({new.name})" for new in sorted(set(folder.glob("*.png")) - drawn)]
    page.append(f"This page is the script [{script.name}](../../{script.name}), run as it stands.")
    (folder / "index.md").write_text("\n\n".join(page) + "\n", "utf-8")
    return variables


if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        run(name)
