"""`model.add`, and what a model keeps for it."""

import numpy as np
import pytest
from golden import STORED
from samples import KINDS, save, texture, textures

import spirula
from spirula.classify import collecting, training_set
from spirula.classify.samples import Sample
from spirula.classify.training_set import TrainingSet
from spirula.errors import OptionError, StoreError


def labels_of(model, images):
    return [each.label for each in model.predict(images)]


def sizes_of(model):
    return {each.label: each.images for each in model.report.by_class}


def test_a_stored_model_takes_a_new_class_without_its_first_images(model, tmp_path):
    model.save(tmp_path / "model")
    better = spirula.load_model(tmp_path / "model").add(*textures(["checks"], 6))
    images, labels = textures(KINDS, 5, first=50)
    assert (better.classes, model.classes) == (sorted(KINDS), sorted(KINDS[:3]))
    assert labels_of(better, images) == labels
    assert sum(each.unknown for each in better.predict(images)) <= 2
    assert sizes_of(better) == dict.fromkeys(KINDS[:3], 8) | {"checks": 6}


def test_an_image_that_is_given_again_is_corrected(tmp_path):
    images, labels = textures(KINDS[:2], 5)
    first = spirula.train([*images, texture("dots")], ["stripes", *labels[1:], "slip"], "lbp")
    again = [save(tmp_path / "renamed.png", images[0]), images[1], texture("dots")]
    better = first.add(again, ["grain"] * 3)
    assert sizes_of(better) == {"grain": 6, "stripes": 5}
    assert labels_of(better, images) == labels


def test_a_named_group_is_the_same_in_a_later_addition():
    images, labels = textures(KINDS[:2], 2)
    first = spirula.train(images[::2], labels[::2], "lbp", groups=["coil 1", "coil 2"])
    assert first.add(images[1::2], labels[1::2], ["coil 1", "coil 2"]).report.checked == 0
    assert first.add(images[1::2], labels[1::2], ["coil 3", "coil 4"]).report.checked == 4


def test_a_folder_adds_to_classes_that_are_numbers(tmp_path):
    save(tmp_path / "7" / "new.png", texture("grain", 9))
    assert sizes_of(spirula.train(textures(KINDS[:2], 2)[0], [7, 7, 8, 8], "lbp").add(tmp_path)) == {7: 3, 8: 2}


def test_a_large_class_is_thinned_and_still_learnt(monkeypatch):
    monkeypatch.setattr(collecting, "_MAX_VALUES", 2806 * 300)
    monkeypatch.setattr(training_set, "_VIEWS", 0)
    monkeypatch.setattr(training_set, "_VIEWS_PER_CLASS", 100)
    first = spirula.train(*textures(KINDS[:2], 44))
    better = first.add(*textures(KINDS[:1], 1, first=44))
    assert (first.report.images, better.report.images) == (88, 89)
    assert 8 <= better.report.checked < first.report.checked < 88
    images, labels = textures(KINDS[:2], 5, first=50)
    assert labels_of(better, images) == labels


def test_packing_keeps_values_closely_and_zeros_exactly(random):
    blocks = (random.normal(size=(20, 3, 6)) * [1e-6, 1, 1e6, 0, 1, 0] + [0, 300, 0, 0, 0, 7]).astype(np.float32)
    blocks[::2, :, 4] = 0
    samples = [Sample(block, 0, n, n, 9) for n, block in enumerate(blocks)]
    packed = TrainingSet(samples, np.zeros((20, 16)), {}).pack()
    found = np.array([each.views for each in TrainingSet.unpack(packed, 6).samples])
    assert (np.abs(found - blocks) <= np.ptp(blocks, axis=(0, 1)) / 400).all()
    assert not found[::2, :, 4].any()


def test_a_model_of_format_1_says_what_it_cannot_do():
    old = spirula.load_model(STORED / "format-1.model")
    with pytest.raises(StoreError, match="format 1"):
        old.add(*textures(["dots"], 2))
    with pytest.raises(OptionError, match="format 1"):
        old.predict(texture("dots"), false_alarms=0.2)
    assert not old.predict(texture("dots"), false_alarms=0)[0].unknown
