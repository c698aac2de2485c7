from enum import Enum

import pytest

from streameval import Monitor
from streameval.causes.fields import OTHER, FieldColumns, FieldFilter
from streameval.settings import Settings
from tests.causes.streams import flights, records


@pytest.mark.parametrize(
    "name",
    [
        *("customerid", "accountNo", "card_number", "patient", "request.sessionid"),
        *("surname", "author_name", "firstname", "dob", "tel"),
        *("apikey", "passwd", "headers.Authorization", "credentials.value"),
        *("prompt", "input_text", "is_correct"),
    ],
)
def test_names_that_are_never_used(name):
    assert not FieldFilter(Settings()).allows(name)
    assert FieldFilter(Settings(feature=(name,))).allows(name)


@pytest.mark.parametrize(
    "name",
    ["has_phone", "is_new_user", "customer.country", "auth_method", "text_length", "paid", "grid"],
)
def test_names_that_only_look_private(name):
    assert FieldFilter(Settings()).allows(name)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        *((each, False) for each in ("(212) 555-0100", "3/1/1980", "2001:db8::7", "2024-03-01")),
        *((each, True) for each in ("4.12.1034", "eu-west-1", "iPhone 15 Pro", "18-24")),
    ],
)
def test_texts_that_look_personal_are_hidden(text, shown):
    columns = FieldColumns(1, FieldFilter(Settings()))
    columns.add("x", [text])
    assert columns.table()["texts"]["x"].to_list() == [text if shown else OTHER]


def test_a_member_of_an_enum_is_its_value():
    columns = FieldColumns(2, FieldFilter(Settings()))
    columns.add("plan", list(Enum("Plan", {"FREE": "free", "PAID": "paid"})))
    assert columns.table()["texts"]["plan"].to_list() == ["free", "paid"]


def test_a_key_that_few_rows_have_is_not_exported():
    with Monitor() as monitor:
        for number, row in enumerate(records(flights(1000))):
            rare = {"ann": 1, "bob": "x"} if number % 100 == 0 else {}
            monitor.update(row["label"], row["prediction"], seats=row["seats"], visits=rare)
        assert list(monitor.snapshot().models["default"].feature_shifts) == ["seats"]
