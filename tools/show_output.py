"""A MkDocs hook that runs the gallery and the tutorials, and puts their output on the page.

Each block of Python, and each `talweg` command, is followed by what it prints and by the PNG files
that it saves. An empty block with the title `examples/NAME.py` is filled with that script.
"""

import contextlib
import io
import re
import shlex
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from talweg.cli.main import main

ROOT = Path(__file__).resolve().parent.parent
PAGES = ("gallery.md", "lab-tutorial.md", "particle-tutorial.md")
BLOCK = re.compile(r'^```(python|sh)(?: title="(examples/\w+\.py)")?\n(.*?)^```\n', re.S | re.M)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    plt.switch_backend("Agg")
    for page in [file for file in files if file.src_uri in PAGES]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            page.content_string, figures = with_output(page.content_string, page.name)
        for path, image in figures.items():
            files.append(File.generated(config, path, content=image))
    return files


def with_output(markdown: str, page: str) -> tuple[str, dict[str, bytes]]:
    """The page with the output of each block, and its figures by their paths in the site."""
    names = {"__name__": "__main__"}
    figures: dict[str, bytes] = {}

    def expand(block: re.Match[str]) -> str:
        language, script, code = block.groups()
        if script:
            code = (ROOT / script).read_text("utf-8")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if language == "sh":
                main(shlex.split(code)[1:], standalone_mode=False)
            else:
                exec(compile(code, script or page, "exec"), dict(names) if script else names)
        plt.close("all")

        parts = [block[0].splitlines()[0] + f"\n{code}```\n"]
        if printed.getvalue():
            parts.append(f'```text title="Output"\n{printed.getvalue()}```\n')
        for image in sorted(Path().glob("*.png")):
            path = f"figures/{page}-{len(figures) + 1}-{image.name}"
            figures[path] = image.read_bytes()
            image.unlink()
            parts.append(f"![The figure that is saved as {image.name}]({path})\n")
        return "\n".join(parts)

    return BLOCK.sub(expand, markdown), figures
