"""An analysis: its options, its parameters, and the stages from a sample to its likelihood."""
