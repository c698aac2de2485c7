"""river's quickest set-up: a rolling confusion matrix shared by its metrics, and a rolling AUC."""

from datetime import datetime, timedelta

from river import metrics, utils

from streameval.utils.units import parse_seconds


class RiverPeer:
    def __init__(self, window: int | str = 10_000, positive: object = True) -> None:
        if isinstance(window, int):
            matrix = utils.Rolling(metrics.ConfusionMatrix, window_size=window)
            self.auc = utils.Rolling(metrics.ROCAUC, window_size=window, pos_val=positive)
            self.matrix_update, self.auc_update = matrix.update, self.auc.update
        else:
            period = timedelta(seconds=parse_seconds(window))
            matrix = utils.TimeRolling(metrics.ConfusionMatrix, period=period)
            self.auc = utils.TimeRolling(metrics.ROCAUC, period=period, pos_val=positive)
            self.matrix_update = lambda *row: matrix.update(*row, t=datetime.now())
            self.auc_update = lambda *row: self.auc.update(*row, t=datetime.now())
        shared = matrix.obj
        self.counting = (metrics.Accuracy(shared), metrics.MacroF1(shared), metrics.MicroF1(shared))

    def update(self, y_true, y_pred, score) -> None:
        self.matrix_update(y_true, y_pred)
        self.auc_update(y_true, score)

    def read(self) -> tuple[float, float, float, float]:
        accuracy, f1_macro, f1_micro = self.counting
        return accuracy.get(), f1_macro.get(), f1_micro.get(), self.auc.get()
