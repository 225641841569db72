"""The recurrent tracker's matcher (Milan et al. 2017)."""
