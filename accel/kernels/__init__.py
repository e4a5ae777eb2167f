"""The kernels of each device. They trust their arguments; `accel.masking` checks a user's."""
