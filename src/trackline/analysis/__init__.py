"""What is made from finished tracks: measurements, overlays, the report, and corrections."""
