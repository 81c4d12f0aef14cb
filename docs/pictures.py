"""Generate the manual's images from the demo page: `make pictures`."""

import base64
import io
import re
import sys
from pathlib import Path

from PIL import Image

# The titles of the figures in each image, left to right. A repeated title means the last figure.
FIGURE_TITLES_BY_NAME = {
    "overview.jpg": ("V groove with an open root", "Steel with a crack and spatter"),
    "defects.jpg": ("A crack behind the torch", "The same frame in its sequence"),
}
WIDTH_PX, HEIGHT_PX = 640, 480

page = Path(sys.argv[1]).read_text("utf-8")
figures = dict(re.findall(r'<img alt="(.*?)" src="data:.*?,(.*?)"', page))
for name, titles in FIGURE_TITLES_BY_NAME.items():
    image = Image.new("RGB", (len(titles) * WIDTH_PX, HEIGHT_PX))
    for index, title in enumerate(titles):
        figure = Image.open(io.BytesIO(base64.b64decode(figures[title])))
        image.paste(figure.resize((WIDTH_PX, HEIGHT_PX)), (index * WIDTH_PX, 0))
    image.save(Path(__file__).with_name(name), quality=80, optimize=True)
