"""Small parts that know nothing of classifiers."""
