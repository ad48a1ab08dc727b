"""The engine as programs use it. The command line and the servers go through it too."""
