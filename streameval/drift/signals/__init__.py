"""The figures that are watched, each as trials and losses in blocks of rows."""
