import numpy as np
import pytest
from samples import save

from spirula import SpirulaError
from spirula.images.labels import gather

CLEAN = 'path,label,group\npics/é 1.png,"oak, old",x\npics/2.png,007,\n'


@pytest.fixture
def table(tmp_path):
    for name in ("é 1", "2"):
        save(tmp_path / "pics" / f"{name}.png", np.eye(9, dtype=np.uint8))

    def read(data):
        (tmp_path / "labels.csv").write_bytes(data.encode() if isinstance(data, str) else data)
        return gather(tmp_path / "labels.csv")

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        "path\tlabel\tgroup\npics\\é 1.png\toak, old\tx\npics\\2.png\t007\n".encode("utf-16"),
        "sep=;\nGroup; Label ;Note;Filename;\nx;oak,\u00a0old;hm;pics/e\u0301 1.png;\n;;;;\n\n; 007 ;;./pics/2.png;",
        "Samples of May,,\n\n" + CLEAN + "pics/2.png,007,\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved, table, tmp_path):
    found = table(saved)
    assert found.images == [str(tmp_path / "pics" / name) for name in ("é 1.png", "2.png")]
    assert (found.labels, found.groups) == (["oak, old", "007"], ["x", None])


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        ("pics/2.png,oak\n", "columns path and label"),
        ("path,label\npics/2.png,oak, old\n", "line 2: the cells do not match"),
        ('path,label\npics/2.png,"oak\npics/3.png,ash\n', "quotation marks"),
        ("path,label\npics/2.png,\n", "line 2: the label is empty"),
        ("path,label\npics/2.png,oak\npics/2.png,ash\n", "both oak and ash"),
        ("path,label,label\n", "two columns"),
        ("path,label\n", "no images"),
    ],
)
def test_an_ambiguous_table_is_named(saved, message, table):
    with pytest.raises(SpirulaError, match=message):
        table(saved)


def test_folders_name_classes_and_groups(tmp_path, caplog):
    for name in ("oak/1.png", "oak/log7/a/2.png", "loose.png"):
        save(tmp_path / name, np.eye(9, dtype=np.uint8))
    found = gather(tmp_path)
    assert (found.labels, found.groups) == (["oak", "oak"], [None, "log7"])
    assert "loose.png" in caplog.text
    with pytest.raises(SpirulaError, match="no class folders"):
        gather(tmp_path / "oak" / "log7" / "a")
