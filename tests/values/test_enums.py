"""A member of an enum means its value, as in a JSON log of it."""

from contextlib import closing
from enum import Enum

import pandas as pd
import pytest

from streameval import Evaluator, Monitor

Color = Enum("Color", {"RED": "red", "BLUE": "blue"})
TextColor = Enum("TextColor", {"RED": "red", "BLUE": "blue"}, type=str)
Code = Enum("Code", {"RED": 7, "BLUE": 8})
each_kind = pytest.mark.parametrize("kind", [Color, TextColor, Code])


def hits(result):
    return {name: each["tp"] for name, each in result.classes.items()}


@each_kind
@pytest.mark.parametrize("interface", [Evaluator, Monitor])
def test_a_class_is_the_members_value(kind, interface):
    red, blue = kind
    found = interface()
    found.update(red, red.value)
    found.update(blue, score={red: 0.1, blue: 0.9})
    for column in (list, pd.Series):
        found.update_many(column([red, blue]), column([red, blue]))
    assert hits(found.result()) == {str(red.value): 3, str(blue.value): 3}


def test_a_member_whose_value_is_no_name_keeps_its_own():
    members = list(Enum("Shade", {"RED": (255, 0, 0), "CLEAR": None}))
    found = Evaluator()
    found.update_many(members, members)
    assert hits(found.result()) == {"Shade.RED": 1, "Shade.CLEAR": 1}


@each_kind
def test_options_and_lists_take_members(kind):
    red, blue = kind
    scored = Evaluator(classes=list(kind), positive=red)
    scored.update_many([red.value, blue.value], score=[0.9, 0.2])
    assert scored.result().roc_auc == 1
    ranked = Evaluator(top_k=2)
    ranked.update(red.value, [blue, red])
    assert ranked.result().top_2_accuracy == 1
    tagged = Evaluator(multilabel=True)
    tagged.update([red, blue], {red: True, blue: False})
    tagged.update(blue, [blue.value])
    assert hits(tagged.result()) == {str(red.value): 1, str(blue.value): 1}
    with closing(Monitor(multilabel=True, tag_threshold={red: 0.2})) as cut:
        cut.update([red], score={red: 0.3, blue: 0.3})
        assert cut.result().accuracy == 1


@pytest.mark.parametrize("kind", [Color, TextColor])
def test_ids_models_and_slices_take_members(kind):
    red, blue = kind
    with closing(Monitor(model=red, models={blue: {"by": "team"}})) as found:
        found.log_prediction(red, 1, model=blue, team=red)
        found.log_label("red", 1)
        found.update(1, 1)
        assert found.result("blue", slice=("team", "red")).outcomes == 1
        assert found.result("red").outcomes == found.result(red).outcomes == 1
