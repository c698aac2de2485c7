"""What Spark and one process must agree on."""


def totals(found):
    """The counts of every total in a report's JSON, and the AUC of whole models.

    Slices are left out of the AUC, because a live monitor gives them fewer bins than a report.
    """
    return {
        (each["model"], str(each["slice"])): (
            each["confusion"],
            None if each["slice"] else each["metrics"]["roc_auc"],
        )
        for each in found["results"]
        if each["window"] is None
    }
