import unicodedata

import numpy as np

from roaddet.report.drawing import draw_boxes
from tests.helpers import record


def drawn(name):
    labelled = record((name, [20, 40, 300, 90]), classes=(name,))
    return draw_boxes(np.zeros((100, 800, 3), np.uint8), labelled).tobytes()


def test_each_letter_has_a_glyph_of_its_own():
    letters = "eéěřůłğãßЖяїΩ\ue123"  # no font has the last, which shows as an empty box
    assert len(set(map(drawn, letters))) == len(letters)


def test_an_accent_apart_from_its_letter_is_drawn_on_it():
    assert drawn(unicodedata.normalize("NFD", "Šíř Й")) == drawn("Šíř Й")
