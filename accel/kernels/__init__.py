"""The mask kernels of each device. They trust their arguments; `accel.masking` checks them."""
