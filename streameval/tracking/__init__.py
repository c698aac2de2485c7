"""What a monitor keeps: each model's windows and slices, and the accounts of every record."""

from streameval.tracking.admission import Admission
from streameval.tracking.ledger import Ledger
from streameval.tracking.model import ModelTracker

__all__ = ["Admission", "Ledger", "ModelTracker"]
