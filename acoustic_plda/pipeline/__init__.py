"""The work behind the commands, on data that is already open. Nothing here locks or guards an output."""
