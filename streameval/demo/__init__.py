"""A real online model, delayed labels and a drift, through real logs and the real pipeline."""
