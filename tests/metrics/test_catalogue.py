import doctest
import pkgutil
import re
from importlib import import_module

from streameval import metrics


def test_every_metric_has_a_doctest():
    shown = {
        attribute
        for module in pkgutil.iter_modules(metrics.__path__, "streameval.metrics.")
        for test in doctest.DocTestFinder().find(import_module(module.name))
        for example in test.examples
        if example.want
        for attribute in re.findall(r"\.(\w+)", example.source)
    }
    assert metrics.CATALOGUE.keys() - shown == set()
