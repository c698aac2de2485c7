"""river's quickest set-up: one rolling confusion matrix shared by its metrics, and a rolling AUC."""

from river import metrics, utils


class RiverPeer:
    def __init__(self, window: int = 10_000) -> None:
        matrix = utils.Rolling(metrics.ConfusionMatrix, window_size=window)
        self.auc = utils.Rolling(metrics.ROCAUC, window_size=window)
        self.matrix_update, self.auc_update = matrix.update, self.auc.update
        shared = matrix.obj
        self.counting = (metrics.Accuracy(shared), metrics.MacroF1(shared), metrics.MicroF1(shared))

    def update(self, y_true, y_pred, score) -> None:
        self.matrix_update(y_true, y_pred)
        self.auc_update(y_true, score)

    def read(self) -> tuple[float, float, float, float]:
        accuracy, f1_macro, f1_micro = self.counting
        return accuracy.get(), f1_macro.get(), f1_micro.get(), self.auc.get()
