"""The rules for reading one class, id, number or time. Every interface calls these."""
