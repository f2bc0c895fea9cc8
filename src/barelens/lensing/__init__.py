"""From a universe to data points: tracers, the Limber sum, windows and the data vector."""
