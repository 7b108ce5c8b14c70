import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from model_factory import get_words, make_random_model

import w2v

font_manager = pytest.importorskip("matplotlib.font_manager")

HISTORY = [{"epoch": epoch, "loss": 3 / epoch, "heldout_loss": 7 - epoch, "unigram_loss": 7} for epoch in (1, 2, 3)]


def read_svg_texts(path):
    return {element.text for element in ElementTree.parse(path).iterfind(".//{*}text")}


def test_word_map_labels_queries_and_neighbours():
    model = make_random_model()
    model.plot("W1", "w2", output="map.svg", n=3)
    assert read_svg_texts("map.svg") == {"w1", "w2", *get_words(model.similar("w1", n=3) + model.similar("w2", n=3))}
    model.plot("w1", output="map.png", n=0)
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


def test_labels_are_not_parsed_as_markup():
    names = ["$x^2$", r"$\frac$", "<b>&amp;", "_under", "bell\a"]
    make_random_model(names, format="baskets").plot(names, output="map.svg")
    assert read_svg_texts("map.svg") == {*names[:-1], r"bell\x07"}


@pytest.mark.slow
def test_loss_curves_include_every_model_and_baseline(cli):
    make_random_model(history=HISTORY).save("_a$b$.w2v")
    make_random_model(history=[{"epoch": 1, "loss": 2, "hit_rate": 0.1, "counting_hit_rate": 0.2}]).save("other.w2v")
    cli("plot", "-m", "_a$b$.w2v", "-m", "other.w2v", "-o", "loss.svg")
    assert read_svg_texts("loss.svg") >= {"_a$b$.w2v", "_a$b$.w2v: unigram", "other.w2v: counting", "Held-out loss"}


@pytest.mark.filterwarnings("error::UserWarning")  # matplotlib warns about each missing glyph.
def test_korean_labels_use_an_installed_font():
    if not (shutil.which("fc-list") and subprocess.check_output(["fc-list", ":lang=ko"])):
        pytest.skip("fontconfig lists no Korean font")
    make_random_model(["정말", "진짜"]).plot("정말", output="map.svg")
    assert read_svg_texts("map.svg") == {"정말", "진짜"}


@pytest.mark.filterwarnings("error::UserWarning")
def test_characters_without_a_font_are_escaped(monkeypatch, caplog):
    bundled_fonts = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled_fonts)
    make_random_model(["정말", "진짜"]).plot("정말", output="map.svg")
    assert "No installed font has" in caplog.text and r"\uc815\ub9d0" in read_svg_texts("map.svg")


@pytest.mark.parametrize(
    ("words", "options", "cause"),
    [
        ([], {}, "has no loss curve"),
        (["w1"], {"output": "map.jpg"}, ".png or .svg"),
        (["w1"], {"n": 600}, "exceeds the limit of 500"),
    ],
)
def test_invalid_plot_raises_and_writes_no_file(words, options, cause):
    with pytest.raises(w2v.W2VError, match=cause):
        make_random_model(700).plot(words, **options)
    assert not list(Path().iterdir())
