"""What `gramrail bench` runs on. Nothing here is public; docs/benchmarks.md gives the method."""
