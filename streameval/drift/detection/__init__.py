"""Baselines, the tests that compare new rows with them, and incidents.

Every signal is a stream of trials and failures. CUSUM is a running log-likelihood ratio that
restarts at zero and fires at a threshold. The last restart estimates the onset.

- Sizes of drop. Six tests run side by side, each tuned to twice the drop of the last, so both a
  collapse and a slight fall are found about as early as a test for that one size would find them.
- Tolerance. A test weighs its drop against a model that is already worse than the baseline by the
  tolerance, or by at least half of it in the tests for large drops. A drop close to the tolerance
  can therefore raise an alert after millions of outcomes.
- The baseline's own error. Each test is moved further by what sampling error in the baseline could
  explain. A small baseline finds only large drops.
- One budget. Thresholds are set from the outcomes that a test may take to raise a false alarm: 100
  million for the model's accuracy, and 2 billion or more for the rest. Slices and classes divide
  the outcomes between them, so more of them add no false alarms. Together they are set to stay
  under one in 10 million outcomes even after a drop of half the tolerance. No test that finds a
  drop in finite time can promise none at all: a false alert is a real run of bad luck, such as 50
  errors in 96 outcomes at an accuracy of 0.75, and it usually resolves within a thousand outcomes.
- Macro F1 is tested as a loss per row, which weights each class's fall by its volume relative to
  the baseline. AUC is tested as the share of misordered pairs among neighbouring outcomes, so
  rescaling the scores does not move it. With a score for each class, a row gives its true class's
  score and one other. Both losses are treated as the two-valued loss with the same mean, variance
  and maximum, which by Bennett's inequality is the worst case.
- Scores as hints. Calibrated log loss and margin often show a fall in accuracy sooner than the
  errors do. When either fires, the one accuracy test that matches it needs odds of only 33 to 1,
  once. Errors must still confirm the drop. The price is that a recalibration which leaves accuracy
  alone has a small, one-off chance of raising a quality alert.
- Recovery is one more CUSUM, of the baseline against half the observed drop. After a deep drop,
  its threshold grows as the incident lasts.
- A further fall is found by four more, against the incident's own level. A signal that joins an
  incident late counts as one if its rows are worse than each half of the incident by 4 standard
  errors.
- Precision is watched only for rare classes, because a common class's false positives already show
  in the others' recall. It also falls when a class becomes rarer.
- Weights. One trial weighs as much as the heavy rows among the baseline's errors, and at least
  about half the heaviest. A row counts for no more than the baseline's heaviest, and an error for
  no more than its heaviest error.
- Blocks. The model's accuracy is looked at every 16 outcomes. Other signals are looked at every 128
  to 16,384, less often with more classes and slices. Blocks and baselines follow row numbers, so
  batching and restarts do not move an alert. The exception is a model that switches between one
  score, a confidence and a score for each class: the batch that holds the switch is read as one
  kind.

Outcomes are assumed to be independent. Bursts and repeats within a few hundred rows are measured in
the baseline and discounted, and swings of an hour or more go into the band. Those in between raise
mild alerts until they have recurred.

A learned baseline lags the stream by about a sixth. It does not grow during an incident or while a
signal looks suspect, unless that lasts four times its length with no alert. Once it is fixed, slow
decay adds up against it.

A fall that deepens within both 5 minutes and 1,500 outcomes of its alert is the same fall. One that
returns within 2,048 outcomes of a recovery needs four times the evidence to resolve.
"""
