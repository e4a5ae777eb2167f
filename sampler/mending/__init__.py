"""`sampler="auto"`: masking that notices where the mask would bend a value, and mends it."""
