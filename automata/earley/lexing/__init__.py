"""Turns terminals into DFAs that know what may follow each match."""
