"""The pages of multi-label and top-k models, in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn import metrics

from streameval import Monitor
from testkit.tasks import tagged

TAGS = ["art", "news", "spam", "sport", "tech"]


def tagging():
    truth, predicted, scores = tagged(12_000, 5, per_row=1.5)
    predicted[9000:, 2] = False
    monitor = Monitor(multilabel=True, classes=TAGS)
    monitor.update_many(truth, predicted, scores)
    return monitor, {
        "accuracy": metrics.accuracy_score(truth, predicted),
        "f1_micro": metrics.f1_score(truth, predicted, average="micro"),
    }


def ranking():
    random = np.random.default_rng(0)
    label = random.integers(5, size=3000)
    scores = np.exp(random.normal(size=(3000, 5)) + np.eye(5)[label])
    scores /= scores.sum(axis=1, keepdims=True)
    monitor = Monitor(top_k=2, classes=TAGS)
    monitor.update_many(np.take(TAGS, label), score=scores)
    return monitor, {"top_2_accuracy": metrics.top_k_accuracy_score(label, scores, k=2)}


@pytest.mark.parametrize("task", [tagging, ranking])
def test_the_live_page_shows_the_tasks_figures_on_screen_and_in_print(task, tab, served):
    monitor, figures = task()
    tab.goto(served(monitor.snapshot, history=monitor.history_view))
    for media in ("screen", "print"):
        tab.emulate_media(media=media)
        for key, value in figures.items():
            expect(tab.locator(f"#tile-{key} .value")).to_have_text(f"{value:.3f}")
        expect(tab.locator("#classes tbody tr")).to_have_count(len(TAGS))
        expect(tab.locator("#confusion")).to_be_visible(visible=task is ranking)
    if task is tagging:
        expect(tab.locator("#alerts")).to_contain_text("the tag spam")
        for name in ("news", "no tags"):
            expect(tab.locator("#outlook")).to_contain_text(name)
