"""From a chain to results: the map, the bands, the fit and the tests of models."""
