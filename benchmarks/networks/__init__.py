"""Times whole networks against other runtimes. See docs/network_performance.md."""
