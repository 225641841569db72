"""From and to Polars: ``python with_polars.py DETECTIONS.csv``, with the columns frame, x, y, w, h and score."""

import sys

import polars as pl

import trackline

detections = pl.read_csv(sys.argv[1])
tracks = trackline.track(detections, fps=30).to_polars()  # your other columns come along
print(tracks.group_by("id").agg(first=pl.min("frame"), last=pl.max("frame")).sort("id"))

# Or put the ids beside your own rows: `row` is each one's position in the input.
detections = detections.with_row_index("row").join(tracks.select("row", "id"), "row", "left", maintain_order="left")
