"""The default tracker's matcher: three small networks over features that are free of scale."""
