"""The default tracker's matcher: two small networks over features that are free of scale."""
