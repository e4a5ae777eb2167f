"""Unmasking policies for diffusion models, to pass as `policy=` or to subclass."""

from .accel.diffusion.policies import (
    CCD,
    AdaBlock,
    CreditDecoding,
    EndOfText,
    FreeDave,
    Learn2PD,
    LocalLeap,
    OnePerStep,
    Policy,
    Prophet,
    Step,
    Threshold,
)
from .filter_training import train_filter

__all__ = [
    "CCD",
    "AdaBlock",
    "CreditDecoding",
    "EndOfText",
    "FreeDave",
    "Learn2PD",
    "LocalLeap",
    "OnePerStep",
    "Policy",
    "Prophet",
    "Step",
    "Threshold",
    "train_filter",
]
