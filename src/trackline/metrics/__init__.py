"""HOTA, CLEAR and Identity scores, under the rules of the MOT and KITTI benchmarks."""
