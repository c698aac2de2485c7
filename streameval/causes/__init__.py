"""From an alert to its cause: segments, the inputs that moved, and example rows.

Sampling. Only sampled rows are parsed. Errors, or before labels the rarer predictions, are sampled
apart from the other rows, and each row is weighted by how many it stands for. Of each kind, a
backlog gives 20,000 rows, evenly spread, or 8,000 with 100 fields, but at least one in 256. A live
model gives all its rows up to about 130 a second with 100 fields, and 330 with few. With several
models, each gives fewer. A full sample is thinned: in ``watch`` mostly among old rows, sparing
those whose labels are due.

The onset is the alert's, unless the errors take a clear step later that is three times as high.
Earlier incidents are left out of the rows before it.

Segments. Half of the rows choose the conditions whose error rate rose most, against the same rows
before the onset. The other half must confirm the rise by 3.5 standard errors, beyond what a general
fall would give there, and that each of two conditions is needed. Up to eight segments that failed
together are chosen together, and each is compared with the rows outside them all.

Features. The rows before the onset are cut into blocks. A field has moved if the share of rows with
some value, or in some range, is five standard deviations outside the blocks' spread, and jumped by
four more than it does from block to block; or if some values are three times as common as in any
block. A field that bears on neither scores, predictions nor errors must go twice as far, or have a
wholly new text. One that the last look named need only go half as far. Its ``shift`` is the change
in that share. ``streameval_feature_shift`` is the same distance with no test, from all earlier rows
to the latest 2,000 sampled, so it has a noise of about 0.05.

A cause is looked for again as rows come, up to 12,000 sampled ones, for the active and latest 20
alerts. ``watch`` does that on a thread of its own, from when the alert fires. A notification keeps
the words of the first scrape, so a read that comes before one is found waits, for a second at
most. A ``Monitor`` looks when it is read.
"""

from streameval.causes.consumer import Causes
from streameval.causes.sampling import Sampler, with_origin
from streameval.causes.slice_ranges import SliceRanges

__all__ = ["Causes", "Sampler", "SliceRanges", "with_origin"]
