"""`gramrail bench --accuracy`: how often each way of decoding is right, and at what cost."""
