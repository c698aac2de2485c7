"""Follow files through appends, rotations and rewrites. `source.Tailer` is the way in."""
