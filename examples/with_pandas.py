"""From and to pandas: ``python with_pandas.py DETECTIONS.csv``, with the columns frame, x, y, w, h and score."""

import sys

import pandas as pd

import trackline

detections = pd.read_csv(sys.argv[1])
tracks = trackline.track(detections, fps=30).to_pandas()  # your other columns come along
print(tracks.groupby("id")["frame"].agg(["min", "max"]))

# Or put the ids beside your own rows: `row` is each one's position in the input.
detections["id"] = tracks.set_index("row")["id"].reindex(range(len(detections)), fill_value=-1).to_numpy()
