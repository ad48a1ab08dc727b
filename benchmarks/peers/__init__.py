"""The drone ceremony on each contender. Every module has `runner(url, folder)`."""
