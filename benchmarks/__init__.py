"""Speed and accuracy of trackline beside its peers. Run ``python -m benchmarks [SECTION...]``."""
