from trackline.core.jit import routine


@routine
def common_shift(state, tracks, detections, boxes, nodes):
    return 0.0, 0.0
