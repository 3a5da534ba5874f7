"""The README's picture: one act of the demo, as the real server plays it."""

import io
from xml.etree import ElementTree

from rich.console import Console

from bot.cli import demo

PATH = "docs/demo.svg"

# Rich's own frame loads a font from another host, which GitHub does not allow in an image.
_FRAME = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px Menlo, Consolas, "DejaVu Sans Mono", monospace }}
.{unique_id}-title {{ font: bold 18px sans-serif }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g>
</g>
</svg>
"""


async def draw():
    console = Console(file=io.StringIO(), width=114, record=True, highlight=False)
    await demo.play(demo.conflict, console=console)
    return console.export_svg(title="pickwick demo", code_format=_FRAME, unique_id="demo")


def words(svg):
    """Without the layout and the colours, which change with Rich's version."""
    texts = ElementTree.fromstring(svg).iterfind(".//{*}text")
    words = " ".join(each.text or "" for each in texts).split()
    return [word for word in words if any(map(str.isalnum, word))]
