"""Files and data frames of detections and tracks."""
