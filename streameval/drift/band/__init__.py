"""The band that a signal normally stays in, learned from its hourly counts, and tests of it.

Each signal's counts are kept for every hour that had rows, by prediction time. The clock never runs
back: a row that comes after its hour has ended counts in the open hour, spread at random among its
rows.

- Whether the signal varies: a chi-squared test of a constant rate over 1, 6 and 24 hours, at 4
  standard errors. If the model's accuracy varies, all its signals are taken to.
- Level: the mean of the first 28 days, or of a baseline file. It is then fixed.
- Daily pattern: after two days, each hour's mean, shrunk by its own noise.
- Weekly pattern: after a week, each weekday that is 3 standard errors from the median day. The hour
  at which days begin is fitted too.
- Wander: for 12 spans from 1 hour to 3 weeks, the variance left beyond sampling. Only spans worse
  than expected count, and a worsening trend is taken out first, so neither an improvement nor a
  decay widens it. A span too long to measure borrows from the next shorter.

A span fires when it is worse than expected by the tolerance and a limit. The limit is the largest
of three:

- 5 sampling errors.
- A multiple of the whole deviation: about 4 for an hour, falling to about 2 for three weeks. It
  rises, up to double, with few measured spans or heavy tails. Signals other than the model's
  accuracy share one false-alarm budget, so theirs is higher. Up to half of the tolerance counts
  towards it.
- 1.1 times the worst span that was normal.

For a signal that varies, CUSUM's reference is raised to the worst normal hour, so it still finds a
collapse at once, and the band judges recovery. For a steady one CUSUM is unchanged, and only the
whole model's spans of a day or more are tested.

Variation that all slices share would hide one slice's fall. So each slice's accuracy is also tested
as its gap from the other rows in the same block, and that fires only if the slice itself is down. A
version is held to its model's band.

An hour is learned only after the signal has come back to its level, over both a short and a long
span. Hours within an incident are left out, but for these:

- Mild, under a week long, and begun in the first 8 days: it may be the first night or weekend. It
  is dropped again on day 22, when later cycles have replaced it.
- Mild and recurring: it has become a pattern.
- Up to 3 days long, and within 1.5 limits, or 2.5 if it is the third in 28 days: leaving out the
  tail of normal variation would narrow the band for good.

Until the level is fixed, three more rules apply:

- A calm start. The wander is at least what the median difference between neighbouring spans
  implies, which a lasting fall does not move.
- A lucky start. Another signal that varies also learns the hours that accuracy learned over a week
  ago, unless they were in an incident.
- A hidden fall. Each fit looks for a step in accuracy with at least 3 days after it, and takes the
  pattern and wander from those days. If the hours before were better by half the tolerance and 4.5
  standard errors, the level is theirs. Later fits can undo that, as when a good weekend comes round
  again.
"""
