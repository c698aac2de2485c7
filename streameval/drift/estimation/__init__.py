"""Class rates, score quantiles and estimated metrics, before labels arrive."""
